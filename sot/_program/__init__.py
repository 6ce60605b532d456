"""Static programs as objects, and all that is made from them."""
