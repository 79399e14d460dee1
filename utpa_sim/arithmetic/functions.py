"""Functions that make new uncertain values from old ones."""

import math
from collections.abc import Callable
from typing import Any, cast

import numpy as np

from utpa_sim.arithmetic import terms
from utpa_sim.arithmetic.black_box import BlackBox, Key
from utpa_sim.arithmetic.uncertain import Operand, Uncertain, term_of
from utpa_sim.engine.graph import Node, Source, clone, walk
from utpa_sim.engine.points import values_at_scores
from utpa_sim.engine.program import run
from utpa_sim.errors import UncertaintyError
from utpa_sim.support import Floats

_TRIAL_SCORES = np.array([0.1, -0.6, 0.7, -1.3, 1.4])
# Nanoseconds a point. Unless it is given `max_calls`, the engine takes a function to be about this quick.
_VECTORIZED_COST, _PYTHON_CALL_COST, _ARGUMENT_COST = 50.0, 1200.0, 150.0


def array(values: Operand) -> Uncertain:
    """An uncertain array from a nested list of uncertain values and numbers."""
    return Uncertain(term_of(values))


def independent_copy(value: Operand) -> Uncertain:
    """A value with the same distribution that shares no source with the original."""
    term = term_of(value)
    if not terms.is_split(term):
        return Uncertain(clone([term])[0] if isinstance(term, Node) else term)
    copies = iter(clone([entry for entry in terms.entries(term).flat if isinstance(entry, Node)]))
    return Uncertain(terms.each(lambda entry: next(copies) if isinstance(entry, Node) else entry, (term,)))


def apply(function: Callable[..., Any], *args: Any, vectorized: bool = True, **kwargs: Any) -> Uncertain:
    """A deterministic black-box function of uncertain arguments. Other arguments reach it as they are now.

    If it is vectorised, each uncertain argument is an array with one more axis, last, that runs over the
    points, and so is the result. With `vectorized=False` it gets one point at a time, as plain floats.
    A function that returns a tuple gives an uncertain array, whose entries stay correlated.
    """
    if not callable(function):
        raise UncertaintyError(f"the first argument must be a function, not {type(function).__name__}")
    given: dict[Key, Any] = dict([*enumerate(args), *kwargs.items()])
    uncertain = {key: terms.entries(term_of(value)) for key, value in given.items() if _is_uncertain(value)}
    if not uncertain:
        return array(function(*args, **kwargs))
    plain = {key: _snapshot(value) for key, value in given.items() if key not in uncertain}
    all_scalars = not any(entries.shape for entries in uncertain.values())
    if isinstance(function, np.vectorize) and function.otypes is None and all_scalars:
        # Left alone, it takes the type of all results from the first: an integer there truncates the rest.
        function, vectorized = function.pyfunc, False
    box = BlackBox(function, plain, {key: entries.shape for key, entries in uncertain.items()}, vectorized)
    nodes = tuple(terms.as_node(entry) for entries in uncertain.values() for entry in entries.flat)
    box.try_out(_trial_points(nodes))
    terms.check_size(box.shape, terms.MOST_ENTRIES)
    cost = _VECTORIZED_COST if vectorized else _PYTHON_CALL_COST + _ARGUMENT_COST * len(nodes)
    return Uncertain(Node(box, nodes, shape=box.shape, cost=cost + math.prod(box.shape)))


def _is_uncertain(value: object) -> bool:
    if isinstance(value, np.ndarray) and value.dtype == object:
        return _is_uncertain(value.tolist())
    return any(map(_is_uncertain, value)) if isinstance(value, list | tuple) else isinstance(value, Uncertain)


def _snapshot(value: object) -> object:
    return value.copy() if isinstance(value, np.ndarray) else value


class _BlackBoxes:
    def __contains__(self, node: object) -> bool:
        return isinstance(getattr(node, "function", None), BlackBox)


def _trial_points(nodes: tuple[Node, ...]) -> Floats:
    """A few typical values of each node. Earlier black boxes lend those of their own trials."""
    leaves, operations = walk(nodes, stop=_BlackBoxes())
    values: dict[Node, Any] = {}
    for k, leaf in enumerate(leaves):
        if isinstance(leaf, Source):
            values[leaf] = values_at_scores(leaf, _TRIAL_SCORES + 0.01 * (k % 10))
        else:
            earlier = cast(BlackBox, leaf.function).trial_values
            values[leaf] = np.broadcast_to(earlier, leaf.shape + _TRIAL_SCORES.shape)
    run(operations, values, 1)
    return np.array([values[node] for node in nodes])
