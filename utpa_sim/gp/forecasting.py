"""Multi-step forecasts that feed each predicted distribution back in (Girard et al., 2003)."""

from typing import Any

import numpy as np

from utpa_sim.arithmetic import terms
from utpa_sim.arithmetic.gaussian import normal_moments
from utpa_sim.arithmetic.sources import multivariate_normal
from utpa_sim.arithmetic.terms import Term
from utpa_sim.arithmetic.uncertain import term_of
from utpa_sim.distributions.distribution import Distribution, law_of
from utpa_sim.engine import results, sizes
from utpa_sim.engine.graph import Node, Source
from utpa_sim.errors import UncertaintyError, whole_number
from utpa_sim.gp import quadrature
from utpa_sim.gp.adapters import posterior_of
from utpa_sim.gp.model import one_point, predict_terms
from utpa_sim.gp.moment_matching import closed_form
from utpa_sim.gp.posterior import Posterior
from utpa_sim.gp.propagation import METHODS, check_options, gaussian, output
from utpa_sim.support import Floats, finite_array


def lagged(series: Any, lags: int) -> tuple[Floats, Floats]:
    """Training rows for a forecast: each `lags` values in a row, oldest first, and the value after them."""
    values = finite_array("the series", series)
    lags = whole_number("lags", lags, 1, 1000)
    if values.ndim != 1 or len(values) <= lags:
        raise UncertaintyError(f"expected a series of more than {lags} values, got shape {values.shape}")
    return np.lib.stride_tricks.sliding_window_view(values[:-1], lags).copy(), values[lags:].copy()


def forecast(
    model: Any,
    history: Any,
    steps: int,
    method: str = "utpa",
    *,
    r: int | None = None,
    n: int | None = None,
    seed: Any = 0,
    noisy: bool = True,
) -> list[Distribution]:
    """The distribution of each of the next `steps` values, from a model fitted to `lagged` rows.

    The end of `history`, which may be uncertain, starts the forecast. The methods are `propagate`'s, and
    "naive", which feeds back the mean alone. Each step draws afresh from the posterior.
    """
    posterior = posterior_of(model)
    lags = posterior.inputs.shape[1]
    size, n = check_options(method, (*METHODS, "naive"), r, n)
    steps = whole_number("steps", steps, 1, 1000)
    past = term_of(history)
    if len(terms.shape_of(past)) > 1 or np.prod(terms.shape_of(past)) < lags:
        raise UncertaintyError(f"the history must be a series of at least {lags} values")
    recent = terms.entries(terms.rearrange(past, lambda values: values.ravel()[-lags:]))
    window = [term for term in recent if isinstance(term, Node) or one_point(term, 1)]
    if method in ("moment_matching", "naive"):
        return _as_gaussians(posterior, window, steps, noisy, size, n, feed_back=method != "naive")
    if method == "utpa" and lags == 1:
        return _as_chain(posterior, window[0], steps, noisy, r)
    moments: list[Term] = []
    for _ in range(steps):
        if method == "quadrature":
            moments += predict_terms(posterior, window[-lags:], noisy)
        window.append(output(posterior, window[-lags:], noisy))
    outputs = [terms.as_node(term) for term in moments or window[lags:]]
    if method == "utpa":
        if r is None:
            size = 256
            while size > 32 and sizes.design_size(size) * steps * posterior.cost > 3e9:
                size //= 2
        return results.on_one_design(outputs, size, True)
    if method != "quadrature":
        return results.sampled(
            outputs, n or (10_000 if method == "monte_carlo" else 8192), seed, method, True
        )
    rows = results.draws(outputs, n or 4096, 0, "design")
    weights = np.ones(rows.shape[1])
    name = f"quadrature, {len(weights):,} Sobol paths"
    laws = [quadrature.gaussian_mixture(rows[2 * k : 2 * k + 2], weights, 512) for k in range(steps)]
    return [Distribution(results.checked(law, True), name, size, 64, lambda law: np.nan) for law in laws]


def _as_chain(
    posterior: Posterior, state: Term, steps: int, noisy: bool, r: int | None
) -> list[Distribution]:
    """With one lag the past reaches the future only through the present, which can be compressed."""
    r = r or (512 if steps <= 50 else 256)
    sizes.check_work(steps * r * (posterior.cost + 10 * r), "use a smaller r or fewer steps")
    forecasts = []
    for _ in range(steps):
        forecasts.append(results.deterministic(terms.as_node(output(posterior, [state], noisy)), r, True))
        state = Source(law_of(forecasts[-1]))
    return forecasts


def _as_gaussians(
    posterior: Posterior, window: list[Term], steps: int, noisy: bool, r: int, n: int | None, feed_back: bool
) -> list[Distribution]:
    """The state is a Gaussian over the last values, with their covariances."""
    state = normal_moments(window)
    if state is None:
        points, weights, _ = quadrature.nodes_of(posterior, window, n)
        finite_array("the history", points)
        state = weights @ points, np.atleast_2d(np.cov(points.T, aweights=weights, bias=True))
    centre, covariance = state
    forecasts = []
    for _ in range(steps):
        if feed_back:
            exact = closed_form(posterior, centre, covariance, noisy)
            mean, variance, with_inputs = exact or _numerically(posterior, centre, covariance, noisy, n)
            name = f"moment matching, {'closed form' if exact else 'numerical'}"
            joint = np.block([[covariance, with_inputs[:, None]], [with_inputs, variance]])
            covariance = joint[1:, 1:]
        else:
            mean, variance = (row.item() for row in posterior.moments(centre[None], noisy))
            name = "naive: the mean fed back"
        forecasts.append(gaussian(mean, variance, name, r))
        centre = np.append(centre[1:], mean)
    return forecasts


def _numerically(
    posterior: Posterior, centre: Floats, covariance: Floats, noisy: bool, n: int | None
) -> tuple[float, float, Floats]:
    # Quadrature error can leave the state's covariance just short of positive semi-definite.
    spreads, axes = np.linalg.eigh(covariance)
    point = one_point(multivariate_normal(centre, (axes * spreads.clip(0)) @ axes.T), len(centre))
    points, weights, _ = quadrature.nodes_of(posterior, point, n or quadrature.default_nodes(posterior, 4096))
    means, variances = posterior.moments(points, noisy)
    mean, variance = quadrature.mixture_moments(means, variances, weights)
    return mean, variance, (weights * (means - mean)) @ (points - centre)
