"""Reads a fitted scikit-learn model: a Gaussian process, alone or behind scalers."""

import math
from collections.abc import Callable
from contextlib import suppress
from typing import Any

import numpy as np

from utpa_sim.errors import UncertaintyError
from utpa_sim.gp.kernels.base import Kernel
from utpa_sim.gp.observations import Names
from utpa_sim.gp.posterior import FunctionSurrogate, GpPosterior, Moments, Surrogate, inverse_factor, range_of
from utpa_sim.support import Floats

Estimator = Any  # Its class cannot be named without importing scikit-learn.


class ForeignKernel(Kernel):
    """Any scikit-learn kernel. As in its own `predict`, a WhiteKernel counts towards the variance."""

    def __init__(self, kernel: Any) -> None:
        self.kernel = kernel

    def between(self, a: Floats, b: Floats) -> Floats:
        return np.ascontiguousarray(self.kernel(a, b), dtype=np.float64)

    def diagonal(self, a: Floats) -> Floats:
        return self.kernel.diag(a)


def adapt(model: Estimator, adapt_inner: Callable[[Estimator], Surrogate]) -> Surrogate | None:
    """None if the model is none of the kinds known here."""
    kinds = {base.__name__ for base in type(model).__mro__}
    if "GaussianProcessRegressor" in kinds:
        _require_fitted(model, "L_")
        return _posterior(model)
    if "BaseSearchCV" in kinds:
        _require_fitted(model, "best_estimator_")
        return adapt_inner(model.best_estimator_)
    if "TransformedTargetRegressor" in kinds:
        _require_fitted(model, "regressor_")
        return _with_scaled_targets(model, adapt_inner(model.regressor_))
    if "Pipeline" in kinds and hasattr(model, "steps"):
        last = adapt_inner(model[-1])
        return _behind_transformers(model, last) if len(model) > 1 else last
    return None


def _require_fitted(model: Estimator, attribute: str) -> None:
    if not hasattr(model, attribute):
        raise UncertaintyError(f"the {type(model).__name__} is not fitted")


def _names(model: Estimator) -> Names | None:
    return tuple(map(str, getattr(model, "feature_names_in_", ()))) or None


def _as_fitted(points: Floats, names: Names | None) -> object:
    """A model that was fitted to a DataFrame may pick its columns by name."""
    if names is None:
        return points
    import pandas as pd

    return pd.DataFrame(points, columns=list(names))


def _posterior(model: Estimator) -> GpPosterior:
    if model.alpha_.size != len(model.alpha_):
        raise UncertaintyError("the GaussianProcessRegressor has several targets; fit one model for each")
    inputs, alphas = np.asarray(model.X_train_, dtype=np.float64), np.unique(model.alpha)
    kernel, scale = ForeignKernel(model.kernel_), np.asarray(model._y_train_std).item()
    white = (kernel.diagonal(inputs[:1]) - kernel.between(inputs[:1], inputs[:1])).item()
    return GpPosterior(
        kernel,
        inputs,
        model.alpha_.ravel(),
        inverse_factor(np.array(model.L_, dtype=np.float64, order="F")),
        noise_variance=float(alphas[0]) if len(alphas) == 1 else math.nan,
        data_range=range_of(inputs),
        shift=np.asarray(model._y_train_mean).item(),
        scale=scale,
        names=_names(model),
        noise_within=scale**2 * max(white, 0.0),
    )


def with_standard_deviation(model: Estimator) -> FunctionSurrogate:
    """Any model whose `predict` takes `return_std`, such as BayesianRidge."""
    names = _names(model)
    if type(model).__module__.startswith("sklearn."):
        _require_fitted(model, "n_features_in_")

    def predict(points: Floats) -> Moments:
        mean, sd = model.predict(_as_fitted(points, names), return_std=True)
        return mean, np.square(sd)

    def covariance(a: Floats, b: Floats) -> Floats:
        """The variance is a quadratic form plus the noise, so that at a midpoint gives the covariance."""
        at_a, at_b = predict(a)[1], predict(b)[1]
        between = predict(((a[:, None] + b) / 2).reshape(-1, a.shape[1]))[1].reshape(len(a), len(b))
        return 2 * between - (at_a[:, None] + at_b) / 2 - 1 / model.alpha_

    dimension = getattr(model, "n_features_in_", None)
    if type(model).__name__ in ("BayesianRidge", "ARDRegression"):
        return FunctionSurrogate(
            predict, dimension, names, noise_within=1 / model.alpha_, covariance=covariance
        )
    return FunctionSurrogate(predict, dimension, names)


def _behind_transformers(pipeline: Estimator, last: Surrogate) -> FunctionSurrogate:
    transformers, names = pipeline[:-1], _names(pipeline)

    def features(points: Floats) -> Floats:
        return np.asarray(transformers.transform(_as_fitted(points, names)), dtype=np.float64)

    def predict(points: Floats) -> Moments:
        return last.moments(features(points))

    data_range = None
    if isinstance(last, GpPosterior):
        with suppress(AttributeError, ValueError):  # Not every transformer can be undone.
            inputs = transformers.inverse_transform(_as_fitted(last.inputs, last.names))
            data_range = range_of(np.asarray(inputs, dtype=np.float64))
    dimension = getattr(pipeline, "n_features_in_", None)
    inner, noises = last.covariance, (last.noise, last.noise_within)
    covariance = None if inner is None else lambda a, b: inner(features(a), features(b))
    return FunctionSurrogate(
        predict, dimension, names, data_range, last.cost + 200, *noises, covariance=covariance
    )


def _with_scaled_targets(model: Estimator, inner: Surrogate) -> FunctionSurrogate:
    """A mean and a variance carry through a straight line, and through nothing else."""

    def unscaled(values: Floats) -> Floats:
        return np.asarray(model.transformer_.inverse_transform(values[:, None]), dtype=np.float64).ravel()

    probes = np.array([0.0, 1.0, -2.5, -0.7, 0.4, 3.0])
    with np.errstate(all="ignore"):
        images = unscaled(probes)
    slope = images[1] - images[0]
    if not np.allclose(images - images[0], slope * probes, rtol=1e-6, atol=0):
        raise UncertaintyError(
            "the targets' transformer is not a linear scaler, so the prediction is not Gaussian: "
            "propagate through model.regressor_, and apply the inverse transform to the result"
        )

    def predict(points: Floats) -> Moments:
        mean, variance = inner.moments(points)
        return images[0] + slope * mean, slope**2 * variance

    names, noises = inner.names or _names(model), (slope**2 * inner.noise, slope**2 * inner.noise_within)
    scaled = inner.covariance
    covariance = None if scaled is None else lambda a, b: slope**2 * scaled(a, b)
    return FunctionSurrogate(
        predict, inner.dimension, names, inner.data_range, inner.cost, *noises, covariance=covariance
    )
