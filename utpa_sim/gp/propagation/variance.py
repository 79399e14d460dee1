"""Where an output's variance comes from, and where one more observation would remove most of it."""

from dataclasses import dataclass, field
from typing import Any

import numpy as np

from utpa_sim.analysis.sensitivity import Sensitivity, indices_or_reason
from utpa_sim.arithmetic.terms import as_node
from utpa_sim.distributions.piecewise import moments_of
from utpa_sim.engine import sizes
from utpa_sim.errors import UncertaintyError
from utpa_sim.gp.adapters.recognition import surrogate_of
from utpa_sim.gp.model import GaussianProcess
from utpa_sim.gp.observations import Names
from utpa_sim.gp.posterior import GpPosterior
from utpa_sim.gp.predictions import Point, one_point, plain_points, predict_terms, uncertain_inputs
from utpa_sim.gp.propagation import quadrature
from utpa_sim.gp.propagation.marginals import marginal_of
from utpa_sim.support import Floats, finite_array

MOST_CANDIDATES = 100_000
_CANDIDATES = 256
_NODES = 1024  # of the input, over which a candidate's gain is averaged


@dataclass(frozen=True, eq=False)
class VarianceSplit:
    """Made by `split_variance`. The parts of an output's variance, in the targets' squared units.

    An exact input would remove `input`, unlimited data `model`, and neither `noise`. For each input, whose
    `names` it has if the model does, `by_input` is what knowing it alone would remove, and `by_input_total`
    adds what it causes together with the others. Both are within about `error`. Where they cannot be had they
    are NaN, and `method` says why.
    """

    input: float
    model: float
    noise: float
    by_input: Floats
    by_input_total: Floats
    names: Names | None
    error: float
    method: str

    @property
    def total(self) -> float:
        """The sum of `input`, `model` and `noise`."""
        return self.input + self.model + self.noise

    @property
    def shares(self) -> dict[str, float]:
        """The shares of `total` under the keys "input", "model" and "noise"."""
        return {name: getattr(self, name) / (self.total or 1.0) for name in ("input", "model", "noise")}


def split_variance(
    model: object, x: object, *, noisy: bool = True, noise_variance: float | None = None
) -> VarianceSplit:
    """The VarianceSplit of a `model`'s output at one point `x`, by the law of total variance.

    `noisy` and `noise_variance` are as for `propagate`.
    """
    surrogate, observed = surrogate_of(model), surrogate_of(model, noisy, noise_variance)
    point = one_point(surrogate, x)
    nodes, weights, _ = quadrature.nodes_of(surrogate, point, quadrature.default_nodes(surrogate, 8192))
    noise = surrogate.noise_within + (float(weights @ observed.noise_at(nodes)) if observed.is_noisy else 0.0)
    means, variances, weights, _ = quadrature.defined_parts(surrogate.moments(nodes), weights)
    from_input = moments_of(means, weights)[1]
    from_model = max(float(weights @ variances) - surrogate.noise_within, 0.0)

    uncertain = uncertain_inputs(point)
    indices = Sensitivity(np.ones(1), np.ones(1), 0.0, "quadrature")
    if from_input and len(uncertain) > 1:
        mean = as_node(predict_terms(surrogate, point)[0])
        indices = indices_or_reason(mean, [[term] for term in uncertain.values()])
    parts = np.zeros((2, len(point)))
    if from_input:
        parts[:, list(uncertain)] = from_input * np.array([indices.first, indices.total])
    error = from_input * indices.error
    return VarianceSplit(
        from_input, from_model, noise, parts[0], parts[1], surrogate.names, error, indices.method
    )


@dataclass(frozen=True, eq=False)
class NextObservation:
    """Made by `next_observation`. The `point` whose observation would remove most variance.

    That `gain` is this `share` of the model's part. `gains` has the same figure for each of the `candidates`.
    """

    point: Floats
    gain: float
    share: float
    candidates: Floats = field(repr=False)
    gains: Floats = field(repr=False)


def next_observation(
    model: object, x: object, candidates: Any = None, *, noise_variance: float | None = None
) -> NextObservation:
    """Where one more observation would most lower a `model`'s own variance at `x` (Cohn, 1996).

    The model is a GaussianProcess or a bare GaussianProcessRegressor. `candidates` are up to 100,000 plain
    points, by default 256 that cover x. The observation's `noise_variance` is by default the model's, plus
    what the error bars of its median row add.
    """
    if noise_variance is None and isinstance(model, GaussianProcess) and not model.noise_profile:
        noise_variance = model.median_noise()
    posterior, noisy = surrogate_of(model), surrogate_of(model, True, noise_variance)
    if not isinstance(posterior, GpPosterior):
        raise UncertaintyError(
            "choosing an observation needs the model's covariance between points: give a GaussianProcess, "
            "or a GaussianProcessRegressor outside any pipeline"
        )
    point = one_point(posterior, x)
    nodes, weights, _ = quadrature.nodes_of(posterior, point, _NODES)
    finite_array("the input", nodes)
    if candidates is None:
        tried = _covering(point, nodes)
    else:
        tried = plain_points("candidates", posterior, candidates, MOST_CANDIDATES)
    sizes.check_work(len(tried) * (2 * posterior.cost + len(nodes) * 20), "use fewer candidates")

    gains = np.empty(len(tried))
    for start in range(0, len(tried), _CANDIDATES):
        block = tried[start : start + _CANDIDATES]
        # At a row that is known exactly both are rounding errors, whose ratio could be anything.
        observed = noisy.moments(block)[1] + 1e-12 * posterior.scale**2 * posterior.kernel.diagonal(block)
        covariance = posterior.covariance(block, nodes) / np.sqrt(observed + 1e-300)[:, None]
        gains[start : start + _CANDIDATES] = covariance**2 @ weights
    before = float(weights @ posterior.moments(nodes)[1]) - posterior.noise_within
    gain = float(gains.max())
    share = min(gain / before, 1.0) if before > 0 else 0.0
    return NextObservation(tried[gains.argmax()], gain, share, tried, gains)


def _covering(point: Point, nodes: Floats) -> Floats:
    """An even grid across one uncertain input. For several, the first of their Sobol points."""
    uncertain = uncertain_inputs(point).items()
    if len(uncertain) != 1:
        return nodes[:_CANDIDATES]
    [(axis, term)] = uncertain
    law, loc, scale = marginal_of(term, None)
    grid = np.repeat(nodes[:1], _CANDIDATES, axis=0)
    low, high = np.sort(loc + scale * law.ppf(np.array([0.001, 0.999])))
    grid[:, axis] = np.linspace(low, high, _CANDIDATES)
    return grid
