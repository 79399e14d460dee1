"""Interval arithmetic over a graph, which proves that some events never happen."""

import math

import numpy as np
from scipy import special

from utpa_sim.distributions.piecewise import Law
from utpa_sim.engine.graph import MIXTURE, Node, Source, walk
from utpa_sim.engine.points import values_at_scores
from utpa_sim.support import Floats

Range = tuple[float, float]
_ANYTHING = (-math.inf, math.inf)
# Monotone in each argument while the others are held still, so the extremes lie at the corners.
_AT_CORNERS = {np.add, np.subtract, np.multiply, np.negative, np.minimum, np.maximum, np.exp, np.tanh}
_AT_CORNERS |= {np.arctan, np.floor, np.ceil, np.rint, np.sign, np.cbrt, special.erf, special.expit}
_ON_POSITIVES = {np.sqrt, np.log, np.log10, np.log2}
_ANALYTIC = {np.add, np.subtract, np.multiply, np.divide, np.negative, np.square, np.exp, np.sin, np.cos}
_TRIAL_POINTS = 8


def omitted_mass(law: Law) -> tuple[float, float]:
    """Roughly how much probability was cut from the lower and the upper tail to tabulate the law."""
    if law.exact_quantiles is not None or len(law.masses) < 16:
        return 0.0, 0.0
    # A tail that was cut fades out; a true bound does not. A power law's remainder is about n last masses.
    pieces = len(law.masses) if law.is_discrete else 100
    lower, upper = (float(mass) * pieces if mass < 1e-9 else 0.0 for mass in law.masses[[0, -1]])
    return lower, upper


class Ranges:
    """What is certain about each node's values, wherever they are defined."""

    def __init__(self) -> None:
        self._ranges: dict[Node, Range] = {}

    def of(self, node: Node) -> Range:
        leaves, operations = walk([node], stop=self._ranges)
        with np.errstate(all="ignore"):
            for leaf in leaves:
                if leaf not in self._ranges and isinstance(leaf, Source):
                    self._ranges[leaf] = _support(leaf)
            for operation in operations:
                low, high = self._image(operation)
                self._ranges[operation] = (low, high) if low <= high else _ANYTHING
        return self._ranges[node]

    def _image(self, node: Node) -> Range:
        if node.shape or not all(isinstance(arg, Node | float) for arg in node.args):
            return _ANYTHING
        function, first, last = node.function, node.args[0], node.args[-1]
        sides = [self._ranges[arg] if isinstance(arg, Node) else (arg, arg) for arg in node.args]
        low, high = sides[0]
        magnitude = (max(low, -high, 0.0), max(-low, high))
        if node.kind == MIXTURE:
            return min(side[0] for side in sides[1:]), max(side[1] for side in sides[1:])
        if function in (np.sin, np.cos):
            return -1.0, 1.0
        is_even_power = function is np.power and isinstance(last, float) and last % 2 == 0
        if function in (np.absolute, np.square) or is_even_power:
            sides[0] = magnitude
        elif function is np.subtract and first is last:
            return 0.0, 0.0
        elif function is np.multiply and first is last:
            sides = [magnitude, magnitude]
        elif function in _ON_POSITIVES or (function is np.power and low >= 0):
            sides[0] = (max(low, 0.0), high)
        elif function is np.divide:
            if sides[1][0] <= 0 <= sides[1][1]:
                return _ANYTHING
        elif function not in _AT_CORNERS:
            return _ANYTHING
        corners = function(*np.ix_(*map(np.array, sides)))
        if function is np.multiply:
            corners = np.where(np.isnan(corners), 0.0, corners)  # 0 times a value without bound
        return float(corners.min()), float(corners.max())


def _support(source: Source) -> Range:
    law = source.law
    ends = law.knots[[0, -1]]
    if law.exact_quantiles is not None:
        limits = np.concatenate([quantile(np.zeros(1)) for quantile in law.exact_quantiles])
        ends = np.where(np.isnan(limits), _ANYTHING, limits)
    ends = source.placed(np.where(np.array(omitted_mass(law)) > 0, _ANYTHING, ends))
    return float(ends.min()), float(ends.max())


def has_no_point_mass(node: Node) -> bool:
    """Whether the node is known to take no single value with positive probability.

    That holds for an analytic function of continuous sources, unless it is constant.
    """
    leaves, operations = walk([node])
    if not all(step.function in _ANALYTIC and not step.shape for step in operations):
        return False
    values: dict[Node, Floats] = {}
    rng = np.random.default_rng(0)
    for leaf in leaves:
        if not isinstance(leaf, Source) or leaf.law.is_point.any():
            return False
        values[leaf] = values_at_scores(leaf, rng.standard_normal(_TRIAL_POINTS))
    with np.errstate(all="ignore"):
        for step in operations:
            values[step] = step.function(*(values[a] if isinstance(a, Node) else a for a in step.args))
        rounding = 1e-12 * max(np.abs(value).max() for value in values.values())
        return bool(np.ptp(values[node]) > rounding)
