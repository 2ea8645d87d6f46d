"""Spreads a pass over a source among the workers of a `concurrent.futures.Executor`."""
