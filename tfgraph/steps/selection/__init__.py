"""Steps that choose, name and drop features or records."""
