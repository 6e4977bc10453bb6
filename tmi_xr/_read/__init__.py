"""Other tools' files as tables."""
