"""Steps that crop, flip and resize images."""
