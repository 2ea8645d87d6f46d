"""Exports: the steps, and perhaps a model, as a SavedModel."""
