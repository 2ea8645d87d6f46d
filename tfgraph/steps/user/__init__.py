"""Steps that run a user's own code."""
