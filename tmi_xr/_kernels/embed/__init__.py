"""Distances and their spectra."""
