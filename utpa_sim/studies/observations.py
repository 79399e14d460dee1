"""A table of observations as one hashable value."""

import hashlib
from collections import defaultdict
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field

import numpy as np
from numpy.typing import ArrayLike, NDArray

from utpa_sim.errors import UncertaintyError
from utpa_sim.gp.training import TrainingData
from utpa_sim.support import Floats
from utpa_sim.tables import Table

MAX_DIMENSION = 20
MOST_DRAWN = 3_000
_LARGEST_VALUE = 1e50
_LEAST_SPAN = 1e-50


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
