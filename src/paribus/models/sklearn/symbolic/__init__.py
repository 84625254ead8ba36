"""Finding the arithmetic in a function of columns, by calling it on stand-ins for them."""
