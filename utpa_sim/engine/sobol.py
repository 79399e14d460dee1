"""Scrambled Sobol points."""

from collections.abc import Callable
from functools import lru_cache
from typing import Any

import numpy as np
from numpy.typing import NDArray

from utpa_sim.errors import TooLargeError
from utpa_sim.support import Floats, generator

Ranks = NDArray[np.int32]

MOST_DIMENSIONS = 21_201  # of SciPy's Sobol sequence
LONGEST_BLOCK = 2**15


def _sequence(dimensions: int, seed: Any) -> Any:
    from scipy.stats import qmc  # which takes longer to import than all of this library

    if dimensions > MOST_DIMENSIONS:
        raise TooLargeError(f"{dimensions:,} sources are entangled; the limit is {MOST_DIMENSIONS:,}")
    return qmc.Sobol(dimensions, rng=generator(seed))


def level_stream(dimensions: int, seed: Any, strata: int = 2**30) -> Callable[[int], Floats]:
    """Gives the next so many points, a row for each dimension, each moved to the middle of its stratum."""
    sequence = _sequence(dimensions, seed)

    def levels(count: int) -> Floats:
        # SciPy warns about a first request that is not a power of two.
        if sequence.num_generated == 0 and count & (count - 1):
            points = np.vstack((sequence.random(1), sequence.random(count - 1)))
        else:
            points = sequence.random(count)
        return (np.floor(np.ascontiguousarray(points.T) * strata) + 0.5) / strata

    return levels


class Design:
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


_kept_design = lru_cache(maxsize=16)(Design)


def design(dimensions: int, n: int, seed: int, strata: int | None = None) -> Design:
    """By default there are n strata, so that each holds one point. Recent designs are kept, unless large."""
    is_small = dimensions * min(n, LONGEST_BLOCK) <= 2**20
    return (_kept_design if is_small else Design)(dimensions, n, seed, strata or n)
