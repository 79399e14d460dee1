"""The Images page: what is chosen, how it is predicted, and the views of it."""
