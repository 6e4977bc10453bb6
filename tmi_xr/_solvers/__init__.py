"""Iterations that see only functions and arrays."""
