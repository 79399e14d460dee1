"""Distributions of one real value: how they are stored, quantised, compared and exchanged."""
