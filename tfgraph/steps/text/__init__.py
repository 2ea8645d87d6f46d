"""Steps that turn text and categories into ids."""
