"""Checking, resampling and computing on rows."""
