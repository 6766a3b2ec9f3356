"""Tables that are too large to be read as one: the same passes, run part by part and merged."""
