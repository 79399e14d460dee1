"""Summarises the smooth, monotone rows of a template from a few lines through the space of normal scores.

Each row's lines run along its own gradient. The probability below a value on one line is a normal's CDF at
the place where the line passes it. That hardly changes from line to line, so few lines give its mean.
"""

from functools import lru_cache

import numpy as np
from scipy import special

from utpa_sim.analysis.arrays.templates import Template
from utpa_sim.distributions import laws
from utpa_sim.distributions.arrays import MEAN, QUANTILES, SCORES, SD, SUMMARY_SIZE, UNDEFINED_SHARE
from utpa_sim.distributions.piecewise import Law
from utpa_sim.distributions.quantiles import interpolated_quantiles
from utpa_sim.engine import sobol
from utpa_sim.support import Floats, generator

_REACH, _MOST_AT_ENDS = 5.0, 0.005  # a score, and the share of the variance in a unit of score there
_CANDIDATES = 16
_STEPS_A_SCORE = 128


@np.errstate(all="ignore")
def along_lines(
    template: Template, gradients: Floats, most_curved: np.ndarray, count: int, length: int, rows: np.ndarray
) -> Floats:
    """The rows' summaries from `count` lines of `length` points. NaN where a line does not rise all along."""
    steps = np.linspace(-_REACH, _REACH, length)
    directions = np.nan_to_num(gradients[:, rows] / np.linalg.norm(gradients[:, rows], axis=0))
    points, weights = _normal_points(len(directions) - 1, count)
    starts = _across(directions, most_curved[rows], points)
    scores = (starts[..., None] + directions[:, :, None, None] * steps).reshape(*directions.shape, -1)
    standard = [_values_at(source.law, each) for source, each in zip(template.sources, scores, strict=True)]
    values = template.at(rows, standard)[0].reshape(len(rows), -1, length)
    rises = (values[..., 1:] > values[..., :-1]).all(axis=(1, 2)) & np.isfinite(values.sum(axis=(1, 2)))
    summaries = np.full((len(rows), SUMMARY_SIZE), np.nan)
    if rises.any():
        summaries[rises] = _summarise(values[rises], weights, steps)
    return summaries


def _across(directions: Floats, most_curved: np.ndarray, points: Floats) -> Floats:
    """The points at right angles to each row's direction, as (sources, rows, points).

    Their first coordinate is the most even, so it is turned towards the source that bends the row most.
    """
    if len(directions) == 1:
        return np.zeros((1, directions.shape[1], 1))
    axis = np.eye(len(directions))[:, most_curved, None]
    towards = _reflected(axis, directions)[1:, :, 0] + 1e-12
    turned = _reflected(points[:, None], towards / np.linalg.norm(towards, axis=0))
    return _reflected(np.concatenate((np.zeros_like(turned[:1]), turned)), directions)


def _reflected(points: Floats, directions: Floats) -> Floats:
    """By the reflection that swaps the first axis with each row's direction, or with its opposite."""
    mirrors = directions[:, :, None].copy()
    mirrors[0] += np.copysign(1.0, mirrors[0])
    return points - mirrors * (np.sum(mirrors * points, axis=0) / np.abs(mirrors[0]))


