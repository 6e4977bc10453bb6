"""Judging a model: scores, the choice of K, errors."""
