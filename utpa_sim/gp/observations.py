"""The rows that a model is fitted to, with their error bars and their columns' names."""

import hashlib
from collections import defaultdict
from collections.abc import Mapping, Sequence
from typing import Any, Self

import numpy as np
from numpy.typing import ArrayLike
from propcache import cached_property

from utpa_sim.arithmetic import terms
from utpa_sim.arithmetic.uncertain import Uncertain, term_of
from utpa_sim.errors import TooLargeError, UncertaintyError
from utpa_sim.gp.kernels.base import as_rows
from utpa_sim.support import Floats, finite_array

MOST_VALUES = 50_000_000

MAX_DIMENSION = 20
_LARGEST_VALUE = 1e50
Names = tuple[str, ...]


def _by_name(input_sd: Any, names: Names | None) -> object:
    """Inputs that a dict or a DataFrame leaves out are known exactly."""
    labels = labels_of(input_sd) or ()
    if not isinstance(input_sd, Mapping) and not set(labels) & set(names or ()):
        return input_sd
    return in_order(dict.fromkeys(names or (), 0.0) | {label: input_sd[label] for label in labels}, names)


def _error_bars(name: str, values: object, shape: tuple[int, int]) -> Floats:
    sds, (rows, columns) = finite_array(name, 0.0 if values is None else values), shape
    if columns == 1 and sds.shape == (rows,):
        sds = sds[:, None]
    if sds.shape not in ((), (columns,), shape):
        each = f"one for each of the {rows} rows"
        if columns > 1:
            each = f"one for each of the {columns} inputs, or an array of shape {shape}"
        raise UncertaintyError(f"{name} must be a number or {each}; not shape {sds.shape}")
    if (sds < 0).any():
        raise UncertaintyError(f"{name} must not be negative, but it holds {sds.min():g}")
    return np.broadcast_to(sds, shape)


