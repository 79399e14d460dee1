"""Faster forms of the engine's hottest steps, as loops for Numba.

Nothing here is needed to understand the engine. Each step is defined with NumPy in the module of the same
name, and its loop does the same arithmetic in the same order, so both give the same bits.
"""
