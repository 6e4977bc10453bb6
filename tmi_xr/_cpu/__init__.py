"""Compiled loops and products. Importing these loads Numba."""
