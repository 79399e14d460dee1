"""Models that predict a mixture of LR+D Gaussians, for small, aligned pictures."""
