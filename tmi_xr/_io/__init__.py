"""Files, stores and the preparation of tables."""
