"""Steps that fill, scale, count and convert values."""
