"""The rows that a model is fitted to, with their error bars and their columns' names."""

import hashlib
from collections import defaultdict
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field, replace
from typing import Any

import numpy as np
from numpy.typing import ArrayLike, NDArray

from utpa_sim.arithmetic import terms
from utpa_sim.arithmetic.uncertain import Uncertain, term_of
from utpa_sim.errors import TooLargeError, UncertaintyError
from utpa_sim.gp.kernels.base import as_rows
from utpa_sim.support import Floats, finite_array
from utpa_sim.tables import Table

MOST_VALUES = 50_000_000

MAX_DIMENSION = 20
MOST_DRAWN = 3_000
_LARGEST_VALUE = 1e50
_LEAST_SPAN = 1e-50
Names = tuple[str, ...]


@dataclass(frozen=True, eq=False)
class TrainingData:
    """Read-only copies. The sds have the shapes of `targets` and `inputs`, or are None where all are 0."""

    inputs: Floats
    targets: Floats
    target_sd: Floats | None
    input_sd: Floats | None
    names: Names | None
    target_name: str | None

    @classmethod
    def of(cls, inputs: Any, targets: object, target_sd: object, input_sd: Any) -> "TrainingData":
        names = input_names(inputs)
        x = as_rows("inputs", in_order(inputs, names) if isinstance(inputs, Mapping) else inputs)
        y = finite_array("targets", targets)
        if y.size != len(x) or y.shape[1:] not in ((), (1,)) or not x.size:
            raise UncertaintyError(
                f"expected one target for each of {len(x)} input rows, got shape {y.shape}"
            )
        if x.size > MOST_VALUES:
            raise TooLargeError(f"the inputs can hold at most {MOST_VALUES:,} numbers, not {x.size:,}")
        dy = _error_bars("target_sd", target_sd, (len(x), 1))
        dx = _error_bars("input_sd", _by_name(input_sd, names), (len(x), x.shape[1]))
        target_name = (input_names(targets) or (None,))[0]
        return cls(x.copy(), y.ravel().copy(), None if dy is None else dy.ravel(), dx, names, target_name)

    def __post_init__(self) -> None:
        for array in (self.inputs, self.targets, self.target_sd, self.input_sd):
            if array is not None:
                array.flags.writeable = False

    def named(self, names: Sequence[str] | None, target_name: str | None) -> "TrainingData":
        texts = [*(names or ()), "" if target_name is None else target_name]
        count = self.inputs.shape[1]
        if not all(isinstance(text, str) for text in texts) or (
            names and {len(names), len(set(names))} != {count}
        ):
            raise UncertaintyError(f"expected a different name for each of the {count} inputs, as text")
        return replace(self, names=tuple(names) if names else None, target_name=target_name)


def _by_name(input_sd: Any, names: Names | None) -> object:
    """Inputs that a dict or a DataFrame leaves out are known exactly."""
    labels = labels_of(input_sd) or ()
    if not isinstance(input_sd, Mapping) and not set(labels) & set(names or ()):
        return input_sd
    return in_order(dict.fromkeys(names or (), 0.0) | {label: input_sd[label] for label in labels}, names)


def _error_bars(name: str, values: object, shape: tuple[int, int]) -> Floats | None:
    if values is None:
        return None
    sds, (rows, columns) = finite_array(name, values), shape
    if columns == 1 and sds.shape == (rows,):
        sds = sds[:, None]
    if sds.shape not in ((), (columns,), shape):
        each = f"one for each of the {rows} rows"
        if columns > 1:
            each = f"one for each of the {columns} inputs, or an array of shape {shape}"
        raise UncertaintyError(f"{name} must be a number or {each}; not shape {sds.shape}")
    if (sds < 0).any():
        raise UncertaintyError(f"{name} must not be negative, but it holds {sds.min():g}")
    return np.broadcast_to(sds, shape).copy() if sds.any() else None


