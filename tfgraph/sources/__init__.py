"""Where records come from. Each source gives blocks of columns and record ids."""
