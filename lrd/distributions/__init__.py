"""The low-rank plus diagonal Gaussian and its linear algebra."""
