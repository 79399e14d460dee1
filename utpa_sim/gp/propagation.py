"""The distribution of a GP's output at an uncertain input, by each method."""

import math
from typing import Any

import numpy as np

from utpa_sim.arithmetic import terms
from utpa_sim.arithmetic.gaussian import normal_moments
from utpa_sim.arithmetic.sources import normal
from utpa_sim.arithmetic.terms import Term
from utpa_sim.arithmetic.uncertain import Uncertain, term_of
from utpa_sim.distributions import laws
from utpa_sim.distributions.distance import w1_distance
from utpa_sim.distributions.distribution import DEFAULT_R, Distribution
from utpa_sim.distributions.piecewise import Law
from utpa_sim.engine import results, sizes
from utpa_sim.errors import UncertaintyError, whole_number
from utpa_sim.gp import quadrature
from utpa_sim.gp.adapters import posterior_of
from utpa_sim.gp.model import one_point, predict_terms
from utpa_sim.gp.moment_matching import closed_form
from utpa_sim.gp.posterior import Posterior

METHODS = ("utpa", "monte_carlo", "sobol", "moment_matching", "quadrature")
DEFAULT_N = {"monte_carlo": 100_000, "sobol": 65_536}


def output(posterior: Posterior, point: list[Term], noisy: bool) -> Term:
    """The paper's Algorithm 1: y = m + √v · ε."""
    mean, variance = predict_terms(posterior, point, noisy)
    return term_of(Uncertain(mean) + np.sqrt(Uncertain(variance)) * normal(0.0, 1.0))


def check_options(method: Any, known: tuple[str, ...], r: Any, n: Any) -> tuple[int, int | None]:
    if not isinstance(method, str) or method not in known:
        raise UncertaintyError(f"method must be one of {', '.join(known)}; not {method!r}")
    most = 2**20 if method in ("quadrature", "moment_matching") else results.MOST_SAMPLES
    return DEFAULT_R if r is None else sizes.check_r(r), None if n is None else whole_number("n", n, 1, most)


def gaussian(mean: float, variance: float, method: str, r: int, undefined: float = 0.0) -> Distribution:
    law = laws.normal().scaled(mean, math.sqrt(variance)) if variance else Law.of_points(np.array([mean]))
    law = results.checked(Law(law.knots, law.masses, (mean, variance), undefined), True)
    return Distribution(law, method, r, estimate_error=lambda law: math.nan)


def propagate(
    model: Any,
    x: Any,
    method: str = "utpa",
    *,
    r: int | None = None,
    n: int | None = None,
    seed: Any = 0,
    noisy: bool = False,
) -> Distribution:
    """The distribution of f(x), or of a noisy observation of it, when x is uncertain.

    `model` is a GaussianProcess or a fitted scikit-learn GaussianProcessRegressor. With several inputs,
    x is an uncertain vector or a list that mixes uncertain values and numbers. `r` is the number of atoms;
    `n` is the number of samples, or of quadrature nodes.
    """
    posterior = posterior_of(model)
    point = one_point(x, posterior.inputs.shape[1])
    if method == "utpa":
        return results.deterministic(terms.as_node(output(posterior, point, noisy)), r, True)
    r, n = check_options(method, METHODS, r, n)
    if method in DEFAULT_N:
        node = terms.as_node(output(posterior, point, noisy))
        return results.sampled([node], n or DEFAULT_N[method], seed, method, True)[0]
    if method == "moment_matching":
        moments = normal_moments(point)
        exact = moments and closed_form(posterior, *moments, noisy)
        if exact:
            return gaussian(exact[0], exact[1], "moment matching, closed form", r)
    points, weights, rule = quadrature.nodes_of(posterior, point, n)
    predictions = posterior.moments(points, noisy)
    name = f"{len(weights):,} {rule} nodes"
    if method == "moment_matching":
        *parts, undefined = quadrature.defined_parts(predictions, weights)
        return gaussian(
            *quadrature.mixture_moments(*parts), f"moment matching, numerical, {name}", r, undefined
        )
    bins = 2048 if n is None else min(max(n // 2, 512), 8192)

    def estimate_error(law: Law) -> float:
        points, halved, _ = quadrature.nodes_of(posterior, point, 1 << max(0, len(weights).bit_length() - 2))
        return w1_distance(
            law, quadrature.gaussian_mixture(posterior.moments(points, noisy), halved, bins // 2)
        )

    law = results.checked(quadrature.gaussian_mixture(predictions, weights, bins), True)
    return Distribution(law, f"quadrature, {name}", r, 512 if rule != "Sobol" else 64, estimate_error)
