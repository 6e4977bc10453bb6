"""Arrays in, arrays out. Equation numbers are those of Dixit (2020)."""
