"""Steps that cut, join and reshape lists."""
