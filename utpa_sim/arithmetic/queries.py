"""Questions about uncertain values. These are the calls that compute."""

import math
from typing import Any

import numpy as np

from utpa_sim.arithmetic import terms
from utpa_sim.arithmetic.uncertain import Uncertain, term_of
from utpa_sim.distributions.distance import table_distance
from utpa_sim.distributions.distribution import Distribution, table_of
from utpa_sim.engine import results
from utpa_sim.engine.graph import Node, walk
from utpa_sim.errors import UncertaintyError
from utpa_sim.support import Floats


def _nodes(value: Any) -> tuple[list[Node], tuple[int, ...]]:
    entries = terms.entries(term_of(value))
    if not entries.size:
        raise UncertaintyError("there is nothing to evaluate in an empty array")
    return [terms.as_node(entry) for entry in entries.flat], entries.shape


def _nested(distributions: list[Distribution], shape: tuple[int, ...]) -> Any:
    return np.array(distributions, dtype=object).reshape(shape).tolist()


def evaluate(value: Any, r: int | None = None, *, warn: bool = True) -> Any:
    """The Distribution of an uncertain value, computed without sampling. An array gives a list of them.

    `r`, a power of two, is the number of atoms. By default it is 1,024, or less for a costly expression.
    `warn=False` silences the warning about mass outside a function's domain.
    """
    term = term_of(value)
    if not terms.shape_of(term):
        return results.deterministic(terms.as_node(term), r, warn)
    nodes, shape = _nodes(value)
    return _nested([results.deterministic(node, r, warn) for node in nodes], shape)


def monte_carlo(value: Any, n: int = 100_000, seed: Any = 0, *, warn: bool = True) -> Any:
    """The empirical Distribution of n random draws."""
    nodes, shape = _nodes(value)
    return _nested(results.sampled(nodes, n, seed, "monte_carlo", warn), shape)


def sobol(value: Any, n: int = 65_536, seed: Any = 0, *, warn: bool = True) -> Any:
    """The empirical Distribution over n scrambled Sobol points. A power of two is best."""
    nodes, shape = _nodes(value)
    return _nested(results.sampled(nodes, n, seed, "sobol", warn), shape)


def sample(value: Any, n: int, seed: Any = 0, *, method: str = "monte_carlo") -> Floats:
    """Joint draws of a value or a list of values, along a new last axis.

    Draws that break a condition are dropped, so a conditioned value gives fewer than n.
    """
    if method not in ("monte_carlo", "sobol"):
        raise UncertaintyError(f"method must be 'monte_carlo' or 'sobol', not {method!r}")
    nodes, shape = _nodes(value)
    rows = results.draws(nodes, n, seed, method)
    return rows.reshape(*shape, rows.shape[1])


def probability(event: Any, r: int | None = None) -> Any:
    """The chance that an event such as `x > 3` holds; an array of chances for an array of events."""
    nodes, shape = _nodes(event)
    chances = []
    for node in nodes:
        outcome = results.deterministic(node, r, True)
        yes, no = outcome.pmf([1.0, 0.0])
        if yes + no < 1 - 1e-9:
            raise UncertaintyError("expected an event, such as x > 0, not a number")
        chances.append(min(float(yes), 1.0))
    return np.reshape(chances, shape) if shape else chances[0]


def _moments(first: Any, second: Any, r: int | None) -> tuple[float, float, float]:
    """The correlation and both standard deviations."""
    a, b = Uncertain(term_of(first)), Uncertain(term_of(second))
    if a.shape or b.shape:
        raise UncertaintyError(f"expected two single values, got shapes {a.shape} and {b.shape}")
    sd_a, sd_b = evaluate(a, r, warn=False).std(), evaluate(b, r, warn=False).std()
    if math.inf in (sd_a, sd_b):
        raise UncertaintyError("there is no covariance: a tail is too heavy for the variance to be finite")
    if not sd_a or not sd_b or set(walk([a._term])[0]).isdisjoint(walk([b._term])[0]):
        return 0.0, sd_a, sd_b
    # Polarisation: both variances see the same conditions and the same undefined mass.
    together = evaluate(a / sd_a + b / sd_b, r).var()
    apart = evaluate(a / sd_a - b / sd_b, r, warn=False).var()
    return (together - apart) / 4, sd_a, sd_b


def covariance(first: Any, second: Any, r: int | None = None) -> float:
    """Exactly 0 for values that share no source."""
    return math.prod(_moments(first, second, r))


def correlation(first: Any, second: Any, r: int | None = None) -> float:
    # Adding 0 · other restricts each value to where both are defined and both conditions hold.
    a, b = Uncertain(term_of(first)), Uncertain(term_of(second))
    scaled, sd_a, sd_b = _moments(a, b, r)
    if not sd_a or not sd_b:
        raise UncertaintyError("a constant has no correlation with anything")
    if scaled:
        scaled *= (
            sd_a * sd_b / math.prod(evaluate(x + 0 * y, r, warn=False).std() for x, y in ((a, b), (b, a)))
        )
    return min(max(scaled, -1.0), 1.0)


def wasserstein(first: Any, second: Any) -> float:
    """The exact W1 distance. Each side is a Distribution, an Uncertain, a SciPy distribution or samples."""
    tables = [table_of(evaluate(side) if isinstance(side, Uncertain) else side) for side in (first, second)]
    return table_distance(*tables)
