"""From T weight samples to the aleatoric and epistemic parts of one Gaussian (Eqs. 1 to 10)."""

import math
from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import Any, NamedTuple

import torch
from torch import Tensor

from lrd.distributions import checks
from lrd.distributions.gaussian import LowRankGaussian
from lrd.distributions.mixture import LowRankMixture
from lrd.distributions.upsampling import Upsampled, stack_gaussians
from lrd.errors import LrdError, require_count

PARTS = ("joint", "aleatoric", "epistemic")

Rank = int | tuple[int, int] | None
"""The columns kept by one SVD of the joint factor, a pair (aleatoric, epistemic), or None for all."""


def part_ranks(rank: Rank) -> tuple[float, float]:
    """The columns to keep of the aleatoric and of the epistemic factor: infinitely many for None."""
    if rank is None:
        return math.inf, math.inf
    if isinstance(rank, tuple | list) and len(rank) != 2:
        raise LrdError(f"separate ranks are a pair (aleatoric, epistemic), not {rank!r}")
    aleatoric, epistemic = rank if isinstance(rank, tuple | list) else (rank, rank)
    require_count("rank", aleatoric)
    require_count("rank", epistemic)
    return aleatoric, epistemic


class Draw(NamedTuple):
    """The Gaussians that n weight samples predict. For a single sample, the first axis may be left out."""

    loc: Tensor
    """(n, S)"""
    cov_factor: Tensor
    """(n, S, Rw)"""
    cov_diag: Tensor
    """(n, S)"""
    baseline_diag: Tensor | None = None
    """(n, S): the variances of a diagonal head about the same mean, if the network has one."""


AnyDraw = Draw | tuple[Tensor, Tensor, Tensor]


@dataclass(frozen=True, eq=False)
class Parts:
    """What the weight samples add up to, before it is truncated and calibrated."""

    aleatoric: LowRankGaussian
    epistemic: LowRankGaussian
    joint: LowRankGaussian | None = None
    """Held only once the other two are truncated, as they then no longer add up to it."""
    ranks_held: tuple[float, float] = (math.inf, math.inf)
    """The largest rank at which each of the two is still right. Infinite if it has lost no column."""
    upsampled: Upsampled | None = None
    """Present if the Gaussians lie on a grid that is coarser than the pixels."""
    mixture: LowRankMixture | None = None
    """Present if the Gaussians only match the moments of a mixture."""

    @classmethod
    def of(cls, gaussian: LowRankGaussian) -> "Parts":
        """One Gaussian, taken as wholly aleatoric."""
        zeros = gaussian.loc.new_zeros(()).expand_as(gaussian.loc)  # which takes no memory
        nothing = gaussian._like(gaussian.loc, gaussian.cov_factor[..., :0], zeros)
        return cls(gaussian, nothing, gaussian)

    @property
    def mean(self) -> Tensor:
        return self.epistemic.loc if self.upsampled is None else self.upsampled.mean

    def gaussian(self, name: str, rank: Rank, update_diagonal: bool) -> LowRankGaussian:
        """One of `PARTS`, truncated."""
        if name == "joint" and isinstance(rank, tuple | list):
            return _sum(*(self.gaussian(part, rank, update_diagonal) for part in PARTS[1:]))
        whole = getattr(self, name) or _sum(self.aleatoric, self.epistemic)
        columns = part_ranks(rank)[name == "epistemic"]
        return whole.truncate(int(min(columns, whole.rank)), update_diagonal)

    def truncated(self, rank: Rank, update_diagonal: bool) -> "Parts":
        """Only the columns that `rank` keeps."""
        if rank is None:
            return self
        gaussians: dict[str, Any] = {name: self.gaussian(name, rank, update_diagonal) for name in PARTS}
        return replace(self, **gaussians, ranks_held=part_ranks(rank))

    def with_aleatoric(self, other: LowRankGaussian) -> "Parts":
        """The same mean and epistemic part, with the covariance of `other` as the aleatoric part."""
        if other.loc.shape != self.mean.shape:
            raise LrdError(f"expected has shape {tuple(other.loc.shape)}; wanted {tuple(self.mean.shape)}")
        aleatoric = LowRankGaussian(self.mean, other.cov_factor, other.cov_diag)
        epistemic = self.epistemic if self.upsampled is None else self.upsampled.in_pixels(self.epistemic)
        return Parts(aleatoric, epistemic, ranks_held=(math.inf, self.ranks_held[1]))

    def __getitem__(self, members: Any) -> "Parts":
        """One or some members of a batch."""
        members = members if isinstance(members, tuple) else (members,)
        index = (*members, ..., slice(None))
        mixture = self.mixture and LowRankMixture(
            self.mixture.components[index],
            logits=self.mixture.log_weights[members],
            labels=self.mixture.labels,
        )
        return Parts(
            self.aleatoric[index],
            self.epistemic[index],
            self.joint and self.joint[index],
            self.ranks_held,
            self.upsampled and self.upsampled[members],
            mixture,
        )

    @staticmethod
    def stack(members: Sequence["Parts"]) -> "Parts":
        """One model's predictions for several inputs, as a batch."""
        names = [name for name in PARTS if getattr(members[0], name)]
        stacked: dict[str, Any] = {
            name: stack_gaussians([getattr(m, name) for m in members]) for name in names
        }
        if grids := tuple(member.upsampled.grids[0] for member in members if member.upsampled):
            stacked["upsampled"] = Upsampled(torch.stack([member.mean for member in members]), grids)
        if mixtures := [member.mixture for member in members if member.mixture]:
            stacked["mixture"] = LowRankMixture(
                stack_gaussians([mixture.gaussians for mixture in mixtures]),
                logits=torch.stack([mixture.log_weights for mixture in mixtures]),
                labels=mixtures[0].labels,
            )
        return replace(members[0], **stacked)