@lru_cache(maxsize=32)
def _normal_points(dimensions: int, count: int) -> tuple[Floats, Floats]:
    """Weighted points in opposite pairs with a normal's covariance."""
    if not dimensions:
        return np.zeros((1, 1)), np.ones(1)
    # So few points are good only by luck: take the candidate that best gives the means of some waves.
    waves = generator(0).standard_normal((64, dimensions)) * np.sqrt(2 / dimensions)
    waves[::2] *= 0.3
    waves[::2, 0] = np.linspace(0.5, 2.5, 32)
    exact = np.exp(-np.sum(waves**2, axis=1) / 2)
    candidates = (_half_of_pairs(dimensions, count // 2, seed) for seed in range(_CANDIDATES))
    half, weights = min(candidates, key=lambda c: np.sum((np.cos(waves @ c[0]) @ c[1] - exact) ** 2))
    return np.hstack((half, -half)), np.tile(weights / 2, 2)


def _half_of_pairs(dimensions: int, pairs: int, seed: int) -> tuple[Floats, Floats]:
    offsets = np.append(0.25, generator(seed).uniform(0.15, 0.85, dimensions - 1))
    half = special.ndtri((sobol.lattice(dimensions, pairs, seed) + offsets[:, None]) / pairs)
    # Wider points, with weights to match, reach further into the tails.
    widening = np.append(1.6, np.full(dimensions - 1, 1 + 0.6 / dimensions * (pairs > 8)))
    weights = special.softmax((1 - widening**2) / 2 @ half**2)
    whitened = np.linalg.qr((half * np.sqrt(weights)).T)[0].T / np.sqrt(weights)
    return np.pad(whitened, [(0, dimensions - len(whitened)), (0, 0)]), weights


def _values_at(law: Law, scores: Floats) -> Floats:
    return scores if law is laws.normal() else interpolated_quantiles(law, scores, _STEPS_A_SCORE)


def _summarise(values: Floats, weights: Floats, steps: Floats) -> Floats:
    """`values` has shape (rows, lines, steps), and rises along its last axis."""
    summaries = np.empty((len(values), SUMMARY_SIZE))
    density = np.exp(-(steps**2) / 2)
    density /= density.sum()
    levels = weights @ values
    mean = levels @ density
    summaries[:, MEAN], summaries[:, UNDEFINED_SHARE] = mean, 0.0
    values, levels = values - mean[:, None, None], levels - mean[:, None]
    spread = weights @ values**2 * density
    variance = spread.sum(axis=1)
    fades = spread[:, 0] + spread[:, -1] < _MOST_AT_ENDS * (steps[1] - steps[0]) * variance
    summaries[:, SD] = np.where(fades, np.sqrt(variance), np.nan)
    # The levels reach out to the lines' own ends, which differ where the result is bounded.
    ends = np.sqrt(weights @ (values[..., [0, -1]] - levels[:, None, [0, -1]]) ** 2)
    levels += 2 * np.where(steps < 0, ends[:, :1], ends[:, 1:]) * (steps / _REACH) ** 3
    passed = _interpolate(levels[:, None], values, steps)
    scores = special.ndtri(weights @ special.ndtr(passed))
    quantiles = mean[:, None] + _interpolate(SCORES, scores, levels)
    summaries[:, QUANTILES] = np.where(
        (scores[:, :1] < SCORES) & (scores[:, -1:] > SCORES), quantiles, np.nan
    )
    return summaries


@lru_cache(maxsize=8)
def _refinement(length: int) -> Floats:
    """The matrix that puts two values into each step of a line, on the cubic through the nearest four."""
    matrix = np.zeros((length, 3 * length - 2))
    for column, place in enumerate(np.linspace(0, length - 1, matrix.shape[1])):
        nearest = min(max(int(place) - 1, 0), length - 4) + np.arange(4)
        matrix[nearest, column] = np.linalg.inv(np.vander(nearest - place))[-1]
    return matrix


def _interpolate(x: Floats, xp: Floats, fp: Floats) -> Floats:
    """`np.interp` along the last axis, refined. The lines are laid end to end, so that it takes one call."""
    low, high, refine = xp[..., :1], xp[..., -1:], _refinement(xp.shape[-1])
    offsets, scale = 2.0 * np.arange(low.size).reshape(low.shape), 1 / (high - low)
    x, xp = np.clip((x - low) * scale, 0, 1) + offsets, (xp - low) * scale + offsets
    fine = xp.reshape(low.size, -1) @ refine
    return np.interp(x, fine.ravel(), np.broadcast_to(fp @ refine, fine.shape).ravel())
