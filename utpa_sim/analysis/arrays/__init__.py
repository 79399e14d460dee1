"""Evaluates all entries of an array together: the rows of a column, or the steps of a trajectory."""
