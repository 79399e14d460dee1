"""Results as numbers for JSON, as text for people, and as CSV."""

import math
from collections.abc import Callable, Iterable, Mapping
from typing import Any

import numpy as np

import utpa_sim as ut
from utpa_sim.distributions.drawing import spans_decades, window
from utpa_sim.distributions.rounding import at_place_of
from utpa_sim.tables.text import csv_text

_CSV_BINS = 400
TITLES = {
    "quadrature": "Truth",
    "utpa": "UTPA",
    "monte_carlo": "Monte Carlo",
    "sobol": "Sobol",
    "moment_matching": "Moment matching",
    "first_order": "First order",
    "naive": "Uncertainty ignored",
}


def summary(distribution: ut.Distribution, level: float = 0.95) -> dict[str, Any]:
    """What `utpa-sim --json` prints. `error` is the engine's estimate of its own W1 error."""
    return {
        "mean": float(distribution.mean()),
        "sd": float(distribution.std()),
        "median": float(distribution.median()),
        "level": level,
        "interval": [float(end) for end in distribution.interval(level)],
        "shortest_interval": [float(end) for end in distribution.shortest_interval(level)],
        "error": distribution.error,
        "undefined": float(distribution.undefined),
        "method": distribution.method,
    }


def cautions(distribution: ut.Distribution) -> list[str]:
    """What a reader must know before trusting the summary."""
    notes = []
    if distribution.undefined > 1e-4:
        notes.append(
            f"The result is undefined with probability {distribution.undefined:.2g} (as for the root or "
            "logarithm of a negative number). The figures describe the rest."
        )
    if not math.isfinite(distribution.std()):
        missing = "No standard deviation"
        if math.isnan(distribution.mean()):
            missing = "Neither a mean nor a standard deviation"
        notes.append(
            f"{missing} exists: the tails are too heavy, as when a divisor can be near zero or readings are "
            "few. Use the median and the intervals."
        )
    return notes


def spread(distribution: ut.Distribution) -> float:
    """The `scale` to print a result's figures at: its sd, unless far tails inflate that."""
    low, high = distribution.interval(0.95)
    return min(distribution.std(), high - low or math.inf)


def number(value: float, scale: float, digits: int = 4) -> str:
    """`value` down to the place of `scale`'s last significant digit, so that 10⁹ ± 1 keeps its detail."""
    if not (math.isfinite(value) and 0 < scale < math.inf):
        return at_place_of(value, scale)
    places = digits - 1 - math.floor(math.log10(scale))
    if -4 <= places <= 9 and abs(value) < 1e15:
        return f"{round(value, places) + 0.0:.{max(places, 0)}f}"
    significant = places + math.floor(math.log10(abs(value))) + 1 if value else 0
    return f"{value:.{min(significant, 16) - 1}e}" if significant > 0 else "0"


def interval_text(ends: Iterable[float], scale: float) -> str:
    return f"[{', '.join(number(end, scale) for end in ends)}]"


def figures(distribution: ut.Distribution, level: float, missing: str = "does not exist") -> dict[str, str]:
    """The `summary`'s moments, median and intervals as text, with only the digits that hold."""
    scale, is_relative = spread(distribution), spans_decades(distribution)

    def text(figure: Callable[[ut.Distribution], float], own_scale: bool) -> str:
        value = figure(distribution)
        if not math.isfinite(value):
            return missing
        wanted, error = abs(value) if own_scale else scale, distribution.error_of(figure)
        if wanted and not error < max(abs(value), wanted) / 3:
            return f"about {value:.1g} (not converged)"
        return number(value, wanted and max(wanted, 3000 * error))  # the last of four digits is at the error

    def ends(interval: Callable[[ut.Distribution, float], tuple[float, float]], own_scale: bool) -> str:
        low, high = (lambda d: interval(d, level)[0]), (lambda d: interval(d, level)[1])
        return f"[{text(low, own_scale)}, {text(high, is_relative)}]"

    return {
        "mean": text(ut.Distribution.mean, is_relative),
        "sd": text(ut.Distribution.std, True),
        "median": text(ut.Distribution.median, is_relative),
        "interval": ends(ut.Distribution.interval, is_relative),
        "shortest_interval": ends(ut.Distribution.shortest_interval, False),  # which may start at almost 0
    }


def duration(seconds: float) -> str:
    value, unit = (seconds, "s") if seconds >= 1 else (1000 * seconds, "ms")
    return f"{number(value, value, 2)} {unit}"


def curves_csv(distributions: Mapping[str, ut.Distribution]) -> str:
    """Each method's density in fine bins, and its CDF at their upper edges."""
    edges = np.linspace(*window(next(iter(distributions.values())), 1e-5), _CSV_BINS + 1)
    columns: dict[str, Any] = {"from": edges[:-1], "to": edges[1:]}
    for method, distribution in distributions.items():
        columns[f"{method}_density"] = distribution.histogram(edges)[0]
        columns[f"{method}_cdf"] = distribution.cdf(edges[1:], warn=False)
    return csv_text(columns)
