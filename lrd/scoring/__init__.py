"""How good a prediction is: its scores and the coverage of its intervals."""
