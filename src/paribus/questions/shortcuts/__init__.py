"""`shortcuts`: the places, or words, that each class rests on."""
