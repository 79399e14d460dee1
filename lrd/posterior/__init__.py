"""Ways to draw weights, and combining the draws into one Gaussian."""

from lrd.posterior import laplace, swag  # noqa: F401  (declaring a method makes its name known)
