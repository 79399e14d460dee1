"""Trunks, heads, their losses and their optimiser."""
