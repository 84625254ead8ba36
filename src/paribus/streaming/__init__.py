"""Putting a question to a table of any size, one partition at a time."""
