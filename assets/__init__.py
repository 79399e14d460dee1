"""Trained models, sample inputs and measured results, installed as `uncertainty_lab_assets`."""
