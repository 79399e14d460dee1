"""Scrambled Sobol points and lattices, and the values that sources take at them."""

from collections.abc import Callable, Sequence
from functools import lru_cache
from typing import Any

import numpy as np
from numpy.typing import NDArray

from utpa_sim.distributions.laws import tabulate
from utpa_sim.distributions.piecewise import Law
from utpa_sim.distributions.quantiles import quantiles, strata
from utpa_sim.distributions.tails import tail_index
from utpa_sim.engine.graph import Source
from utpa_sim.errors import TooLargeError
from utpa_sim.support import Floats, generator

Ranks = NDArray[np.int32]

MOST_DIMENSIONS = 21_201  # of SciPy's Sobol sequence
BITS = 30  # of each coordinate
LONGEST_BLOCK = 2**15

# Chosen one by one to make the worst-case error for periodic functions least, over all sizes to the largest.
LATTICE_STEPS = (1, 38695, 55741, 54819, 53125, 33979, 50635, 42061, 28273, 15747, 23749, 23633)
LARGEST_LATTICE = 2**16

_MOST_TABULATED = 2**22  # values, over all laws

# Strata are symmetric, so x + y or a + b − c − d would be exactly 0 at far more points than chance allows.
# Each continuous source is narrowed by its own multiple of this share, which breaks such ties.
_TIE_BREAK = 1e-13


def _sequence(dimensions: int, seed: Any) -> Any:
    from scipy.stats import qmc  # which takes longer to import than all of this library

    if dimensions > MOST_DIMENSIONS:
        raise TooLargeError(f"{dimensions:,} sources are entangled; the limit is {MOST_DIMENSIONS:,}")
    return qmc.Sobol(dimensions, bits=BITS, rng=generator(seed))


def level_stream(dimensions: int, seed: Any, strata: int = 2**BITS) -> Callable[[int], Floats]:
    """A function that gives the next `count` points, a row for each dimension, centred in their strata."""
    sequence = _sequence(dimensions, seed)

    def levels(count: int) -> Floats:
        # SciPy warns about a first request that is not a power of two.
        if sequence.num_generated == 0 and count & (count - 1):
            points = np.vstack((sequence.random(1), sequence.random(count - 1)))
        else:
            points = sequence.random(count)
        return (np.floor(np.ascontiguousarray(points.T) * strata) + 0.5) / strata

    return levels


