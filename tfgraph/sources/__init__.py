"""Files to serialized records, and records to a schema."""
