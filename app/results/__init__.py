"""The Results page: its sections and their charts."""
