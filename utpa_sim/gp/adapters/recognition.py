"""Recognises a model by what it offers, so that none of the libraries that make models is imported."""

import inspect
import math
from collections.abc import Callable
from typing import Any

from utpa_sim.errors import UncertaintyError
from utpa_sim.gp.adapters import pytorch, scikit_learn
from utpa_sim.gp.model import GaussianProcess
from utpa_sim.gp.posterior import FunctionSurrogate, Surrogate
from utpa_sim.support import finite_number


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
    if found := scikit_learn.adapt(model, _recognised) or pytorch.adapt(model):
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
