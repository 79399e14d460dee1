"""How the probability of an event is found, however rare it is. `solver.integrate` chooses among the ways."""
