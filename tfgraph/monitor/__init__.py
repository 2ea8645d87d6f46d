"""Histograms, and the writer that sends them to TensorBoard."""
