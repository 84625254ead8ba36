"""`compare`: where two models differ, on some rows or on every input."""