class Heads(NamedTuple):
    """The predictions of both heads, from the same weight samples."""

    low_rank: Parts
    diagonal: Parts
    """The baseline of Kendall and Gal (2017), which is read at rank 0."""


def _sum(first: LowRankGaussian, second: LowRankGaussian) -> LowRankGaussian:
    factor = torch.cat([first.cov_factor, second.cov_factor], -1)
    return first._like(first.loc, factor, first.cov_diag + second.cov_diag)


def combine_draws(means: Tensor, cov_factors: Tensor | None = None, cov_diags: Tensor | None = None) -> Parts:
    """The parts for (T, ..., S) means, (T, ..., S, Rw) factors and (T, ..., S) diagonals."""
    means = checks.as_real("means", means)
    if means.ndim < 2 or not means.numel():
        raise LrdError(f"means has shape {tuple(means.shape)}; wanted (T, S) with T and S at least 1")
    factors = means.new_zeros(*means.shape, 0)
    factors = factors if cov_factors is None else checks.as_real("cov_factors", cov_factors)
    diags = torch.zeros_like(means) if cov_diags is None else checks.as_real("cov_diags", cov_diags)
    if factors.shape[:-1] != means.shape:
        wanted = ", ".join(map(str, means.shape))
        raise LrdError(f"cov_factors has shape {tuple(factors.shape)}; wanted ({wanted}, Rw) to match means")
    if diags.shape != means.shape:
        raise LrdError(f"cov_diags has shape {tuple(diags.shape)}; wanted {tuple(means.shape)}, like means")
    checks.require_finite("means", means)
    checks.require_finite("cov_factors", factors)
    checks.require_variances("cov_diags", diags)
    means, factors, diags = (
        t.to(checks.common_dtype(means, factors, diags)) for t in (means, factors, diags)
    )

    count, mean = len(means), means.mean(0)
    # One sample has no spread, and Eq. 4 would divide by zero.
    spread = (means - mean).movedim(0, -1) / math.sqrt(count - 1) if count > 1 else factors[0, ..., :0]
    epistemic = LowRankGaussian(mean, spread.contiguous(), torch.zeros_like(mean))  # Eq. 4
    stacked = factors.movedim(0, -2).flatten(-2) / math.sqrt(count)
    aleatoric = epistemic._like(mean, stacked, diags.mean(0))  # Eqs. 8 and 9
    return Parts(aleatoric, epistemic)
