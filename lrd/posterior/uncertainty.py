"""A prediction's distribution, in its aleatoric and epistemic parts."""

import dataclasses
import math
from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass, field, replace
from typing import Any, NamedTuple, Self, TypeVar

import torch
from propcache import cached_property
from torch import Tensor

from lrd.distributions.calibration import Calibration
from lrd.distributions.gaussian import LowRankGaussian
from lrd.errors import LrdError, require_count
from lrd.posterior.shaped import Shaped

Rank = int | tuple[int, int] | None
"""The columns kept by one SVD of the joint factor, a pair (aleatoric, epistemic), or None for all."""
_Kind = TypeVar("_Kind", bound="Uncertainty")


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
    _shape: tuple[int, ...] | None = None
    calibration: Calibration = field(default_factory=Calibration)
    """It scales each part once that is truncated, and sets the widths of `interval` and `region_interval`."""

    def __post_init__(self) -> None:
        part_ranks(self._rank)

    def __repr__(self) -> str:
        return f"Uncertainty(size={self._aleatoric.size}, rank={self._rank})"

    def _truncated(self, part: LowRankGaussian, rank: int | None) -> LowRankGaussian:
        return self.calibration.scale(part if rank is None else part.truncate(rank, self._update_diagonal))

    @property
    def shape(self) -> tuple[int, ...]:
        """One output's own shape, whose entries the distributions hold in row-major order."""
        return (self._aleatoric.size,) if self._shape is None else self._shape

    @property
    def shaped(self) -> Shaped:
        """The joint distribution's mean, standard deviation, samples and quantiles in that shape."""
        return Shaped(self.joint, self.shape, self.calibration)

    def interval(self, level: float = 0.9) -> tuple[Tensor, Tensor]:
        """The ends of each entry's central interval, in the output's shape. Conformal, once calibrated."""
        return self.shaped.interval(level)

    def region_interval(self, region: Any, level: float = 0.9) -> tuple[Tensor, Tensor]:
        """The same for the mean over a mask of the output's shape, or over each of a stack of masks."""
        return self.shaped.region_interval(region, level)

    def __getitem__(self, member: Any) -> Self:
        """One or some members of a batch."""
        if not self._epistemic.batch_shape:
            raise LrdError("this prediction is no batch; for some of its entries, index its `joint`")
        index = (*(member if isinstance(member, tuple) else (member,)), ..., slice(None))
        parts: dict[str, Any] = {"_aleatoric": self._aleatoric[index], "_epistemic": self._epistemic[index]}
        return replace(self, **parts, _joint=self._joint and self._joint[index], _shortened=None)

    def cast(self, kind: type[_Kind], **fields: Any) -> _Kind:
        """The same prediction as a subclass, which takes `fields` too."""
        return kind(**{own.name: getattr(self, own.name) for own in dataclasses.fields(Uncertainty)} | fields)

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
                again = self._shortened.draw_again(rank, update_diagonal)
                drawn = ("_aleatoric", "_epistemic", "_joint", "_shortened", "_rank", "_update_diagonal")
                return replace(self, **{name: getattr(again, name) for name in drawn})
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


def stack(
    predict: Callable[[Rank, bool], Iterable[Uncertainty]], rank: Rank, update_diagonal: bool
) -> Uncertainty:
    """The predictions for several inputs as one batch. Only the columns that `rank` keeps are held."""
    parts = []
    for member in predict(rank, update_diagonal):
        unscaled = replace(member, calibration=Calibration())
        parts.append((unscaled.aleatoric, unscaled.epistemic, unscaled.joint))
    if not parts:
        raise LrdError("the batch holds no input")
    aleatoric, epistemic, joint = map(_stacked, zip(*parts, strict=True))
    served = [math.inf if part is None else part for part in part_ranks(rank)]
    shortened = Shortened((served[0], served[1]), lambda *settings: stack(predict, *settings))
    return replace(member, _aleatoric=aleatoric, _epistemic=epistemic, _joint=joint, _shortened=shortened)


def _stacked(members: Sequence[LowRankGaussian]) -> LowRankGaussian:
    parameters = zip(*((member.loc, member.cov_factor, member.cov_diag) for member in members), strict=True)
    return members[0]._like(*map(torch.stack, parameters))


def _add(first: LowRankGaussian, second: LowRankGaussian) -> LowRankGaussian:
    factor = torch.cat([first.cov_factor, second.cov_factor], -1)
    return first._like(first.loc, factor, first.cov_diag + second.cov_diag)
