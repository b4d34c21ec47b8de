"""Cases with known errors, and fitting models to them."""
