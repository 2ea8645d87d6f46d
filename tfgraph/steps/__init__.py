"""A file for each step, with its arguments, its check and its lowering."""
