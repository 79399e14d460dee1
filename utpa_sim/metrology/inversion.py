"""Reading a fitted curve backwards, from a reading to the x that gave it."""

from collections.abc import Callable

import numpy as np

from utpa_sim.engine.graph import built_in
from utpa_sim.errors import UncertaintyError
from utpa_sim.support import Floats

Curve = Callable[[Floats], Floats]

_OUTWARDS = np.geomspace(1e-3, 1e6, 400)  # in ranges of the data
_OFFSETS = 0.1 * np.sinh(0.01 * np.arange(1500))  # in standard uncertainties, closest together at the centre


def _or_nan(curve: Curve, x: Floats) -> Floats:
    """Beyond the data a model may raise an error, as `math` does, where NumPy gives NaN."""
    try:
        return curve(x)
    except (ValueError, ArithmeticError):
        half, found = len(x) // 2, np.full(len(x), np.nan)
        if half:
            found[:half] = _or_nan(curve, x[:half])
            if np.isfinite(found[half - 1]):  # Nothing past the first gap is used.
                found[half:] = _or_nan(curve, x[half:])
        return found


def _steady(values: Floats) -> int:
    """How many of the first values are finite and keep going one way."""
    steps = np.diff(values)
    return 1 + int(np.argmin(np.append(steps * np.sign(steps[0]) > 0, False) & np.isfinite([*steps, 0])))


def crossing(curve: Curve, level: float, low: float, high: float, may_extend: bool) -> float:
    """The one x from `low` to `high` with this level, or else the nearest before the curve turns outside."""
    from scipy import optimize

    def crossings(grid: Floats) -> list[float]:
        signs = np.sign(curve(grid) - level)
        found = [
            optimize.brentq(
                lambda x: curve(np.array([x]))[0] - level, *grid[k : k + 2], xtol=1e-300, disp=False
            )
            for k in np.flatnonzero(signs[:-1] * signs[1:] < 0)
        ]
        return sorted([*found, *grid[signs == 0].tolist()])

    if np.ptp(curve(grid := np.linspace(low, high, 1025))) <= 1e-12 * abs(level):
        raise UncertaintyError("the curve is flat, so a reading says nothing of x")
    found = crossings(grid)
    if len(found) > 1:
        places = ", ".join(f"{x:.4g}" for x in found[:4])
        raise UncertaintyError(
            f"the curve passes {level:g} more than once, at {places}: say within which range to read it"
        )
    for end, way in ((low, -1), (high, 1)) if may_extend and not found else ():
        # A model such as a logarithm changes most on its way to zero.
        distances = np.append((high - low) * _OUTWARDS, -way * end * (1 - np.geomspace(0.5, 1e-12, 40)))
        grid = end + way * np.unique([0, *distances[distances > 0]])
        found += crossings(grid[: _steady(_or_nan(curve, grid))])
    if not found:
        ends = " to ".join(f"{y:.4g}" for y in curve(np.array([low, high])))
        raise UncertaintyError(f"the curve does not reach {level:g}: it goes from {ends} over its range")
    return min(found, key=lambda x: abs(x - (low + high) / 2))


@built_in
class Inversion:
    """Maps a reading's distance above the curve at `centre` to the x that gave it.

    The reading lies t of its standard uncertainties `spread(x)` from the curve at the true x. That is solved
    for x, which gives Fieller's interval on a line, out to t = ±`reach`, and continued straight from there.
    Where the curve turns or levels off before that, x is undefined.
    """

    def __init__(self, curve: Curve, spread: Curve, centre: float, width: float, reach: float) -> None:
        step, at = 1e-6 * width + 1e-12 * abs(centre), np.array([centre])
        own, slope = spread(at).item(), abs(curve(at + step) - curve(at - step)).item() / (2 * step)
        unit = np.clip(own / (slope or 1e-300), step, width)
        sides = []
        for way in (-1, 1):
            x = centre + way * unit * _OFFSETS
            distances = (_or_nan(curve, x) - curve(at)) * own / _or_nan(spread, x)
            steady = _steady(distances)
            count = min(steady, max(2, 1 + int(np.searchsorted(np.abs(distances[:steady]), reach * own))))
            side = np.array([distances[:count], x[:count]])
            if abs(distances[count - 1]) >= reach * own:
                side = np.column_stack([side, side[:, -1] + 1e30 * (side[:, -1] - side[:, -2])])
            sides.append(side)
        if not sides[0][0, -1] * sides[1][0, -1] < 0:
            raise UncertaintyError(f"the curve is flat at {centre:.4g}, so a reading there says nothing of x")
        self._below, self._above = sorted(sides, key=lambda side: side[0, -1])

    def __call__(self, distances: Floats) -> Floats:
        # Each side runs outwards, so that its far end costs the nearer values no digits.
        below = np.interp(-distances, -self._below[0], self._below[1], right=np.nan)
        above = np.interp(distances, self._above[0], self._above[1], right=np.nan)
        return np.where(distances < 0, below, above)
