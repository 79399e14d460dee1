"""The distribution of a model's output at an uncertain input, by each method."""

import math
import warnings
from typing import Any

import numpy as np

from utpa_sim.analysis import evaluation
from utpa_sim.arithmetic.gaussian import normal_moments
from utpa_sim.arithmetic.uncertain import Uncertain
from utpa_sim.distributions import laws
from utpa_sim.distributions.distribution import DEFAULT_R, Distribution
from utpa_sim.distributions.piecewise import Law, moments_of
from utpa_sim.distributions.tails import SMALLEST_TAIL, Origin
from utpa_sim.engine import results, sizes
from utpa_sim.engine.graph import Node, Source
from utpa_sim.errors import UncertaintyError, whole_number
from utpa_sim.gp.adapters.recognition import surrogate_of
from utpa_sim.gp.posterior import Surrogate
from utpa_sim.gp.predictions import Point, one_point, output, points_of, uncertain_inputs
from utpa_sim.gp.propagation import batch, marginals, quadrature
from utpa_sim.gp.propagation.moment_matching import closed_form
from utpa_sim.support import Seed

METHODS = ("utpa", "monte_carlo", "sobol", "moment_matching", "quadrature")
DEFAULT_N = {"monte_carlo": 100_000, "sobol": 65_536}


def check_options(
    method: str, known: tuple[str, ...], r: int | None, n: int | None
) -> tuple[int, int | None]:
    if not isinstance(method, str) or method not in known:
        raise UncertaintyError(f"method must be one of {', '.join(known)}; not {method!r}")
    most = 2**20 if method in ("quadrature", "moment_matching") else results.MOST_SAMPLES
    return DEFAULT_R if r is None else sizes.check_r(r), None if n is None else whole_number("n", n, 1, most)


def gaussian(mean: float, variance: float, method: str, r: int, undefined: float = 0.0) -> Distribution:
    law = laws.normal().scaled(mean, math.sqrt(variance)) if variance else Law.of_points(np.array([mean]))
    law = results.checked(Law(law.knots, law.masses, (mean, variance), undefined), True)
    return Distribution(law, method, r, estimate_error=lambda law: math.nan, origin=Origin(SMALLEST_TAIL))


def propagate(
    model: object,
    x: object,
    method: str = "utpa",
    *,
    r: int | None = None,
    n: int | None = None,
    seed: Seed = 0,
    noisy: bool = False,
    noise_variance: float | None = None,
    warn: bool = True,
) -> Any:
    """The Distribution of a `model`'s output at the uncertain input `x`.

    The model is a GaussianProcess, a scikit-learn or GPyTorch model, or a function from points of shape (m,
    d) to (mean, variance). With several inputs, x is an uncertain vector, or a list or dict that mixes
    uncertain values and numbers. An array of such points gives a list of distributions.

    `method` is "utpa", at `r` atoms, or "monte_carlo" or "sobol", at `n` samples from `seed`. It may also be
    "moment_matching", the Gaussian with the output's mean and variance, or "quadrature", the mixture of the
    predictions at about `n` nodes.

    `noisy` adds the model's noise, and `noise_variance` adds another variance in its place, in the targets'
    units. Over 5 % of x outside the data gives an ExtrapolationWarning, unless `warn` is False.
    """
    surrogate = surrogate_of(model, noisy, noise_variance)
    points, shape = points_of(surrogate, x)
    data_range = surrogate.data_range if warn else None
    if not shape:
        distribution = _at_point(surrogate, points[0], method, r, n, seed)
        if data_range is not None and marginals.may_lie_outside(data_range, points[0]):
            share = marginals.outside_share(data_range, points[0])
            if share > marginals.MUCH_OUTSIDE:
                warnings.warn(
                    f"{100 * share:.0f} % of the input's probability lies outside the range of the data",
                    marginals.ExtrapolationWarning,
                    stacklevel=2,
                )
        return distribution

    together: dict[int, batch.BatchResult] = {}
    if method == "utpa":
        together = batch.propagate_together(surrogate, points, r)
    distributions, shares = np.empty(len(points), object), np.zeros(len(points))
    for k, point in enumerate(points):
        if k in together:
            distributions[k], shares[k] = together[k]
        else:
            distributions[k] = _at_point(surrogate, point, method, r, n, seed)
            shares[k] = 0.0 if data_range is None else marginals.outside_share(data_range, point)
    if warn and (count := np.count_nonzero(shares > marginals.MUCH_OUTSIDE)):
        warnings.warn(
            f"{count:,} of the {len(points):,} inputs have over 5 % of their probability outside the range "
            f"of the data; number {shares.argmax()} has {100 * shares.max():.0f} %",
            marginals.ExtrapolationWarning,
            stacklevel=2,
        )
    return distributions.reshape(shape).tolist()


def prediction(
    model: object, x: object, *, noisy: bool = False, noise_variance: float | None = None
) -> Uncertain:
    """A `model`'s output at `x`, as an uncertain value that stays correlated with x.

    `noisy` and `noise_variance` are as for `propagate`. Two predictions are independent given their inputs:
    `GaussianProcess.uncertain_function` correlates them.
    """
    surrogate = surrogate_of(model, noisy, noise_variance)
    return Uncertain(output(surrogate, one_point(surrogate, x)))


def share_outside(model: object, x: object) -> float:
    """The probability that any input of x lies beyond the range of the model's training data."""
    surrogate = surrogate_of(model)
    if surrogate.data_range is None:
        raise UncertaintyError("this model does not say where its training data lie")
    return marginals.outside_share(surrogate.data_range, one_point(surrogate, x))


def _at_point(
    surrogate: Surrogate, point: Point, method: str, r: int | None, n: int | None, seed: Seed
) -> Distribution:
    if method == "utpa":
        return _by_engine(surrogate, point, r)
    r, n = check_options(method, METHODS, r, n)
    if method in DEFAULT_N:
        sampler = evaluation.monte_carlo if method == "monte_carlo" else evaluation.sobol
        return sampler(Uncertain(output(surrogate, point)), n or DEFAULT_N[method], seed)
    if method == "quadrature":
        return quadrature.mixture_over(surrogate, point, r, n)
    moments = normal_moments(point)
    if exact := moments and closed_form(surrogate, *moments):
        return gaussian(exact[0], exact[1], "moment matching, closed form", r)
    nodes, weights, rule = quadrature.nodes_of(surrogate, point, n)
    means, variances, shares, undefined = quadrature.defined_parts(surrogate.moments(nodes), weights)
    name = f"moment matching, numerical, {len(weights):,} {rule} nodes"
    return gaussian(*moments_of(means, shares, variances), name, r, undefined)


def _by_engine(surrogate: Surrogate, point: Point, r: int | None) -> Distribution:
    """The paper's Algorithm 1. r is raised where atoms so far apart would alias the curve."""
    y = output(surrogate, point)
    uncertain = uncertain_inputs(point).items()
    if r is None or len(uncertain) != 1:
        return evaluation.evaluate(Uncertain(y), r)
    [(axis, term)], r = uncertain, sizes.check_r(r)
    finer = marginals.atoms_to_resolve(surrogate, axis, marginals.marginal_of(term, 16).sd, r, most=1024)
    if isinstance(term, Source) and isinstance(y, Node):  # so there is no condition or black box to look for
        distribution = results.deterministic(y, finer, True)
    else:
        distribution = evaluation.evaluate(Uncertain(y), finer)
    if finer > r:
        distribution.r = r
        distribution.method += f"; finer than the r = {r} asked for, to follow the kernel's detail"
    return distribution
