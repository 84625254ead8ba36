"""Lines along which derived columns move too, each row's in a way of its own."""