@dataclass(frozen=True, init=False)
class Observations:
    """A table whose last column is the target. Equal content compares and hashes equal.

    `sds` holds an error bar for each value, 0 where it has none; it is None if no value has one.
    """

    names: tuple[str, ...]
    values: Floats = field(compare=False, repr=False)
    sds: Floats | None = field(compare=False, repr=False)
    _digest: bytes = field(repr=False)

    def __init__(self, names: Sequence[str], values: ArrayLike, sds: ArrayLike | None = None) -> None:
        table = np.array(values, float)
        if table.size == 0:
            raise UncertaintyError("A Gaussian process needs at least one observation.")
        if table.ndim != 2 or table.shape[1] != len(names) or not 2 <= len(names) <= MAX_DIMENSION + 1:
            raise UncertaintyError(f"Choose from 1 to {MAX_DIMENSION} input columns and one output column.")
        if len(set(names)) < len(names):
            raise UncertaintyError("A column was chosen twice: the inputs and the output must all differ.")
        if not (np.abs(table) < _LARGEST_VALUE).all():
            raise UncertaintyError(f"Every value must be a number smaller than {_LARGEST_VALUE:g}.")
        bars = _checked_bars(names, sds, table.shape)
        table.flags.writeable = False
        content = table.tobytes() + (b"" if bars is None else bars.tobytes())
        object.__setattr__(self, "names", tuple(names))
        object.__setattr__(self, "values", table)
        object.__setattr__(self, "sds", bars)
        object.__setattr__(self, "_digest", hashlib.sha256(content).digest())

    @classmethod
    def of_table(
        cls, table: Table, names: Sequence[str], bars: Mapping[str, str | float]
    ) -> tuple["Observations", list[str]]:
        """The named columns, and the notices about them. `bars` gives some a column of sds, or one sd."""
        columns = [bar for bar in bars.values() if isinstance(bar, str)]
        found, values, notices = table.select(*names, *columns)
        if both := set(found[: len(names)]) & set(found[len(names) :]):
            raise UncertaintyError(f"The column {both.pop()!r} cannot hold both values and error bars.")
        sds = np.zeros((len(values), len(names)))
        for name, bar in bars.items():
            sds[:, names.index(name)] = (
                values[:, len(names) + columns.index(bar)] if isinstance(bar, str) else bar
            )
        return cls(found[: len(names)], values[:, : len(names)], sds), list(notices)

    @classmethod
    def of_training_data(cls, data: TrainingData) -> "Observations":
        """Columns that have no names are called x, or x1, x2 and so on, and y."""
        rows, count = data.inputs.shape
        names = data.names or [f"x{k + 1}" if count > 1 else "x" for k in range(count)]
        target = data.target_name or "y"
        input_sd = np.zeros((rows, count)) if data.input_sd is None else data.input_sd
        target_sd = np.zeros(rows) if data.target_sd is None else data.target_sd
        return cls(
            [*names, f"{target} (output)" if target in names else target],
            np.column_stack([data.inputs, data.targets]),
            np.column_stack([input_sd, target_sd]),
        )

    def training_data(self) -> TrainingData:
        input_sd, target_sd = (None, None) if self.sds is None else (self.sds[:, :-1], self.sds[:, -1])
        data = TrainingData.of(self.inputs, self.targets, target_sd, input_sd)
        return data.named(self.names[:-1], self.names[-1])

    def __len__(self) -> int:
        return len(self.values)

    @property
    def inputs(self) -> Floats:
        return self.values[:, :-1]

    @property
    def targets(self) -> Floats:
        return self.values[:, -1]

    @property
    def usual_bar(self) -> float:
        """The median sd of the targets."""
        return 0.0 if self.sds is None else float(np.median(self.sds[:, -1]))

    def rows_to_draw(self, notable: Sequence[int] = ()) -> NDArray[np.intp]:
        """Every row, or of a long table 3,000 at random and the first of the `notable` ones."""
        if len(self) <= MOST_DRAWN:
            return np.arange(len(self))
        drawn = np.random.default_rng(0).choice(len(self), MOST_DRAWN, replace=False)
        return np.union1d(drawn, np.array(notable[:100], np.intp))

    def with_rows(self, rows: ArrayLike) -> "Observations":
        """The table after an edit. Old rows keep their error bars, as does one that was moved.

        New rows get the median ones.
        """
        edited = Observations(self.names, rows)
        if self.sds is None:
            return edited
        unused = defaultdict(list)
        for row, bars in zip(self.values.tolist(), self.sds, strict=True):
            unused[tuple(row)].append(bars)
        kept = [unused[row].pop(0) if unused[row] else None for row in map(tuple, edited.values.tolist())]
        gone = [bars for left in unused.values() for bars in left]
        usual = np.median(gone or self.sds, axis=0)
        return Observations(self.names, rows, [usual if bars is None else bars for bars in kept])

    def require_workable_units(self) -> None:
        """A kernel's settings are squares and reciprocals of the columns' spans, and must stay finite."""
        for name, span in zip(self.names, np.ptp(self.values, axis=0), strict=True):
            if 0 < span < _LEAST_SPAN:
                raise UncertaintyError(f"{name!r} spans only {span:.2g}: give it in other units.")


def _checked_bars(names: Sequence[str], sds: ArrayLike | None, shape: tuple[int, ...]) -> Floats | None:
    if sds is None:
        return None
    bars = np.array(sds, float)
    if bars.shape != shape:
        raise UncertaintyError(f"The error bars need the table's shape, {shape}, not {bars.shape}.")
    for name, column in zip(names, bars.T, strict=True):
        if not (valid := (column >= 0) & (column < _LARGEST_VALUE)).all():
            raise UncertaintyError(
                f"The error bars of {name!r} must be sds, from 0 up; one is {column[~valid][0]:g}."
            )
    bars.flags.writeable = False
    return bars if bars.any() else None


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