class Observations:
    """A read-only table of `values`, with a column for each of the `names` and the target last.

    There may be up to 20 inputs. `sds` holds an error bar for each value, 0 where it has none, and is None if
    no value has one. Equal content compares and hashes equal.
    """

    def __init__(self, names: Sequence[str], values: ArrayLike, sds: ArrayLike | None = None) -> None:
        table, bars = np.array(values, float), None if sds is None else np.array(sds, float)
        if table.size == 0:
            raise UncertaintyError("A Gaussian process needs at least one observation.")
        if table.ndim != 2 or table.shape[1] != len(names) or not 2 <= len(names) <= MAX_DIMENSION + 1:
            raise UncertaintyError(f"Choose from 1 to {MAX_DIMENSION} input columns and one output column.")
        if len(set(names)) < len(names):
            raise UncertaintyError("A column was chosen twice: the inputs and the output must all differ.")
        if not (np.abs(table) < _LARGEST_VALUE).all():
            raise UncertaintyError(f"Every value must be a number smaller than {_LARGEST_VALUE:g}.")
        if bars is not None:
            _check_bars(names, bars, table.shape)
        self._store(tuple(names[:-1]), names[-1], table, bars)

    @classmethod
    def of_arrays(cls, inputs: Any, targets: object, target_sd: object, input_sd: Any) -> Self:
        """From the `inputs`, `targets`, `target_sd` and `input_sd` of `GaussianProcess.fit`."""
        names = input_names(inputs)
        x = as_rows("inputs", in_order(inputs, names) if isinstance(inputs, Mapping) else inputs)
        y = finite_array("targets", targets)
        if y.size != len(x) or y.shape[1:] not in ((), (1,)) or not x.size:
            raise UncertaintyError(
                f"expected one target for each of {len(x)} input rows, got shape {y.shape}"
            )
        if x.size > MOST_VALUES:
            raise TooLargeError(f"the inputs can hold at most {MOST_VALUES:,} numbers, not {x.size:,}")
        bars = None
        if target_sd is not None or input_sd is not None:
            dy = _error_bars("target_sd", target_sd, (len(x), 1))
            dx = _error_bars("input_sd", _by_name(input_sd, names), (len(x), x.shape[1]))
            bars = np.hstack((dx, dy))
        data = cls.__new__(cls)
        data._store(names, (input_names(targets) or (None,))[0], np.column_stack((x, y.ravel())), bars)
        return data

    def _store(
        self, names: Names | None, target_name: str | None, table: Floats, bars: Floats | None
    ) -> None:
        self.input_names, self.target_name = names, target_name
        self.values, self.sds = table, bars if bars is not None and bars.any() else None
        for array in (table, bars):
            if array is not None:
                array.flags.writeable = False

    @cached_property
    def _key(self) -> tuple[object, ...]:
        content = self.values.tobytes() + (b"" if self.sds is None else self.sds.tobytes())
        return self.input_names, self.target_name, self.values.shape, hashlib.sha256(content).digest()

    def __eq__(self, other: object) -> bool:
        return isinstance(other, Observations) and self._key == other._key

    def __hash__(self) -> int:
        return hash(self._key)

    def __len__(self) -> int:
        return len(self.values)

    def __repr__(self) -> str:
        return f"Observations({len(self):,} rows of {', '.join(self.names)})"

    @property
    def names(self) -> Names:
        """The names of all columns. Those that have none are called x, or x1, x2 and so on, and y."""
        count, target = self.inputs.shape[1], self.target_name or "y"
        names = self.input_names or [f"x{k + 1}" if count > 1 else "x" for k in range(count)]
        return (*names, f"{target} (output)" if target in names else target)

    @property
    def inputs(self) -> Floats:
        """The input columns, as (n, d)."""
        return self.values[:, :-1]

    @property
    def targets(self) -> Floats:
        """The last column."""
        return self.values[:, -1]

    @property
    def input_sd(self) -> Floats | None:
        """The inputs' error bars, as (n, d), or None."""
        return self.sds[:, :-1] if self.sds is not None and self.sds[:, :-1].any() else None

    @property
    def target_sd(self) -> Floats | None:
        """The targets' error bars, or None."""
        return self.sds[:, -1] if self.sds is not None and self.sds[:, -1].any() else None

    @property
    def median_target_sd(self) -> float:
        """The targets' median error bar, or 0."""
        return 0.0 if self.sds is None else float(np.median(self.sds[:, -1]))

    def with_rows(self, rows: ArrayLike) -> "Observations":
        """The table after an edit that left these `rows`.

        Old rows keep their error bars, as does one that was moved. New rows get the median ones.
        """
        edited = Observations(self.names, rows)
        if self.sds is None:
            return edited
        unused = defaultdict(list)
        for row, bars in zip(self.values.tolist(), self.sds, strict=True):
            unused[tuple(row)].append(bars)
        found = [unused[row].pop(0) if unused[row] else None for row in map(tuple, edited.values.tolist())]
        removed = [bars for left in unused.values() for bars in left]
        median = np.median(removed or self.sds, axis=0)
        return Observations(self.names, rows, [median if bars is None else bars for bars in found])


def _check_bars(names: Sequence[str], bars: Floats, shape: tuple[int, ...]) -> None:
    if bars.shape != shape:
        raise UncertaintyError(f"The error bars need the table's shape, {shape}, not {bars.shape}.")
    for name, column in zip(names, bars.T, strict=True):
        if not (valid := (column >= 0) & (column < _LARGEST_VALUE)).all():
            raise UncertaintyError(
                f"The error bars of {name!r} must be sds, from 0 up; one is {column[~valid][0]:g}."
            )


def labels_of(values: Any) -> Names | None:
    """The keys of a dict, the columns of a DataFrame or the index of one of its rows, if they are text."""
    if isinstance(values, Uncertain | np.ndarray | list | tuple):
        return None
    labels = list(values if isinstance(values, Mapping) else getattr(values, "columns", ()))
    if not labels and hasattr(values, "keys"):
        labels = list(values.keys())
    return tuple(labels) if labels and all(isinstance(label, str) for label in labels) else None


def input_names(inputs: Any) -> Names | None:
    """The column names of training inputs. A Series is one column, whatever its index."""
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
    return _stacked([x[name] for name in names])


def _stacked(columns: list[Any]) -> Any:
    """Columns, plain or uncertain, broadcast together and stacked along a new last axis."""
    parts = tuple(term_of(column.to_numpy() if hasattr(column, "to_numpy") else column) for column in columns)
    shape = terms.broadcast_shape(parts)
    if all(map(terms.is_constant, parts)):
        return np.stack([np.broadcast_to(np.asarray(part), shape) for part in parts], axis=-1)
    return Uncertain(np.stack([np.broadcast_to(terms.entries(part), shape) for part in parts], axis=-1))
