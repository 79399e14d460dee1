"""From an expression graph to a Distribution.

`plan` cuts the `graph` into stages, and `stages` computes each one's law by the first method that suits it:
exactly, on a product `grid`, by a `sweep`, or on a Sobol `design`. `results` wraps the last law.
"""
