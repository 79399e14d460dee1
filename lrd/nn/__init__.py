"""Networks that predict a low-rank Gaussian, and their loss."""
