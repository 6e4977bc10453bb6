"""A fit's passes, steps and start."""
