"""The Learn page: one live figure to an idea."""
