"""The Gaussian process page."""
