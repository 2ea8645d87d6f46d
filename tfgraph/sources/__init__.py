"""Where records come from. Each source gives blocks of records, with their ids."""
