"""Statistics of a source, advice and drift."""
