"""One module per family of attribution methods. `registry` lists them."""
