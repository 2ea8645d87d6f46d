"""JSON as a table: an object on each line, or one array of objects."""
