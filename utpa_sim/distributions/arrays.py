"""The result of evaluating an array."""

import math
from collections.abc import Callable, Iterator, Sequence
from typing import TYPE_CHECKING, Any

import numpy as np
from scipy import special

from utpa_sim.distributions import drawing
from utpa_sim.distributions.distribution import Distribution
from utpa_sim.distributions.piecewise import Law
from utpa_sim.distributions.rounding import at_place_of, formatted
from utpa_sim.errors import UncertaintyError
from utpa_sim.support import Floats, finite_array, finite_number

if TYPE_CHECKING:
    import pandas as pd
    from matplotlib.axes import Axes

# The normal scores at which a summary holds quantiles. The ends of the usual interval are among them.
_INTERVAL_END = special.ndtri(0.975)
SCORES = _INTERVAL_END / 16 * np.arange(-28, 29)
# A summary is a row of these three figures, and then the quantiles.
MEAN, SD, UNDEFINED_SHARE, QUANTILES = 0, 1, 2, slice(3, None)
SUMMARY_SIZE = 3 + len(SCORES)
NEVER_DEFINED = np.where(np.arange(SUMMARY_SIZE) == UNDEFINED_SHARE, 1.0, np.nan)
MISSING = Distribution(Law(np.full(2, np.nan), np.ones(1), (math.nan, math.nan), 1.0), "missing")

_CUBIC = np.linalg.inv(np.vander([-1, 0, 1, 2]))  # from four tabulated quantiles to coefficients
_MOST_FANS = 10


