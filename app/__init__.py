"""The Uncertainty Lab app, installed as `uncertainty_lab`."""
