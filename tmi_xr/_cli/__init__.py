"""The `tmi` command."""
