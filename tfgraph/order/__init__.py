"""Which record comes when, as arithmetic on positions. Stored runs resume by it, so its results must stay."""
