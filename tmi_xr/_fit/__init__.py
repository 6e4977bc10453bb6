"""Fitting and using models: labelled in, labelled out."""
