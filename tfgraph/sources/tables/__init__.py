"""Tables and text as a Source. Only this package imports pyarrow, and it loads when a table is first read."""
