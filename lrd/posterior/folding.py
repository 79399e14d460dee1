"""Folding weight samples into one Gaussian as they come, so that memory follows the rank and not T."""

import math
from collections.abc import Iterable, Iterator
from itertools import chain

import torch
from torch import Tensor

from lrd.distributions import checks
from lrd.distributions.gaussian import LowRankGaussian
from lrd.distributions.spectrum import truncate
from lrd.errors import LrdError
from lrd.posterior.combining import AnyDraw, Draw, Heads, Parts, Rank, combine_draws, part_ranks

ENTRIES_HELD_WHOLE = 1 << 25
"""Up to this many entries in the T factors (128 MB in float32), the exact joint SVD is the default."""
MAX_FACTOR_ENTRIES = 1 << 30
_SPARE_COLUMNS = 6


def fold(
    draws: Iterable[AnyDraw], count: int, rank: Rank, update_diagonal: bool = True, exact: bool | None = None
) -> Heads:
    """Join `count` weight samples, as `combine_draws` does. `exact` says whether to hold them all at once."""
    batches = _batches(draws)
    first = next(batches)
    size, head_rank = first.cov_factor.shape[1:]
    entries = count * (head_rank + 1) * size
    exact = entries <= ENTRIES_HELD_WHOLE if exact is None else exact

    if exact or count == 1 or rank is None:
        if entries > MAX_FACTOR_ENTRIES:
            raise LrdError(
                f"{count} samples are too many to hold at once: the limit is {MAX_FACTOR_ENTRIES:,} entries "
                "in their factors. Ask for a rank, and leave `exact` unset"
            )
        return _all_at_once([first, *batches])

    running = _RunningSums(first.loc[0], count, head_rank, *map(int, part_ranks(rank)))
    for batch in chain([first], batches):
        running.add(batch)
    return running.finish(update_diagonal)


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


def _all_at_once(batches: list[Draw]) -> Heads:
    means = torch.cat([batch.loc for batch in batches])
    factors = torch.cat([batch.cov_factor for batch in batches])
    diags = torch.cat([batch.cov_diag for batch in batches])
    baseline_diags = torch.cat([_baseline_diag(batch) for batch in batches])
    batches.clear()  # `combine_draws` copies the factors once more
    return Heads(combine_draws(means, factors, diags), combine_draws(means, None, baseline_diags))


class Sketch:
    """An incremental SVD, which holds at most about 1.6 times `rank` columns however many are added.

    Whenever it is full, its weakest directions are dropped and their variance is added to `dropped`. So
    every entry's variance stays exact, and only weak correlations are lost.
    """

    def __init__(self, like: Tensor, rank: int, total: int) -> None:
        """`like` is an (S,) tensor of the right type and device, and `total` columns are to come."""
        # A direction that is weak so far may yet join the strongest, so more than `rank` are kept.
        self._kept = rank + rank // 4 + _SPARE_COLUMNS
        capacity = min(total, self._kept + rank // 3 + _SPARE_COLUMNS)
        self._columns = like.new_empty(len(like), capacity)
        self._filled = 0
        self.dropped = torch.zeros_like(like)
        self._rank, self._is_whole = rank, True

    @property
    def rank_held(self) -> float:
        return math.inf if self._is_whole else self._rank

    def add(self, columns: Tensor) -> None:
        """Take in (S, k) more columns."""
        capacity = self._columns.shape[1]
        while columns.shape[1]:
            if self._filled == capacity:
                self._drop_the_weakest()
            taken = min(capacity - self._filled, columns.shape[1])
            self._columns[:, self._filled : self._filled + taken] = columns[:, :taken]
            self._filled += taken
            columns = columns[:, taken:]

    def _drop_the_weakest(self) -> None:
        strongest, lost = truncate(self._columns[:, : self._filled], self._kept)
        self._columns[:, : self._kept] = strongest
        self._filled, self._is_whole = self._kept, False
        self.dropped += lost

    def finish(self) -> Tensor:
        """The factor, in no more memory than it needs."""
        if not self._is_whole and self._filled > self._kept:
            self._drop_the_weakest()
        self._columns = self._columns[:, : self._filled].contiguous()
        return self._columns


class _RunningSums:
    """The sums behind Eqs. 4, 8 and 9, updated one weight sample at a time."""

    def __init__(
        self, like: Tensor, count: int, head_rank: int, aleatoric_rank: int, epistemic_rank: int
    ) -> None:
        like = like.to(checks.common_dtype(like))
        self._seen = 0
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

    def finish(self, update_diagonal: bool) -> Heads:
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
        diagonal = Parts(
            LowRankGaussian(self._mean, no_columns, self._baseline_sum / count),
            LowRankGaussian(self._mean, no_columns, spread),
        )
        ranks_held = self._aleatoric.rank_held, self._epistemic.rank_held
        return Heads(Parts(aleatoric, epistemic, ranks_held=ranks_held), diagonal)
