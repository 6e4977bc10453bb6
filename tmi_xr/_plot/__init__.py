"""Plots in HoloViews, imported on first use."""
