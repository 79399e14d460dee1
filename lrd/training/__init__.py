"""One training loop, and what it asks of a family."""
