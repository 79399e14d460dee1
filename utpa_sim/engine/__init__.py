"""Turns an expression graph into a distribution."""
