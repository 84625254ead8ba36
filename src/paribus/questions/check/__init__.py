"""`check`: proving or breaking rules."""
