"""From an expression graph to a Distribution.

`plan` cuts the `graph` into stages, and `stages` computes each one's law by the first method that suits it:
`exact`, a product `grid`, or a Sobol `design`. `results` wraps the last law in a Distribution.
"""
