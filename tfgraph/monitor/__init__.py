"""Counts what a pipeline sees, and writes it for TensorBoard."""
