"""What a model's components mean."""
