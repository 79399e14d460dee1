"""The distribution of an uncertain value: computed deterministically, or sampled."""

from typing import Any

import numpy as np

from utpa_sim.arithmetic import terms
from utpa_sim.arithmetic.uncertain import Uncertain, term_of
from utpa_sim.distributions.distance import w1_distance
from utpa_sim.distributions.distribution import Distribution, law_of
from utpa_sim.engine import results
from utpa_sim.engine.graph import Node
from utpa_sim.errors import UncertaintyError
from utpa_sim.support import Floats


def scalar_nodes(value: Any) -> tuple[list[Node], tuple[int, ...]]:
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
    nodes, shape = scalar_nodes(value)
    return _nested([results.deterministic(node, r, warn) for node in nodes], shape)


def monte_carlo(value: Any, n: int = 100_000, seed: Any = 0, *, warn: bool = True) -> Any:
    """The empirical Distribution of n random draws."""
    nodes, shape = scalar_nodes(value)
    return _nested(results.sampled(nodes, n, seed, "monte_carlo", warn), shape)


def sobol(value: Any, n: int = 65_536, seed: Any = 0, *, warn: bool = True) -> Any:
    """The empirical Distribution over n scrambled Sobol points. A power of two is best."""
    nodes, shape = scalar_nodes(value)
    return _nested(results.sampled(nodes, n, seed, "sobol", warn), shape)


def sample(value: Any, n: int, seed: Any = 0, *, method: str = "monte_carlo") -> Floats:
    """Joint draws of a value or a list of values, along a new last axis.

    Draws that break a condition are dropped, so a conditioned value gives fewer than n.
    """
    if method not in ("monte_carlo", "sobol"):
        raise UncertaintyError(f"method must be 'monte_carlo' or 'sobol', not {method!r}")
    nodes, shape = scalar_nodes(value)
    rows = results.draws(nodes, n, seed, method)
    return rows.reshape(*shape, rows.shape[1])


def wasserstein(first: Any, second: Any) -> float:
    """The exact W1 distance. Each side is a Distribution, an Uncertain, a SciPy distribution or samples."""
    laws = [law_of(evaluate(side) if isinstance(side, Uncertain) else side) for side in (first, second)]
    return w1_distance(*laws)
