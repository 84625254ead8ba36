"""`probe`: what the output does when one feature moves a little."""
