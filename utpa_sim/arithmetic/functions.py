"""Functions that make new uncertain values from old ones."""

from collections.abc import Callable
from typing import Any

import numpy as np

from utpa_sim.arithmetic import terms
from utpa_sim.arithmetic.uncertain import Uncertain, term_of
from utpa_sim.engine.graph import Node, clone
from utpa_sim.errors import UncertaintyError
from utpa_sim.support import real_array


def array(values: Any) -> Uncertain:
    """An uncertain array from a nested list of uncertain values and numbers."""
    return Uncertain(term_of(values))


def independent_copy(value: Any) -> Uncertain:
    """A value with the same distribution that shares no source with the original."""
    term = term_of(value)
    if not terms.is_split(term):
        return Uncertain(clone([term])[0] if isinstance(term, Node) else term)
    copies = iter(clone([entry for entry in term.flat if isinstance(entry, Node)]))
    return Uncertain(terms.each(lambda entry: next(copies) if isinstance(entry, Node) else entry, (term,)))


def apply(function: Callable[..., Any], *args: Any, **kwargs: Any) -> Uncertain:
    """A vectorised black-box function of uncertain arguments.

    In place of each uncertain argument the function gets an array with one more axis, last, that runs over
    n points; it returns n numbers. Other arguments reach it unchanged. It must be deterministic.
    """
    if not callable(function):
        raise UncertaintyError(f"the first argument must be a function, not {type(function).__name__}")
    given: dict[Any, Any] = {**dict(enumerate(args)), **kwargs}
    scalars = {
        key: terms.entries(term_of(value))
        for key, value in given.items()
        if isinstance(value, Uncertain)
        or (isinstance(value, list | tuple) and any(isinstance(item, Uncertain) for item in value))
    }
    if not scalars:
        return array(function(*args, **kwargs))

    def call(*columns: Any) -> Any:
        grid = np.broadcast_shapes(*(column.shape for column in columns))
        rows = np.stack([np.broadcast_to(column, grid).ravel() for column in columns])
        filled, start = dict(given), 0
        for key, entries in scalars.items():
            filled[key] = rows[start : start + entries.size].reshape(*entries.shape, -1)
            start += entries.size
        positional = [filled.pop(k) for k in range(len(args))]
        result = real_array("the function's results", function(*positional, **filled))
        if result.shape != rows.shape[1:]:
            raise UncertaintyError(
                f"the function must return one number for each of {rows.shape[1]} points, but it returned "
                f"shape {result.shape}. If it takes one point at a time, wrap it in np.vectorize"
            )
        return result.reshape(grid)

    nodes = tuple(terms.as_node(entry) for entries in scalars.values() for entry in entries.flat)
    return Uncertain(Node(call, nodes, cost=50.0))
