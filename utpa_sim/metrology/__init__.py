"""Measurement uncertainty by the GUM and its supplements: budgets, joint regions and reports."""
