"""Uncertain values: their sources, and NumPy's arithmetic on them."""
