"""The fit, under scikit-learn's conventions. It uses only the public `.tmi` calls."""
