"""Names, checks and format numbers of the four kinds of Dataset."""
