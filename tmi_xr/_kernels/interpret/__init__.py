"""Topics and neighbours, on arrays."""
