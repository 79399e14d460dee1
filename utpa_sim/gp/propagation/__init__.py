"""Questions asked of a model at uncertain inputs: its output, forecasts, inversion and variance."""
