"""Multi-step forecasts that feed each predicted distribution back in (Girard et al., 2003)."""

from typing import Any

import numpy as np
from numpy.typing import ArrayLike

from utpa_sim.arithmetic import terms
from utpa_sim.arithmetic.gaussian import normal_moments
from utpa_sim.arithmetic.sources import multivariate_normal
from utpa_sim.arithmetic.uncertain import term_of
from utpa_sim.distributions.distribution import Distribution, law_of
from utpa_sim.distributions.piecewise import moments_of
from utpa_sim.engine import results, sizes
from utpa_sim.engine.graph import Node, Source
from utpa_sim.errors import UncertaintyError, whole_number
from utpa_sim.gp.adapters.recognition import surrogate_of
from utpa_sim.gp.kernels.base import as_rows
from utpa_sim.gp.observations import in_order, labels_of
from utpa_sim.gp.posterior import AveragedPosterior, Surrogate
from utpa_sim.gp.predictions import Point, Scalar, one_point, output, predict_terms, unit_error
from utpa_sim.gp.propagation import quadrature
from utpa_sim.gp.propagation.methods import METHODS, check_options, gaussian
from utpa_sim.gp.propagation.moment_matching import closed_form
from utpa_sim.gp.propagation.paths import one_function_a_path
from utpa_sim.support import Floats, Seed, finite_array

_MOST_IMPLIED_LAGS = 10


def lagged(series: ArrayLike, lags: int, controls: ArrayLike | None = None) -> tuple[Floats, Floats]:
    """Training inputs and targets for `forecast`: each `lags` values of the `series`, and the one after.

    The oldest value comes first. `controls` has a row of known inputs for each value of the series, and each
    target's own row follows its lags.
    """
    values = finite_array("the series", series)
    lags = whole_number("lags", lags, 1, 1000)
    if values.ndim != 1 or len(values) <= lags:
        raise UncertaintyError(f"expected a series of more than {lags} values, got shape {values.shape}")
    known = np.empty((len(values), 0)) if controls is None else as_rows("controls", controls)
    if len(known) != len(values):
        raise UncertaintyError(f"expected controls for each of the {len(values)} values, not {len(known)}")
    past = np.lib.stride_tricks.sliding_window_view(values[:-1], lags)
    return np.hstack((past, known[lags:])), values[lags:].copy()


def forecast(
    model: object,
    history: object,
    steps: int,
    method: str = "utpa",
    *,
    r: int | None = None,
    n: int | None = None,
    seed: Seed = 0,
    noisy: bool = True,
    noise_variance: float | None = None,
    controls: ArrayLike | None = None,
    lags: int | None = None,
) -> list[Distribution]:
    """The Distribution of each of the next `steps` values, up to 1,000, from a `model` of `lagged` rows.

    The end of `history`, which may be uncertain, starts the forecast. `controls` has a row of known inputs
    for each step. `lags` is for a model that does not say how many inputs it has.

    `method` is one of `propagate`'s, or "naive", which feeds back the mean alone. Those that simulate paths
    follow one function along each, if the model gives covariances, and otherwise its variance counts as
    noise. `r`, `n`, `seed`, `noisy` and `noise_variance` are as for `propagate`.
    """
    surrogate = surrogate_of(model, noisy, noise_variance)
    size, n = check_options(method, (*METHODS, "naive"), r, n)
    known = _controls(surrogate, controls, whole_number("steps", steps, 1, 1000))
    window = _recent(surrogate, history, known.shape[1], lags)
    if method in ("moment_matching", "naive"):
        surrogate = surrogate.likeliest if isinstance(surrogate, AveragedPosterior) else surrogate
        return _as_gaussians(surrogate, window, known, size, n, feed_back=method != "naive")
    function: Point = []
    # Over several steps, heavy tails come from each path's having settings of its own.
    errors = [unit_error(surrogate.dof if len(known) == 1 else np.inf) for _ in known]
    if surrogate.covariance is not None and len(known) > 1:
        surrogate, function = one_function_a_path(surrogate, window, known, errors)
    elif method == "utpa" and len(window) == 1:
        return _as_chain(surrogate, window[0], known, r)
    moments: list[Scalar] = []
    values: list[Scalar] = []
    for row, error in zip(known.tolist(), errors, strict=True):
        if method == "quadrature":
            moments += predict_terms(surrogate, window + row + function)
        values.append(output(surrogate, window + row + function, error))
        window = [*window[1:], values[-1]]
    outputs = [terms.as_node(term) for term in moments or values]
    if method == "utpa":
        if r is None:
            size = 256
            while size > 32 and sizes.design_size(size) * len(known) * surrogate.cost > 3e9:
                size //= 2
        while sizes.design_size(size) * len(known) > results.MOST_SAMPLES:
            size //= 2
        return results.on_one_design(outputs, size, True)
    if method != "quadrature":
        n = n or (10_000 if method == "monte_carlo" else 8192)
        return results.sampled(outputs, n, seed, method, True)
    rows = results.draws(outputs, n or 4096, 0, "design")
    weights = np.ones(rows.shape[1])
    name = f"quadrature, {len(weights):,} Sobol paths"
    laws = [
        quadrature.gaussian_mixture(rows[2 * k : 2 * k + 2], weights, 512, surrogate.dof)
        for k in range(len(known))
    ]
    return [Distribution(results.checked(law, True), name, size, 64, lambda law: np.nan) for law in laws]


