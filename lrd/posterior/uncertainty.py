"""A prediction's distribution, in its aleatoric and epistemic parts."""

import math
from collections.abc import Callable
from dataclasses import dataclass, replace
from functools import cached_property
from typing import NamedTuple, Self

import torch
from torch import Tensor

from lrd.errors import LrdError, require_count
from lrd.gaussian.distribution import LowRankGaussian

Rank = int | tuple[int, int] | None
"""The columns kept by one SVD of the joint factor, a pair (aleatoric, epistemic), or None for all."""


def part_ranks(rank: Rank) -> tuple[int | None, int | None]:
    """The columns to keep of the aleatoric and of the epistemic factor."""
    if rank is None:
        return None, None
    if isinstance(rank, tuple | list) and len(rank) != 2:
        raise LrdError(f"separate ranks are a pair (aleatoric, epistemic), not {rank!r}")
    aleatoric, epistemic = rank if isinstance(rank, tuple | list) else (rank, rank)
    require_count("rank", aleatoric)
    require_count("rank", epistemic)
    return aleatoric, epistemic


class Shortened(NamedTuple):
    """Says that folding has already dropped columns, and how to get them back."""

    served: tuple[float, float]
    """The largest rank that each part can still be cut to. It is infinite if the part lost nothing."""
    draw_again: Callable[[Rank, bool], "Uncertainty"]
    """Folds the same weight samples for another rank and `update_diagonal`."""


@dataclass(frozen=True, repr=False)
class Uncertainty:
    """A prediction's joint distribution and its two parts, each truncated when it is first read."""

    _aleatoric: LowRankGaussian
    _epistemic: LowRankGaussian
    _rank: Rank = None
    _update_diagonal: bool = True
    _joint: LowRankGaussian | None = None  # from a file, whose truncated parts no longer add up to it
    _shortened: Shortened | None = None

    def __post_init__(self) -> None:
        part_ranks(self._rank)

    def __repr__(self) -> str:
        return f"Uncertainty(size={self._aleatoric.size}, rank={self._rank})"

    def _truncated(self, part: LowRankGaussian, rank: int | None) -> LowRankGaussian:
        return part if rank is None else part.truncate(rank, self._update_diagonal)

    @property
    def mean(self) -> Tensor:
        """The mean that all three parts share. Reading it truncates nothing."""
        return self._epistemic.loc

    @cached_property
    def aleatoric(self) -> LowRankGaussian:
        """The noise that the networks themselves predict: the mean of their covariances."""
        return self._truncated(self._aleatoric, part_ranks(self._rank)[0])

    @cached_property
    def epistemic(self) -> LowRankGaussian:
        """The networks' disagreement: the covariance of their means. Usually singular."""
        return self._truncated(self._epistemic, part_ranks(self._rank)[1])

    @cached_property
    def joint(self) -> LowRankGaussian:
        """The sum of both covariances (Eq. 2)."""
        if isinstance(self._rank, tuple | list):
            return _add(self.aleatoric, self.epistemic)
        return self._truncated(self._joint or _add(self._aleatoric, self._epistemic), self._rank)

    def with_rank(self, rank: Rank, update_diagonal: bool | None = None) -> "Uncertainty":
        """The same weight samples under another truncation; see `combine`.

        `update_diagonal` stays as it was unless it is given. If the samples were folded as they came and
        too little of them is left, the network runs again.
        """
        update_diagonal = self._update_diagonal if update_diagonal is None else update_diagonal
        if self._shortened is not None:
            wanted = [math.inf if part is None else part for part in part_ranks(rank)]
            too_few = any(asked > held for asked, held in zip(wanted, self._shortened.served, strict=True))
            if too_few or update_diagonal != self._update_diagonal:
                return self._shortened.draw_again(rank, update_diagonal)
        return replace(self, _rank=rank, _update_diagonal=update_diagonal)

    def with_aleatoric(self, other: LowRankGaussian) -> Self:
        """The same mean and epistemic part, with the covariance of `other` as the aleatoric part."""
        if other.loc.shape != self.mean.shape:
            raise LrdError(f"expected has shape {tuple(other.loc.shape)}; wanted {tuple(self.mean.shape)}")
        aleatoric = LowRankGaussian(self.mean, other.cov_factor, other.cov_diag)
        shortened = None
        if self._shortened is not None and self._shortened.served[1] < math.inf:
            (_, epistemic_rank), draw_again = self._shortened
            shortened = Shortened(
                (math.inf, epistemic_rank), lambda *settings: draw_again(*settings).with_aleatoric(other)
            )
        return replace(self, _aleatoric=aleatoric, _joint=None, _shortened=shortened)


def _add(first: LowRankGaussian, second: LowRankGaussian) -> LowRankGaussian:
    factor = torch.cat([first.cov_factor, second.cov_factor], -1)
    return first._like(first.loc, factor, first.cov_diag + second.cov_diag)
