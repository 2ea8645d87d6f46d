"""Stores records as the first steps leave them, and reads them back."""
