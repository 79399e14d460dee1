"""Reads a BoTorch or GPyTorch model, or any PyTorch module that gives a mean and a variance."""

import math
import sys
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager
from typing import Any

import numpy as np

from utpa_sim.errors import UncertaintyError
from utpa_sim.gp.posterior import FunctionSurrogate, checked_moments, range_of
from utpa_sim.support import Floats

Module = Any  # Its class cannot be named without importing PyTorch.

_JOINT_POINTS = 512


def adapt(model: Module) -> FunctionSurrogate | None:
    """None if the model is no PyTorch module."""
    torch = sys.modules.get("torch")
    if torch is None or not isinstance(model, torch.nn.Module):
        return None
    is_botorch = callable(getattr(model, "posterior", None))
    # Training mode drops what earlier, approximate solves have cached, and undoes BoTorch's input transform.
    with _in_mode(model, training=True):
        trained_on = getattr(model, "train_inputs", None)
    like = trained_on[0] if trained_on else next(model.parameters(), torch.zeros(0))

    @contextmanager
    def answer_at(points: Floats, **options: bool) -> Iterator[Any]:
        x = torch.tensor(points, dtype=like.dtype, device=like.device)
        with torch.no_grad(), _in_mode(model, training=False), _exact_solves():
            answer = model.posterior(x, **options) if is_botorch else model(x)
            if type(answer).__name__ == "TransformedPosterior":
                raise UncertaintyError(
                    "the outcome transform is not linear, so the prediction is not Gaussian: fit the model "
                    "to transformed targets, and apply the inverse transform to the result"
                )
            yield answer

    def predict(points: Floats, **options: bool) -> tuple[Floats, Floats]:
        with answer_at(points, **options) as answer:
            return checked_moments(answer, len(points))

    def between(a: Floats, b: Floats) -> Floats:
        blocks = []
        for start in range(0, len(b), _JOINT_POINTS):
            with answer_at(np.vstack((a, b[start : start + _JOINT_POINTS]))) as answer:
                blocks.append(
                    _array(getattr(answer, "distribution", answer).covariance_matrix[: len(a), len(a) :])
                )
        return np.hstack(blocks)

    is_gp = any(base.__module__ == "gpytorch.models.gp" for base in type(model).__mro__)
    noise, covariance = _noise(model), between if is_gp or is_botorch else None
    if not trained_on:
        return FunctionSurrogate(predict, cost=5_000.0, noise=noise, covariance=covariance)
    inputs = _array(like).reshape(-1, like.shape[-1])
    if is_botorch and not math.isnan(noise):  # The likelihood's noise is in the transformed outcome's units.
        noise = (predict(inputs[:1], observation_noise=True)[1] - predict(inputs[:1])[1]).item()
    cost = 5_000.0 + 50 * len(inputs)
    return FunctionSurrogate(
        predict, inputs.shape[1], None, range_of(inputs), cost, noise, covariance=covariance
    )


def _array(tensor: Any) -> Floats:
    return tensor.detach().cpu().double().numpy()


@contextmanager
def _in_mode(model: Module, training: bool) -> Iterator[None]:
    """A GPyTorch model gives its posterior only in evaluation mode. The caller gets its own mode back."""
    before = model.training
    if before != training:
        model.train(training)
    try:
        yield
    finally:
        if before != training:
            model.train(before)


def _exact_solves() -> ExitStack:
    """Beyond 800 rows GPyTorch would change to iterative solves, whose variances can be far too large."""
    stack = ExitStack()
    if gpytorch := sys.modules.get("gpytorch"):
        stack.enter_context(gpytorch.settings.max_cholesky_size(sys.maxsize))
    return stack


def _noise(model: Module) -> float:
    """That of a Gaussian likelihood with one level. A variational model is kept apart from its likelihood."""
    if not hasattr(model, "likelihood"):
        return math.nan if hasattr(model, "variational_strategy") else 0.0
    kinds = {base.__name__ for base in type(model.likelihood).__mro__}
    if not kinds & {"GaussianLikelihood", "FixedNoiseGaussianLikelihood"}:
        return math.nan
    levels = np.unique(_array(model.likelihood.noise))
    return float(levels[0]) if len(levels) == 1 else math.nan
