"""Forecast a series many steps ahead from its own past, and score the forecast on values held out."""

from collections.abc import Callable
from dataclasses import dataclass, replace
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import ArrayLike, NDArray

import utpa_sim as ut
from utpa_sim import gp
from utpa_sim.formula.script import script
from utpa_sim.gp.observations import Observations
from utpa_sim.studies.compare import timed
from utpa_sim.studies.study import Study
from utpa_sim.tables.dates import moments_of

_TRAINING_SHARE = 0.7
MOST_EXACT_ROWS, _INDUCING = 250, 128
_MIN_LENGTH = 30
_TRENDING = 0.6  # The correlation of a series with time from which it counts as rising or falling.


def mackey_glass(length: int = 360, every: int = 4, noise_sd: float = 0.01) -> NDArray[np.float64]:
    """Noisy readings of the chaotic dx/dt = 0.2 x(t − 17) / (1 + x(t − 17)¹⁰) − 0.1 x(t)."""
    per_unit, settling = 10, 300
    delay = 17 * per_unit
    x = [1.2] * (delay + 1)
    for _ in range((settling + length * every) * per_unit):
        past = (x[-delay - 1] + x[-delay]) / 2
        x.append(x[-1] + (0.2 * past / (1 + past**10) - 0.1 * x[-1]) / (per_unit + 0.05))  # Trapezoidal rule.
    readings = np.array(x[:: every * per_unit][-length:])
    return readings + noise_sd * np.random.default_rng(0).standard_normal(length)


class Fan(NamedTuple):
    """A forecast's distributions, step by step, and the values that really came."""

    distributions: list[ut.Distribution]
    truth: NDArray[np.float64]
    seconds: float

    def quantiles(self, probabilities: ArrayLike) -> NDArray[np.float64]:
        """One row for each probability."""
        return np.array([each.ppf(probabilities) for each in self.distributions]).T

    def hits(self, level: float = 0.95) -> int:
        """How many of the true values fell inside the central interval."""
        low, high = self.quantiles([(1 - level) / 2, (1 + level) / 2])[:, : len(self.truth)]
        return int(np.sum((low <= self.truth) & (self.truth <= high)))

    def coverage(self, level: float = 0.95) -> float:
        """The share of the true values that did."""
        return self.hits(level) / len(self.truth) if len(self.truth) else np.nan

    def score(self) -> float:
        """The mean CRPS, in the series' units: lower is better, and over- and underconfidence both cost."""
        levels = (np.arange(200)[:, None] + 0.5) / 200
        miss = self.truth - self.quantiles(levels[:, 0])[:, : len(self.truth)]
        return float(2 * np.mean(miss * (levels - (miss < 0))))


def _next_dates(known: NDArray[np.datetime64], steps: int) -> NDArray[np.datetime64]:
    """Continue dates by whole months, by working days, or else at their usual spacing."""
    import pandas as pd

    dates = pd.DatetimeIndex(known)
    step: Any = pd.Timedelta(np.median(np.diff(known)))
    if (months := round(step / pd.Timedelta(days=30.44))) and dates.is_month_end.all():
        step = pd.offsets.MonthEnd(months)
    elif months and np.ptp(dates.day) <= 3:
        step = pd.DateOffset(months=months)
    elif step == pd.Timedelta(days=1) and (dates.day_of_week < 5).all():
        step = pd.offsets.BusinessDay()
    return np.array([dates[-1] + count * step for count in range(1, steps + 1)], known.dtype)


def _has_trend(values: NDArray[np.float64]) -> bool:
    return bool(np.ptp(values) and abs(np.corrcoef(np.arange(len(values)), values)[0, 1]) > _TRENDING)