class SobolDesign:
    """n points, a power of two, as the rank of the stratum that each lies in along each dimension.

    A block of a Sobol sequence is the first block with some of its bits flipped. So little is stored, and
    any thread can make any block.
    """

    def __init__(self, dimensions: int, n: int, seed: int, strata: int) -> None:
        self.block = min(n, LONGEST_BLOCK, 1 << (2**22 // dimensions).bit_length() - 1)
        sequence = _sequence(dimensions, seed)
        self._first = np.ascontiguousarray((sequence.random(self.block).T * strata).astype(np.int32))
        self._first.setflags(write=False)
        self._flips = []
        for later in range(1, n // self.block):
            sequence.fast_forward(later * self.block - sequence.num_generated)
            self._flips.append((sequence.random(1).T * strata).astype(np.int32) ^ self._first[:, :1])

    def ranks(self, start: int, count: int) -> Ranks:
        """A row for each dimension. The points must lie in one block."""
        block, start = divmod(start, self.block)
        ranks = self._first[:, start : start + count]
        return ranks ^ self._flips[block - 1] if block else ranks


_cached_design = lru_cache(maxsize=16)(SobolDesign)


def design(dimensions: int, n: int, seed: int, strata: int | None = None) -> SobolDesign:
    """By default there are n strata, so that each holds one point. Small designs are cached."""
    is_small = dimensions * min(n, LONGEST_BLOCK) <= 2**20
    return (_cached_design if is_small else SobolDesign)(dimensions, n, seed, strata or n)


def lattice(dimensions: int, n: int, seed: int = 0) -> Ranks:
    """The ranks of a shifted lattice of n points, a power of two. It spares the import of SciPy's Sobol."""
    shifts = generator(seed).integers(n, size=(dimensions, 1))
    turns = np.argsort(np.arange(n) % 4, kind="stable")  # so that each quarter is a coarser lattice
    return ((np.outer(LATTICE_STEPS[:dimensions], turns) + shifts) % n).astype(np.int32)


class Margins:
    """Each source has n strata, which are equally likely unless it is `weighted`.

    Then each of its outcomes has strata of its own, however rare it is, and a weight restores its mass.
    A power-law tail is followed down to a probability of `least_tail`.
    """

    def __init__(
        self, sources: Sequence[Source], n: int, weighted: Sequence[int] = (), least_tail: float = 0.0
    ) -> None:
        self.sources, self.n = sources, n
        # The weights multiply, so the more sources have them, the nearer to 1 they must stay.
        share = 1 / (len(weighted) + 2)
        self._evened = {k: _evened_out(sources[k].law, share, least_tail) for k in weighted}
        self._tables: dict[Law, Floats] = {}
        for law in (source.law for k, source in enumerate(sources) if k not in self._evened):
            if not (law.is_uniform or law in self._tables or len(self._tables) * n >= _MOST_TABULATED):
                self._tables[law] = strata(law, n)

    def at(self, ranks: Any) -> tuple[list[Floats], Floats | None]:
        """Each source's values at its row of ranks; and the points' weights, unless they are all 1."""
        rows, weights = [], None
        for k, (source, row) in enumerate(zip(self.sources, ranks, strict=True)):
            law = source.law
            scale = source.scale * (1 if law.is_discrete else 1 - _TIE_BREAK * k**1.5)
            if k in self._evened:
                values, ratios = self._weighted_values(k, row)
                weights = ratios if weights is None else weights * ratios
                rows.append(source.loc + scale * values)
            else:
                rows.append(self._values(law, source.loc, scale, row))
        return rows, weights

    def _weighted_values(self, k: int, ranks: Ranks) -> tuple[Floats, Floats]:
        evened, knots, ratios = self._evened[k]
        places = quantiles(evened, (ranks + 0.5) / self.n)
        segments = np.fmin(places, len(ratios) - 1).astype(np.intp)
        values = knots.take(segments) + (places - segments) * np.diff(knots).take(segments)
        return values, np.where(np.isnan(places), 1.0, ratios.take(segments))

    def _values(self, law: Law, loc: float, scale: float, ranks: Ranks) -> Floats:
        if law.is_uniform:
            low, high = law.knots.tolist()
            step = scale * (high - low) / self.n
            values, loc = ranks * step, loc + scale * low + step / 2
        else:
            table = self._tables.get(law)
            values = quantiles(law, (ranks + 0.5) / self.n) if table is None else table.take(ranks)
            values *= scale
        if loc:
            values += loc
        return values


@lru_cache(maxsize=8)
def _evened_out(law: Law, share: float, least_tail: float) -> tuple[Law, Floats, Floats]:
    """A law of places along the segments, their knots, and each segment's true mass over its mass in that.

    This share of its probability goes equally to the point masses, to the other segments, and to where the
    variance lies. Segments are steps of the normal score or an earlier stage's cells, so they follow tails.
    """
    if law.is_uniform:  # its one segment would not follow the ends
        low, high = law.knots
        law = tabulate(lambda q: low + (high - low) * q, lambda q: high - (high - low) * q)
    with np.errstate(over="ignore", invalid="ignore"):
        variances = law.masses * (law.knots[1:] - law.mean) ** 2
    claims = [law.is_point, (law.masses > 0) & ~law.is_point, variances]
    if least_tail and not law.has_rare_outcomes and tail_index(law) < np.inf:
        claims = [
            claim * (law.below[1:] > least_tail) * (law.below[:-1] < 1 - least_tail) for claim in claims
        ]
    shares = [claim / claim.sum() for claim in claims if 0 < claim.sum() < np.inf]
    masses = (1 - share) * law.masses + share * np.mean(shares, axis=0)
    places = Law(np.arange(len(masses) + 1.0), masses, undefined=law.undefined)
    return places, law.knots, law.masses / np.where(masses > 0, masses, 1.0)