class Distributions(Sequence[Any]):
    """Made by `evaluate` for an array. `d[i]` is one entry's Distribution, computed when first read.

    The methods give arrays of this `shape`, with NaN for an entry that is missing or never defined. `axes`
    holds the labels of the pandas objects that went into the array, if any did.
    """

    def __init__(
        self, entry: Callable[[int], Distribution], summaries: Floats, places: Any, axes: Sequence[Any] = ()
    ) -> None:
        """`places` index the `summaries`. Where a summary is all NaN, `entry(place)` answers instead."""
        self._entry, self._summaries, self._places = entry, summaries, places
        self.shape: tuple[int, ...] = places.shape
        self.axes = axes

    def __len__(self) -> int:
        return self.shape[0]

    def __iter__(self) -> Iterator[Any]:
        return (self[k] for k in range(len(self)))

    def __getitem__(self, index: Any) -> Any:
        places = self._places[index]
        if not places.ndim:
            return self._entry(int(places))
        return Distributions(self._entry, self._summaries, places, selected_axes(self.axes, index))

    def __reduce__(self) -> tuple[Any, ...]:
        return gathered, ([*map(self._entry, self._places.ravel().tolist())], self.shape, self.axes)

    def _completed(self, found: Floats, figure: Callable[[Distribution], Any]) -> Floats:
        """Each entry's own distribution gives the figure where its summary does not."""
        is_open = np.isnan(found) & (self._summaries[self._places, UNDEFINED_SHARE] != 1)
        found[is_open] = [figure(self._entry(place)) for place in self._places[is_open].tolist()]
        return found

    @property
    def undefined(self) -> Floats:
        """The probability that each entry is NaN or infinite. The other figures describe the rest."""
        return self._completed(self._summaries[self._places, UNDEFINED_SHARE], lambda d: d.undefined)

    def mean(self) -> Floats:
        """The means, with NaN where the tails are too heavy for one."""
        return self._completed(self._summaries[self._places, MEAN], Distribution.mean)

    def std(self) -> Floats:
        """The standard deviations, which are infinite where the tails are too heavy."""
        return self._completed(self._summaries[self._places, SD], Distribution.std)

    def var(self) -> Floats:
        """The square of `std`."""
        return self.std() ** 2

    def ppf(self, q: Any) -> Floats:
        """The quantiles at the probability `q`. The axes of several probabilities come first."""
        levels = finite_array("q", q)
        if not ((levels >= 0) & (levels <= 1)).all():
            raise UncertaintyError(f"q must be a probability from 0 to 1, not {q!r:.60}")
        return np.reshape([*map(self._quantile, levels.flat)], levels.shape + self.shape)

    def _quantile(self, level: float) -> Floats:
        found = np.full(self.shape, np.nan)
        position = float(np.interp(special.ndtri(level), SCORES, range(len(SCORES))))
        if 1 <= (k := int(position)) < len(SCORES) - 2:
            near = self._summaries[:, QUANTILES][:, k - 1 : k + 3]
            between = np.clip(near @ np.polyval(_CUBIC, position - k), near[:, 1], near[:, 2])
            # Uneven steps may have a gap or a kink among them.
            steps = np.diff(near)
            is_uneven = steps.max(axis=1) > 1.7 * steps.min(axis=1) + 0.02 * spread_of(self._summaries)
            found = np.where(is_uneven, np.nan, between)[self._places]
        return self._completed(found, lambda d: d.ppf(level, warn=min(level, 1 - level) < 2e-4))

    def median(self) -> Floats:
        """The quantiles at one half."""
        return self._quantile(0.5)

    def interval(self, confidence: float = 0.95) -> tuple[Floats, Floats]:
        """The lower and the upper ends of the equal-tailed intervals of probability `confidence`."""
        if not 0 <= finite_number("confidence", confidence) <= 1:
            raise UncertaintyError(f"confidence must be a probability from 0 to 1, not {confidence!r}")
        return self._quantile((1 - confidence) / 2), self._quantile((1 + confidence) / 2)

    def to_frame(self, confidence: float = 0.95) -> "pd.DataFrame":
        """A pandas table with a row for each entry, under the input's index.

        Its columns are `mean`, `sd`, `median`, and the `low` and `high` ends of the interval at `confidence`.
        """
        import pandas as pd  # slow to import

        axes = self.axes or [pd.RangeIndex(length) for length in self.shape]
        low, high = self.interval(confidence)
        figures = {"mean": self.mean(), "sd": self.std(), "median": self.median(), "low": low, "high": high}
        index = (
            axes[0] if len(axes) == 1 else pd.MultiIndex.from_product([*map(pd.Index.to_flat_index, axes)])
        )
        return pd.DataFrame({name: values.ravel() for name, values in figures.items()}, index)

    def plot(
        self, x: Any = None, ax: "Axes | None" = None, *, name: str = "", log: bool | None = None
    ) -> "Axes":
        """Draws the medians along the last axis in a fan of the 50, 80 and 95 % intervals, one for each row.

        `x` gives the places, by default the labels; where those are words or not in order, each entry gets a
        bar. It draws on new Matplotlib axes or on `ax`, and returns them. `name` labels the values' axis,
        which is logarithmic if they span decades, or as `log` says.
        """
        labels = self.axes or [range(length) for length in self.shape]
        places = np.asarray(labels[-1] if x is None else x)
        has_few_rows = len(self.shape) == 1 or (len(self.shape) == 2 and len(self) <= _MOST_FANS)
        if not has_few_rows or places.shape != self.shape[-1:]:
            raise UncertaintyError(f"plot at most {_MOST_FANS} rows, with an x for each of their entries")
        is_numeric = places.dtype.kind in "iufmM"
        is_series = is_numeric and len(places) > 1 and bool((places[1:] > places[:-1]).all())
        if not is_numeric:
            places = np.array([str(each).replace("$", r"\$") for each in places])
        axes, rows = drawing.axes_or_new(ax), [self] if len(self.shape) == 1 else self
        for label, row in zip(labels[0], rows, strict=False):
            title = None if row is self else str(label)
            [line] = axes.plot(places, row.median(), "-" if is_series else "o", label=title)
            if is_series:
                drawing.draw_fan(axes, places, row.ppf, color=line.get_color())
            else:
                axes.vlines(places, *row.interval(), color=line.get_color())
        if log is None:
            log = drawing.needs_log_axis(self.median()) and bool(np.nanmin(self.ppf(0.025)) > 0)
        if log:
            axes.set_yscale("log")
        axes.set_xlabel(getattr(labels[-1] if x is None else x, "name", None) or "", parse_math=False)
        axes.set_ylabel(name, parse_math=False)
        if len(self.shape) == 2:
            axes.legend(frameon=False)
        return axes

    def __format__(self, spec: str) -> str:
        return f"[{', '.join(self._formatted(spec))}]" if spec else str(self)

    def _formatted(self, spec: str) -> list[str]:
        return [formatted(*pair, spec) for pair in zip(self.mean().flat, self.std().flat, strict=True)]

    def _repr_html_(self, unit: str = "") -> str:
        """A table of the first and the last entries, so that no other has to be computed."""
        count = self._places.size
        shown = [*range(count)] if count <= 10 else [*range(5), *range(count - 5, count)]
        part, rows = Distributions(self._entry, self._summaries, self._places.ravel()[shown]), []
        for k, stated, low, high in zip(shown, part._formatted(".2u"), *part.interval(), strict=True):
            index = np.unravel_index(k, self.shape)
            label = ", ".join(str(self.axes[n][i] if self.axes else i) for n, i in enumerate(index))
            ends = ", ".join(at_place_of(end, (high - low) / 4) for end in (low, high))
            rows.append([label, "missing", ""] if math.isnan(low) else [label, stated, f"[{ends}]"])
        rows[5:5] = [["…"] * 3] if count > 10 else []
        return drawing.html_table([unit, "mean ± sd", "95 % interval"], rows)

    def __repr__(self) -> str:
        mean, sd = (np.array2string(each, precision=5, threshold=8) for each in (self.mean(), self.std()))
        return f"Distributions(shape={self.shape}, mean={mean}, sd={sd})"


def gathered(each: Sequence[Distribution], shape: tuple[int, ...], axes: Sequence[Any]) -> Any:
    """Finished distributions, in flattened order, as `Distributions`. With no shape, it is the one."""
    if not shape:
        return each[0]
    summaries = np.broadcast_to(np.nan, (len(each), SUMMARY_SIZE))
    return Distributions(each.__getitem__, summaries, np.arange(len(each)).reshape(shape), axes)


def spread_of(summaries: Floats) -> Floats:
    """The sds, or less where a rare large value widens them far beyond the bulk."""
    low, high = summaries[:, QUANTILES][:, np.abs(SCORES) == _INTERVAL_END].T
    return np.fmin(summaries[:, SD], (high - low) / 2)


def selected_axes(axes: Sequence[Any], index: Any) -> Sequence[Any]:
    """The labels that are left after an index along the first axis. Any other index drops them."""
    if not axes or isinstance(index, int | np.integer):
        return axes[1:]
    is_along_first = isinstance(index, slice) or (not isinstance(index, tuple) and np.ndim(index) == 1)
    return [axes[0][index], *axes[1:]] if is_along_first else ()
