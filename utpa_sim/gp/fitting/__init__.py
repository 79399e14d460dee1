"""From observations to a posterior: solving, choosing hyperparameters, and validating."""
