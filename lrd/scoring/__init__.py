"""How good a prediction is, and what held-out examples teach: scores, calibration and novelty."""
