"""Tables from memory, and preparing them."""