@dataclass(frozen=True)
class Backtest:
    """A GP from the last `lags` values to the next, which has seen only the values before `held_out`.

    Its kernel is squared exponential. That alone returns to the mean beyond the values that it has seen, so a
    series that rises or falls gets a linear term too. With `has_dates`, the series' times are decimal years.
    """

    series: Observations  # Time, then value, in order of time.
    study: Study
    held_out: int
    has_dates: bool = False

    @classmethod
    def fit(
        cls,
        series: Observations,
        lags: int,
        progress: Callable[[float], object] | None = None,
        *,
        hold_out: bool = True,
        has_dates: bool = False,
    ) -> "Backtest":
        """Fit to the end of the series' first 70 %, or without `hold_out` to all of it."""
        if len(series) < max(_MIN_LENGTH, 4 * lags):
            needed = max(_MIN_LENGTH, 4 * lags)
            raise ut.UncertaintyError(f"This forecast needs {needed} values; the series has {len(series)}.")
        series = Observations(series.names, series.values[np.argsort(series.inputs[:, 0], kind="stable")])
        if (np.diff(series.inputs[:, 0]) == 0).any():
            raise ut.UncertaintyError("A time occurs twice: a series has one value for each time.")
        held_out = int(_TRAINING_SHARE * len(series)) if hold_out else len(series)
        rows = np.column_stack(gp.lagged(series.targets[:held_out], lags))
        rows = rows[-MOST_EXACT_ROWS:] if hold_out else rows
        data = Observations([*(f"lag {lag}" for lag in range(lags, 0, -1)), "next"], rows)
        kernel = "se + linear" if _has_trend(data.targets) else "se"
        inducing = _INDUCING if len(rows) > MOST_EXACT_ROWS else None
        study = replace(Study.suited_to(data, kernel), inducing=inducing)
        return cls(series, study.optimized(progress), held_out, has_dates)

    @property
    def follows_trend(self) -> bool:
        return isinstance(self.study.kernel, gp.Sum)

    def starts_outside_data(self, start: int) -> bool:
        """Whether the last value before row `start` lies beyond all that the model was fitted to."""
        seen = self.study.data.values
        return not seen.min() <= self._history(start)[-1] <= seen.max()

    def uneven_steps(self) -> int:
        """How many time steps are more than 15 % off the usual one. The model takes them all as equal."""
        gaps = np.diff(self.series.inputs[:, 0])
        return int(np.sum(np.abs(gaps / np.median(gaps) - 1) > 0.15))

    def times(self, start: int, count: int) -> NDArray[Any]:
        """The times of `count` rows from `start`, as numbers or dates, continued past the series' end."""
        known, stop = self.series.inputs[:, 0], start + count
        steps = max(stop - len(known), 0)
        if not self.has_dates:
            return np.r_[known, known[-1] + np.median(np.diff(known)) * np.arange(1, steps + 1)][start:stop]
        dates = moments_of(known)
        times = np.concatenate([dates, _next_dates(dates, steps)])
        days = times.astype("datetime64[D]")
        is_whole_days = (times - days == np.timedelta64(12, "h")).all()  # A day stands for its noon.
        return (days if is_whole_days else times)[start:stop]

    def _history(self, start: int) -> NDArray[np.float64]:
        if not self.held_out <= start <= len(self.series):
            raise ut.UncertaintyError(
                f"A forecast starts at a row from {self.held_out} to {len(self.series)}."
            )
        return self.series.targets[start - len(self.study.inputs) : start]

    def forecast(self, start: int, steps: int, method: str = "utpa", **options: Any) -> Fan:
        """`start` is the first row to be predicted; `method` and `options` are those of `gp.forecast`."""
        model, history = self.study.model, self._history(start)
        distributions, seconds = timed(lambda: gp.forecast(model, history, steps, method, **options))
        return Fan(distributions, self.series.targets[start : start + steps], seconds)

    def script(self, start: int, steps: int, r: int | None = None) -> str:
        """A Python program that makes the same forecast, and prints its last step."""
        lines = [*self.study.model_lines(), "", f"history = {self._history(start).tolist()}"]
        lines.append(f'steps = gp.forecast(model, history, {steps}, "utpa", r={r})')
        return script(lines, "steps[-1]", 0.95)
