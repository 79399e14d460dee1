"""Folding weight samples into one Gaussian as they come, so that memory follows the rank and not T."""

import math
from collections.abc import Callable, Iterable, Iterator
from dataclasses import replace
from itertools import chain
from typing import NamedTuple

import torch
from torch import Tensor

from lrd.distributions import checks
from lrd.distributions.gaussian import LowRankGaussian
from lrd.errors import LrdError
from lrd.posterior.base import AnyDraw, Draw
from lrd.posterior.combining import combine
from lrd.posterior.sketch import Sketch
from lrd.posterior.uncertainty import Rank, Shortened, Uncertainty, part_ranks

ENTRIES_HELD_WHOLE = 1 << 25
"""Up to this many entries in the T factors (128 MB in float32), the exact joint SVD is the default."""
MAX_FACTOR_ENTRIES = 1 << 30

Draws = Callable[[], Iterable[AnyDraw]]
"""Gives the same weight samples at every call."""


class Folded(NamedTuple):
    low_rank: Uncertainty
    diagonal: Uncertainty
    """The diagonal head's prediction from the same samples, with no correlations at all."""


def fold(
    draws: Draws, count: int, rank: Rank, update_diagonal: bool = True, exact: bool | None = None
) -> Folded:
    """Join `count` weight samples, as `combine` does. `exact` says whether to hold them all at once."""
    batches = _batches(draws())
    first = next(batches)
    size, head_rank = first.cov_factor.shape[1:]
    entries = count * (head_rank + 1) * size
    aleatoric_rank, epistemic_rank = part_ranks(rank)
    exact = entries <= ENTRIES_HELD_WHOLE if exact is None else exact

    if exact or count == 1 or aleatoric_rank is None or epistemic_rank is None:
        if entries > MAX_FACTOR_ENTRIES:
            raise LrdError(
                f"{count} samples are too many to hold at once: the limit is {MAX_FACTOR_ENTRIES:,} entries "
                "in their factors. Ask for a rank, and leave `exact` unset"
            )
        return _all_at_once([first, *batches], rank, update_diagonal)

    running = _Running(first.loc[0], count, head_rank, aleatoric_rank, epistemic_rank)
    for batch in chain([first], batches):
        running.add(batch)
    low_rank, diagonal = running.finish(rank, update_diagonal)
    mean = low_rank.mean

    def draw_again(rank: Rank, update_diagonal: bool) -> Uncertainty:
        again = fold(draws, count, rank, update_diagonal, exact=False).low_rank
        if not torch.allclose(again.mean, mean, rtol=1e-3, atol=1e-3 * float(mean.abs().mean())):
            raise LrdError("the network has changed since this prediction; predict again with that rank")
        return again

    served = running.served
    if min(served) < math.inf:
        low_rank = replace(low_rank, _shortened=Shortened(served, draw_again))
    return Folded(low_rank, diagonal)


def _batches(draws: Iterable[AnyDraw]) -> Iterator[Draw]:
    """Each draw with a first axis, checked against the first draw's shape."""
    wanted = None
    for drawn in draws:
        batch = Draw(*drawn)
        if batch.loc.ndim == 1:
            batch = Draw._make(None if part is None else part[None] for part in batch)
        shape = tuple(batch.cov_factor.shape[1:])
        wanted = wanted or shape
        if shape != wanted:
            raise LrdError(
                f"wanted weight samples with outputs of one shape (S, R), but got {wanted} and {shape}"
            )
        if len(shape) != 2 or not batch.loc.shape == batch.cov_diag.shape == batch.cov_factor.shape[:-1]:
            shapes = ", ".join(str(tuple(part.shape)) for part in drawn[:3])
            raise LrdError(f"a weight sample has shapes {shapes}; wanted (S,), (S, R) and (S,)")
        yield batch
    if wanted is None:
        raise LrdError("the posterior gave no weight sample")


def _baseline_diag(batch: Draw) -> Tensor:
    """Without a diagonal head of its own, the baseline is the LR+D head less its correlations."""
    if batch.baseline_diag is not None:
        return batch.baseline_diag
    return batch.cov_diag + torch.linalg.vector_norm(batch.cov_factor, dim=-1).square()


def _all_at_once(batches: list[Draw], rank: Rank, update_diagonal: bool) -> Folded:
    means = torch.cat([batch.loc for batch in batches])
    factors = torch.cat([batch.cov_factor for batch in batches])
    diags = torch.cat([batch.cov_diag for batch in batches])
    baseline_diags = torch.cat([_baseline_diag(batch) for batch in batches])
    batches.clear()  # `combine` copies the factors once more
    return Folded(
        combine(means, factors, diags, rank, update_diagonal=update_diagonal),
        combine(means, None, baseline_diags, rank=0),
    )


class _Running:
    """The sums behind Eqs. 4, 8 and 9, updated one weight sample at a time."""

    def __init__(
        self, like: Tensor, count: int, head_rank: int, aleatoric_rank: int, epistemic_rank: int
    ) -> None:
        like = like.to(checks.common_dtype(like))
        self._seen, self._ranks = 0, (aleatoric_rank, epistemic_rank)
        self._mean, self._diag_sum, self._baseline_sum = (torch.zeros_like(like) for _ in range(3))
        self._aleatoric = Sketch(like, aleatoric_rank, count * head_rank)
        self._epistemic = Sketch(like, epistemic_rank, count - 1)

    def add(self, batch: Draw) -> None:
        checks.require_finite("means", batch.loc)
        checks.require_finite("cov_factors", batch.cov_factor)
        checks.require_variances("cov_diags", batch.cov_diag)
        self._diag_sum += batch.cov_diag.sum(0)
        self._baseline_sum += _baseline_diag(batch).sum(0)
        for loc, factor in zip(batch.loc, batch.cov_factor, strict=True):
            self._seen += 1
            self._aleatoric.add(factor)
            # Welford: each sample after the first adds one outer product to the scatter about the mean.
            deviation = loc - self._mean
            self._mean += deviation / self._seen
            if self._seen > 1:
                self._epistemic.add(deviation[:, None] * math.sqrt(1 - 1 / self._seen))

    @property
    def served(self) -> tuple[float, float]:
        return (
            math.inf if self._aleatoric.is_whole else self._ranks[0],
            math.inf if self._epistemic.is_whole else self._ranks[1],
        )

    def finish(self, rank: Rank, update_diagonal: bool) -> Folded:
        count = self._seen

        def part(sketch: Sketch, divisor: int, diag: Tensor) -> LowRankGaussian:
            factor = sketch.finish().div_(math.sqrt(divisor))
            diag = diag + sketch.dropped / divisor if update_diagonal else diag
            return LowRankGaussian(self._mean, factor, diag)

        degrees_of_freedom = max(count - 1, 1)
        aleatoric = part(self._aleatoric, count, self._diag_sum / count)
        epistemic = part(self._epistemic, degrees_of_freedom, torch.zeros_like(self._mean))

        no_columns = epistemic.cov_factor[:, :0]
        spread = epistemic.variance + (0 if update_diagonal else self._epistemic.dropped / degrees_of_freedom)
        diagonal = Uncertainty(
            LowRankGaussian(self._mean, no_columns, self._baseline_sum / count),
            LowRankGaussian(self._mean, no_columns, spread),
        )
        return Folded(Uncertainty(aleatoric, epistemic, rank, update_diagonal), diagonal)
