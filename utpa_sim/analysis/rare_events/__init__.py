"""Where an event holds and how likely it is, however rare. `solver.integrate` chooses the method.

Both conditions and `reliability` rest on this.
"""
