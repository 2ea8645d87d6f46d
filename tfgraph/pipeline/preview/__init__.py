"""A few records after each step."""
