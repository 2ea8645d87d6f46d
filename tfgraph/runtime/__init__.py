"""Pipelines as datasets, callables and exports."""
