"""Uncertain values: their sources, their arithmetic and the questions one can ask of them."""