def _controls(surrogate: Surrogate, controls: ArrayLike | None, steps: int) -> Floats:
    if controls is None:
        return np.empty((steps, 0))
    if surrogate.names and (labels := labels_of(controls)):
        controls = in_order(controls, surrogate.names[-len(labels) :])
    known = as_rows("controls", controls)
    if len(known) != steps:
        raise UncertaintyError(f"expected controls for each of the {steps} steps, not {len(known)} rows")
    return known


def _recent(surrogate: Surrogate, history: Any, controls: int, lags: int | None) -> Point:
    """The values that the first prediction is made from."""
    past = term_of(history)
    shape = terms.shape_of(past)
    length, dimension = int(np.prod(shape)), surrogate.dimension
    if lags is not None:
        lags = whole_number("lags", lags, 1, 1000)
    elif dimension is not None:
        lags = max(dimension - controls, 1)
    elif length > _MOST_IMPLIED_LAGS:
        raise UncertaintyError("this model does not say how many past values it takes: give lags")
    else:
        lags = max(length, 1)
    if dimension not in (None, lags + controls):
        raise UncertaintyError(f"the model has {dimension} inputs, not {lags} lags and {controls} controls")
    if len(shape) > 1 or length < lags:
        raise UncertaintyError(f"the history must be a series of at least {lags} values")
    window = terms.entries(terms.rearrange(past, lambda values: values.ravel()[-lags:])).tolist()
    finite_array("the history", [term for term in window if not isinstance(term, Node)])
    return window


def _as_chain(surrogate: Surrogate, state: Scalar, known: Floats, r: int | None) -> list[Distribution]:
    """With one lag the past reaches the future only through the present, which can be compressed."""
    r = r or (512 if len(known) <= 50 else 256)
    sizes.check_work(len(known) * r * (surrogate.cost + 10 * r), "use a smaller r or fewer steps")
    forecasts = []
    for row in known.tolist():
        following = terms.as_node(output(surrogate, [state, *row]))
        forecasts.append(results.deterministic(following, r, True))
        state = Source(law_of(forecasts[-1]))
    return forecasts


def _as_gaussians(
    surrogate: Surrogate, window: Point, known: Floats, r: int, n: int | None, feed_back: bool
) -> list[Distribution]:
    """The state is a Gaussian over the last values, with their covariances."""
    state = normal_moments(window)
    if state is None:
        points, weights, _ = quadrature.nodes_of(surrogate, window, n)
        finite_array("the history", points)
        state = weights @ points, np.atleast_2d(np.cov(points.T, aweights=weights, bias=True))
    centre, covariance = state
    forecasts = []
    for row in known:
        if feed_back:
            exact = closed_form(surrogate, np.append(centre, row), np.pad(covariance, (0, len(row))))
            mean, variance, with_inputs = exact or _numerically(surrogate, centre, covariance, row, n)
            name = f"moment matching, {'closed form' if exact else 'numerical'}"
            with_lags = with_inputs[: len(centre)]
            covariance = np.block([[covariance, with_lags[:, None]], [with_lags, variance]])[1:, 1:]
        else:
            mean, variance = (part.item() for part in surrogate.moments(np.append(centre, row)[None]))
            name = "naive: the mean fed back"
        forecasts.append(gaussian(mean, variance, name, r))
        centre = np.append(centre[1:], mean)
    return forecasts


def _numerically(
    surrogate: Surrogate, centre: Floats, covariance: Floats, controls: Floats, n: int | None
) -> tuple[float, float, Floats]:
    # Quadrature error can leave the state's covariance just short of positive semi-definite.
    spreads, axes = np.linalg.eigh(covariance)
    state = multivariate_normal(centre, (axes * spreads.clip(0)) @ axes.T)
    point = one_point(surrogate, [*state, *controls.tolist()])
    points, weights, _ = quadrature.nodes_of(surrogate, point, n or quadrature.default_nodes(surrogate, 4096))
    means, variances = surrogate.moments(points)
    mean, variance = moments_of(means, weights, variances)
    return mean, variance, (weights * (means - mean)) @ (points[:, : len(centre)] - centre)
