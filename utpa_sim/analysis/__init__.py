"""Questions asked of an expression: its distribution, probabilities, dependence and sensitivity."""
