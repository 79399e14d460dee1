"""What the Gaussian process and calculator pages are made of."""
