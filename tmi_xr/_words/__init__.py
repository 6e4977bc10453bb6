"""Counting the words of texts, and the record of how they were counted."""
