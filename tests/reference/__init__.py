"""Plain NumPy versions of the algorithms."""
