"""A reading of a model's output, as the likelihood of each Gaussian prediction."""

import math
from typing import Any

import numpy as np
from scipy import special

from utpa_sim.arithmetic import terms
from utpa_sim.arithmetic.gaussian import normal_moments
from utpa_sim.arithmetic.uncertain import term_of
from utpa_sim.engine.graph import Node
from utpa_sim.errors import UncertaintyError
from utpa_sim.gp.marginals import marginal_of
from utpa_sim.support import Floats, finite_number

_PIECES = 128
_BLOCK = 512


class Reading:
    """Its density is taken as the likelihood of the value that was read. All but 0.2 % lies within `bulk`."""

    def __init__(self, value: Any) -> None:
        term = term_of(value)
        if terms.shape_of(term):
            raise UncertaintyError("expected one reading: for repeated ones, give ut.from_readings(values)")
        if not isinstance(term, Node):
            term = finite_number("the reading", term)
        self._pieces: Floats | None = None
        if (moments := normal_moments([term])) is not None:
            self.centre, self.width = moments[0].item(), math.sqrt(moments[1].item())
            self.bulk = self.centre - 3.1 * self.width, self.centre + 3.1 * self.width
            self.detail = self.width
            return
        assert isinstance(term, Node)
        law, loc, scale = marginal_of(term, None)
        law = law.scaled(loc, scale)
        low, lower, self.centre, upper, high = law.ppf(special.ndtr([-3.1, -1, 0, 1, 3.1])).tolist()
        self.width, self.bulk = (upper - lower) / 2, (low, high)
        self.detail = self.width / 8  # It may have edges, or several peaks.
        if law.is_discrete and len(law.points()[0]) <= 2 * _PIECES:
            positions, masses = law.points()
            self._pieces = np.array([positions, np.zeros(len(masses)), masses])
            return
        # Steps in probability follow the tails, and even steps the gaps between peaks.
        quantiles = law.ppf(special.ndtr(np.linspace(-6, 6, _PIECES + 1)))
        edges = np.union1d(quantiles, np.linspace(low, high, _PIECES + 1))
        masses = np.diff(np.append(0.0, law.cdf(edges[1:])))
        self._pieces = np.array([(edges[1:] + edges[:-1]) / 2, np.diff(edges) / 2, masses])

    def likelihood(self, means: Floats, sds: Floats) -> Floats:
        """∫ q(y) N(y; mean, sd²) dy, where q is the reading's density."""
        if self._pieces is None:
            widths = np.hypot(sds, self.width)
            return np.exp(-0.5 * ((means - self.centre) / widths) ** 2) / (math.sqrt(2 * math.pi) * widths)
        centres, halves, masses = self._pieces
        found = np.empty(len(means))
        for start in range(0, len(means), _BLOCK):
            rows = slice(start, start + _BLOCK)
            sd, away = sds[rows, None], np.abs(means[rows, None] - centres)
            half = np.maximum(halves, 1e-4 * sd)  # Each piece is uniform, and a point is a very narrow one.
            inside = special.ndtr((half - away) / sd) - special.ndtr((-half - away) / sd)
            found[rows] = (inside / (2 * half)) @ masses
        return found
