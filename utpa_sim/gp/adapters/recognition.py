"""Recognises a model by what it offers, so that none of the libraries that make models is imported."""

import inspect
import math
import sys
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from typing import Any

import numpy as np

from utpa_sim.errors import UncertaintyError
from utpa_sim.gp.adapters import scikit_learn
from utpa_sim.gp.model import GaussianProcess
from utpa_sim.gp.posterior import FunctionSurrogate, Moments, Surrogate, checked_moments, range_of
from utpa_sim.support import Floats, finite_number

Module = Any  # Its class cannot be named without importing PyTorch.


def surrogate_of(model: object, noisy: bool = False, noise_variance: float | None = None) -> Surrogate:
    """The model's f, or with `noisy` an observation of it. `noise_variance` replaces the model's noise."""
    surrogate = _recognised(model)
    if noise_variance is not None:
        if (variance := finite_number("noise_variance", noise_variance)) < 0:
            raise UncertaintyError(f"noise_variance must not be negative, but it is {variance}")
        return surrogate.with_noise(variance)
    if noisy and math.isnan(surrogate.noise):
        raise UncertaintyError(
            "the model has no single noise level (as with one alpha for each row), so that of a new "
            "observation is unknown: give noise_variance, or set noisy=False"
        )
    return surrogate.noisy if noisy else surrogate


def _recognised(model: Any) -> Surrogate:
    if isinstance(model, GaussianProcess):
        return model.posterior
    if isinstance(model, type):
        raise UncertaintyError(f"expected a fitted model, not the class {model.__name__}")
    if found := scikit_learn.adapt(model, _recognised) or _of_torch_module(model):
        return found
    predict = getattr(model, "predict", None)
    if callable(predict) and _takes(predict, "return_std"):
        return scikit_learn.with_standard_deviation(model)
    if callable(predict):
        return FunctionSurrogate(predict)
    if callable(model):
        return FunctionSurrogate(model)
    raise UncertaintyError(
        "expected a GaussianProcess, a scikit-learn or GPyTorch model, or a function of points that gives "
        f"(mean, variance); not {type(model).__name__}"
    )


def _takes(function: Callable[..., object], argument: str) -> bool:
    try:
        return argument in inspect.signature(function).parameters
    except ValueError:  # compiled code may have no signature
        return False


def _of_torch_module(model: Module) -> FunctionSurrogate | None:
    """A GPyTorch model, or any PyTorch module that gives a mean and a variance. None for anything else."""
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
        return FunctionSurrogate(predict, cost=5_000.0, noise=_torch_noise(model))
    rows, dimension = like.shape[-2:]
    data_range = range_of(like.detach().cpu().double().numpy().reshape(-1, dimension))
    return FunctionSurrogate(predict, dimension, None, data_range, 5_000.0 + 50 * rows, _torch_noise(model))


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


def _torch_noise(model: Module) -> float:
    """That of a Gaussian likelihood with one level. A variational model is kept apart from its likelihood."""
    if not hasattr(model, "likelihood"):
        return math.nan if hasattr(model, "variational_strategy") else 0.0
    kinds = {base.__name__ for base in type(model.likelihood).__mro__}
    if not kinds & {"GaussianLikelihood", "FixedNoiseGaussianLikelihood"}:
        return math.nan
    levels = np.unique(model.likelihood.noise.detach().cpu().double().numpy())
    return float(levels[0]) if len(levels) == 1 else math.nan
