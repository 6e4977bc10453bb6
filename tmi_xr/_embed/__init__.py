"""Intensive embeddings: labelled in, labelled out."""
