"""Stores records and results as shards: `convert` and `write`."""
