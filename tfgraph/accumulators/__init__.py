"""Statistics that are added up block by block, and that merge."""
