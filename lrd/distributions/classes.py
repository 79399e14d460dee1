"""Logits of several classes, of which the largest gives a pixel its label. Entries go class by class."""

from collections.abc import Iterator
from typing import NamedTuple

import torch
from torch import Tensor
from torch.quasirandom import SobolEngine

from lrd.distributions.gaussian import LowRankGaussian

_BEATEN = 4.2  # standard deviations behind the leader, from which a class wins one draw in 75,000
_PROBABILITY_DRAWS, _FAR_BEHIND, _OUT_OF_REACH = 256, 3.7, 1e6  # float32 can still tell erf(3.7) from 1
_ENTRIES_IN_CACHE, _ROWS_AT_ONCE = 1 << 19, 1 << 17
_LEAST_VARIANCE = 1e-30


class Logits(NamedTuple):
    """The parameters of a Gaussian over K values at each of N pixels."""

    loc: Tensor
    """(..., K, N)"""
    factor: Tensor
    """(..., K, N, R)"""
    diag: Tensor
    """(..., K, N)"""

    @classmethod
    def of(cls, loc: Tensor, factor: Tensor, diag: Tensor, classes: int) -> "Logits":
        """From (..., S), (..., S, R) and (..., S)."""
        split = classes, loc.shape[-1] // classes
        return cls(loc.unflatten(-1, split), factor.unflatten(-2, split), diag.unflatten(-1, split))

    @property
    def stddev(self) -> Tensor:
        return (self.diag + self.factor.square().sum(-1)).clamp_min(_LEAST_VARIANCE).sqrt()

    def _rows(self, entries: Tensor) -> "Logits":
        """By their places among all the entries. Whole rows are copied far more quickly than by `gather`."""
        parts = self.loc.flatten(), self.factor.flatten(0, -2), self.diag.flatten()
        return Logits(
            *(part.index_select(0, entries.flatten()).unflatten(0, entries.shape) for part in parts)
        )

    def at(self, pixels: Tensor, classes: Tensor | None = None) -> "Logits":
        """Of one example: those at n pixels, of all the classes or of some (K', n)."""
        count, size = self.loc.shape
        classes = torch.arange(count, device=pixels.device)[:, None] if classes is None else classes
        return self._rows(classes * size + pixels)

    def chosen(self, classes: Tensor) -> "Logits":
        """Those of some (..., K', N) classes at each pixel."""
        entries = torch.arange(self.loc.numel(), device=classes.device).view(self.loc.shape)
        return self._rows(entries.gather(-2, classes))

    def less(self, rivals: "Logits") -> "Logits":
        """The margins over other classes. Each is the one logit of a binary choice."""
        return Logits(self.loc - rivals.loc, self.factor - rivals.factor, self.diag + rivals.diag)

    def leads(self) -> "Logits":
        """Each class's margin over the likeliest of the others. A mask's one logit is that already."""
        if self.loc.shape[-2] == 1:
            return self
        first, second = self.loc.topk(2, -2).indices.split(1, -2)
        own = torch.arange(self.loc.shape[-2], device=first.device)[:, None]
        return self.less(self.chosen(torch.where(own == first, second, first)))


def with_background(logits: Tensor, axis: int) -> Tensor:
    """A mask's one logit is measured against a background whose own is 0."""
    return torch.cat([torch.zeros_like(logits), logits], axis) if logits.shape[axis] == 1 else logits


def by_class(logits: LowRankGaussian, classes: int) -> Logits:
    return Logits.of(logits.loc, logits.cov_factor, logits.cov_diag, classes)


def _contests(logits: Logits, pixels: Tensor, draws: int) -> Iterator[tuple[Tensor, Tensor, Logits]]:
    """Blocks of n pixels at which K > 1 classes can win: the pixels, the (K, n) classes and their logits."""
    for some in pixels.split(max(_ROWS_AT_ONCE // len(logits.loc), 1)):
        own = logits.at(some)
        margins = own.chosen(own.loc.max(0, keepdim=True).indices).less(own)
        behind = margins.loc / margins.stddev
        counts, order = (behind < _BEATEN).sum(0), behind.argsort(dim=0, stable=True)
        for count in counts[counts > 1].unique().tolist():
            for block in (counts == count).nonzero()[:, 0].split(_ENTRIES_IN_CACHE // (count * draws) + 1):
                classes = order[:count, block]
                yield some[block], classes, own.at(block, classes)


@torch.no_grad()
def winners(
    logits: Logits, pixels: Tensor, count: int, generator: torch.Generator
) -> Iterator[tuple[Tensor, Tensor]]:
    """Blocks of n of these pixels with their (n, count) drawn labels. All others keep their likeliest."""
    weights = torch.randn(logits.factor.shape[-1], count, generator=generator).to(logits.loc)
    for block, classes, (loc, factor, diag) in _contests(logits, pixels, count):
        noise = torch.randn(*loc.shape, count, generator=generator).to(loc)
        drawn = (factor @ weights).add_(loc[..., None]).addcmul_(noise, diag.sqrt()[..., None])
        yield block, classes.T.gather(1, drawn.max(0).indices)


@torch.no_grad()
def probabilities(logits: Logits) -> Tensor:
    """(C, N): each class's chance of winning, which has no closed form.

    It is integrated over Sobol points, but over the class's own noise exactly, so small chances are not 0.
    """
    classes, size, rank = logits.factor.shape
    uniform = SobolEngine(rank + classes, scramble=True, seed=0).draw(_PROBABILITY_DRAWS // 2).T
    points = torch.special.ndtri(uniform.clamp(1e-6, 1 - 1e-6)).to(logits.loc)
    weights, noise = torch.cat([points, -points], 1).split([rank, classes])
    chances = torch.zeros_like(logits.loc).scatter_(0, logits.loc.max(0, keepdim=True).indices, 1)
    pixels = torch.arange(size, device=chances.device)
    for block, rivals, (loc, factor, diag) in _contests(logits, pixels, _PROBABILITY_DRAWS):
        shared, stddev = (factor @ weights).add_(loc[..., None]), diag.clamp_min(_LEAST_VARIANCE).sqrt()
        drawn = torch.addcmul(shared, stddev[..., None], noise[: len(loc), None])
        best = drawn.amax(0)
        is_best = drawn.clone().eq_(best)
        to_beat = torch.lerp(best, drawn.sub_(is_best, alpha=_OUT_OF_REACH).amax(0), is_best)
        behind = to_beat.sub_(shared).div_(2**0.5 * stddev[..., None]).clamp_(-_FAR_BEHIND, _FAR_BEHIND)
        own = behind.erf_().neg_().add_(1).mean(-1)
        chances[rivals, block] = own / own.sum(0)
    return chances
