"""The probability of an event, and its design points."""
