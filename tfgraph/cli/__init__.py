"""The tfgraph command."""
