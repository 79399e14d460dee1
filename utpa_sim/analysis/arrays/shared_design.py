"""Summarises many values from the points of one design, and probes for the tails that a design misses."""

from collections.abc import Sequence
from functools import lru_cache

import numpy as np
from scipy import special

from utpa_sim.distributions.arrays import MEAN, QUANTILES, SCORES, SD, SUMMARY_SIZE, UNDEFINED_SHARE
from utpa_sim.distributions.tails import tail_index
from utpa_sim.engine import sobol
from utpa_sim.engine.graph import Source
from utpa_sim.support import Floats, generator

# Over the outermost steps the probability falls 1,600,000 times. A power law's are taken much further out.
AXIS_SCORES = np.array([-8.0, -6, *range(-6, 7), 6, 8])
_POWER_LAW_SCORES = np.array([-14.05, -13, *range(-6, 7), 13, 14.05])
CENTRE = len(AXIS_SCORES) // 2
_DIRECTIONS, _POLE_REACH = 32, 6.0
_PARABOLA = np.array([-2, 3, 6, 7, 6, 3, -2]) / 21  # Savitzky and Golay's weights


def design_for(
    sources: Sequence[Source], n: int, weighted: Sequence[int], seed: int = 0
) -> tuple[list[Floats], Floats]:
    """Each source's values at n points, and the points' weights. The `weighted` sources' tails get more."""
    if len(sources) <= len(sobol.LATTICE_STEPS) // 2 and n <= sobol.LARGEST_LATTICE:
        ranks = sobol.lattice(len(sources), n, seed)
    else:
        whole = sobol.design(len(sources), n, seed)
        ranks = np.hstack([whole.ranks(start, whole.block) for start in range(0, n, whole.block)])
    values, weights = sobol.Margins(sources, n, weighted).at(ranks)
    return values, np.full(n, 1 / n) if weights is None else weights / weights.sum()


@np.errstate(all="ignore")
def summarise(values: Floats, weights: Floats) -> Floats:
    """The summary of one entry, from its values at a power of two of points whose weights sum to 1."""
    summary = np.full(SUMMARY_SIZE, np.nan)
    summary[UNDEFINED_SHARE] = 0.0
    if not np.isfinite(mean := values @ weights):
        is_finite = np.isfinite(values)
        defined = weights @ is_finite
        summary[UNDEFINED_SHARE] = 1 - defined
        if not defined:
            return summary
        values = np.where(is_finite, values, values[is_finite.argmax()])
        weights = weights * is_finite / defined
        mean = values @ weights
    offsets = values - mean
    rounding = offsets @ weights  # which would give a constant a spread
    summary[MEAN], summary[SD] = mean + rounding, np.sqrt(np.maximum(offsets**2 @ weights - rounding**2, 0))
    order = _order(offsets)
    masses = weights.take(order)
    below = np.cumsum(masses)
    masses *= 0.5
    below -= masses
    near = np.interp(_levels(len(values)), below, values.take(order))
    # A parabola through nearby quantiles halves the design's noise. A larger change would round off a kink.
    change = (near - near[:, 3:4]) @ _PARABOLA
    change *= np.abs(change) < 0.07 * (near[:, -1] - near[:, 0])
    summary[QUANTILES] = np.clip(near[:, 3] + change, near[:, 2], near[:, 4])
    return summary


@lru_cache(maxsize=16)
def _levels(count: int) -> Floats:
    """Seven probabilities around each of the `SCORES`, which lie closer for more points."""
    return special.ndtr(SCORES[:, None] + 0.06 * min(2**13 / count, 1) ** 0.5 * np.arange(-3, 4))


def _order(values: Floats) -> np.ndarray:
    """`np.argsort` in half the time: each value carries its place through a sort in its last bits."""
    mask = len(values) - 1
    keys = values.view(np.int64) & ~mask
    keys |= np.arange(len(values))
    keys.view(np.float64).sort()
    keys &= mask
    return keys


def probe_scores(sources: Sequence[Source]) -> Floats:
    """A row for each source: `AXIS_SCORES` along each axis in turn, then far points off the axes."""
    directions = generator(0).standard_normal((len(sources), _DIRECTIONS))
    directions *= _POLE_REACH / np.linalg.norm(directions, axis=0)
    is_heavy = [source.law.exact_quantiles and tail_index(source.law) < np.inf for source in sources]
    scores = [_POWER_LAW_SCORES if heavy else AXIS_SCORES for heavy in is_heavy]
    axes = np.eye(len(sources))[..., None] * scores
    return np.hstack((axes.reshape(len(sources), -1), directions, -directions))


def along_axes(probed: np.ndarray) -> np.ndarray:
    """Of rows of values at `probe_scores`, those on the axes: (rows, sources, scores)."""
    on_axes = probed[:, : -2 * _DIRECTIONS]
    return on_axes.reshape(len(probed), on_axes.shape[1] // len(AXIS_SCORES), len(AXIS_SCORES))


def off_axes(probed: np.ndarray) -> np.ndarray:
    return probed[:, -2 * _DIRECTIONS :]


@np.errstate(all="ignore")
def may_vanish(divisor: Floats) -> np.ndarray:
    """Which rows of a divisor come near zero at `probe_scores`, close enough to matter to the moments."""
    is_near = divisor / divisor[:, CENTRE, None] < 0.02
    on_an_axis = along_axes(is_near)[..., 2:-2].any(axis=(1, 2))
    return on_an_axis | off_axes(is_near).any(axis=1) | (divisor[:, CENTRE] == 0)


@np.errstate(all="ignore")
def may_lack_variance(probed: Floats) -> np.ndarray:
    """Which rows grow over an outermost step by about as much as the root of the probability falls."""
    sizes = np.abs(along_axes(probed - probed[:, CENTRE, None]))
    last, before = sizes[..., [0, -1]], sizes[..., [1, -2]]
    rounding = 1e-12 * np.abs(probed[:, CENTRE, None, None])
    return (np.isinf(last) | (last > 500 * before + rounding)).any(axis=(1, 2))
