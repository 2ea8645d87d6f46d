"""Steps that give a batch its widths."""
