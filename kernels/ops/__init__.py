"""One declaration per op, in a file per family."""
