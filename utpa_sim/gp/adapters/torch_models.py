"""Reads a GPyTorch model, or any PyTorch module that gives a mean and a variance."""

import math
import sys
from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any

import numpy as np

from utpa_sim.errors import UncertaintyError
from utpa_sim.gp.posterior import FunctionSurrogate, Moments, checked_moments, range_of
from utpa_sim.support import Floats

Module = Any  # Its class cannot be named without importing PyTorch.


def adapt(model: Module) -> FunctionSurrogate | None:
    """None if the model is no PyTorch module. If it is one, its owner has loaded PyTorch already."""
    torch = sys.modules.get("torch")
    if torch is None or not isinstance(model, torch.nn.Module):
        return None
    if hasattr(model, "outcome_transform"):
        raise UncertaintyError(
            "calling this model would skip its outcome transform: pass a function that gives the mean and "
            "variance of its posterior"
        )
    trained_on = getattr(model, "train_inputs", None)
    like = trained_on[0] if trained_on else next(model.parameters(), torch.zeros(0))

    def predict(points: Floats) -> Moments:
        with torch.no_grad(), _evaluating(model):
            answer = model(torch.tensor(points, dtype=like.dtype, device=like.device))
            return checked_moments(answer, len(points))

    if not trained_on:
        return FunctionSurrogate(predict, cost=5_000.0, noise=_noise(model))
    rows, dimension = like.shape[-2:]
    data_range = range_of(like.detach().cpu().double().numpy().reshape(-1, dimension))
    return FunctionSurrogate(predict, dimension, None, data_range, 5_000.0 + 50 * rows, _noise(model))


@contextmanager
def _evaluating(model: Module) -> Iterator[None]:
    """A GPyTorch model gives its posterior only in evaluation mode. The caller gets its own mode back."""
    if not model.training:
        yield
        return
    model.eval()
    try:
        yield
    finally:
        model.train()


def _noise(model: Module) -> float:
    """That of a Gaussian likelihood with one level. A variational model is kept apart from its likelihood."""
    if not hasattr(model, "likelihood"):
        return math.nan if hasattr(model, "variational_strategy") else 0.0
    kinds = {base.__name__ for base in type(model.likelihood).__mro__}
    if not kinds & {"GaussianLikelihood", "FixedNoiseGaussianLikelihood"}:
        return math.nan
    levels = np.unique(model.likelihood.noise.detach().cpu().double().numpy())
    return float(levels[0]) if len(levels) == 1 else math.nan
