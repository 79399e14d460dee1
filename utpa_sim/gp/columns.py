"""Remembers a DataFrame's column names, and matches later points to them."""

from collections.abc import Mapping
from typing import Any

import numpy as np

from utpa_sim.arithmetic import terms
from utpa_sim.arithmetic.uncertain import Uncertain, term_of
from utpa_sim.errors import UncertaintyError
from utpa_sim.gp.surrogate import Names


def labels_of(values: Any) -> Names | None:
    """The keys of a dict, the columns of a DataFrame or the index of one of its rows, if they are text."""
    if isinstance(values, Uncertain | np.ndarray | list | tuple):
        return None
    labels = list(values if isinstance(values, Mapping) else getattr(values, "columns", ()))
    if not labels and hasattr(values, "keys"):
        labels = list(values.keys())
    return tuple(labels) if labels and all(isinstance(label, str) for label in labels) else None


def input_names(inputs: Any) -> Names | None:
    """The names to remember of training inputs. A Series is one column, whatever its index."""
    if getattr(inputs, "ndim", None) == 1:
        name = getattr(inputs, "name", None)
        return (name,) if isinstance(name, str) else None
    names = labels_of(inputs)
    if names and len(set(names)) < len(names):
        raise UncertaintyError(f"the input columns must have different names, not {list(names)}")
    return names


def in_order(x: Any, names: Names | None) -> Any:
    """Labelled points with their inputs along the last axis, in the model's order. Others pass unchanged."""
    if isinstance(x, list) and x and all(isinstance(point, Mapping) for point in x):
        return [in_order(point, names) for point in x]
    labels = labels_of(x)
    if names is None and isinstance(x, Mapping):
        raise UncertaintyError("the model's inputs have no names: give a list, or fit it to a DataFrame")
    if names is None or labels is None:
        return x
    if len(names) == 1 and getattr(x, "ndim", None) == 1 and names[0] not in labels:
        return x  # a Series of values for the one input, with a text index
    if missing := [name for name in names if labels.count(name) != 1]:
        raise UncertaintyError(
            f"the model's inputs are {list(names)}, so give {missing[0]!r} once; found {list(labels)}"
        )
    if isinstance(x, Mapping) and (unknown := [label for label in labels if label not in names]):
        raise UncertaintyError(f"the model has no input {unknown[0]!r}: its inputs are {list(names)}")
    return side_by_side([x[name] for name in names])


def side_by_side(columns: list[Any]) -> Any:
    """Columns, plain or uncertain, broadcast together and stacked along a new last axis."""
    parts = tuple(term_of(column.to_numpy() if hasattr(column, "to_numpy") else column) for column in columns)
    shape = terms.broadcast_shape(parts)
    if all(map(terms.is_constant, parts)):
        return np.stack([np.broadcast_to(np.asarray(part), shape) for part in parts], axis=-1)
    return Uncertain(np.stack([np.broadcast_to(terms.entries(part), shape) for part in parts], axis=-1))
