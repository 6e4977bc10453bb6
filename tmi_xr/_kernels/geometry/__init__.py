"""Metrics and the energies of paths."""
