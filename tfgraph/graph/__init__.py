"""FunctionDefs: checking, building, calling and storing them."""
