"""Scores of a whole output from (n, S) samples, and of how well a spread ranks the errors."""

import torch
from torch import Tensor

from lrd.scoring.forecasts import pair_count

_DIFFERENCES = 1 << 23  # the variogram's budget: pairs of entries, times samples
_FEWEST_PAIRS = 1 << 11
_DIFFERENCES_AT_ONCE = 1 << 16  # which stay in the processor's cache
_SPARSIFICATION_STEPS = 100


def energy_score(samples: Tensor, truth: Tensor, fair: bool) -> float:
    """E‖X − y‖ − ½ E‖X − X'‖."""
    centred = samples - samples.mean(0)  # cdist expands the square, which a large mean would spoil
    between = sum(torch.cdist(part, centred).sum() for part in centred.split(1024))
    return float((samples - truth).norm(dim=1).mean() - between / (2 * pair_count(len(samples), fair)))


def variogram_score(
    samples: Tensor, truth: Tensor, weights: Tensor, fair: bool, effort: float, generator: torch.Generator
) -> float:
    """The mean of wᵢwⱼ (|yᵢ − yⱼ|^½ − E|Xᵢ − Xⱼ|^½)² (Scheuerer and Hamill, 2015), over some pairs."""
    count, size = samples.shape
    budget = max(int(effort * _DIFFERENCES) // count, _FEWEST_PAIRS)
    if size * (size - 1) // 2 <= budget:
        first, second = torch.triu_indices(size, size, 1)
    else:
        first = torch.randint(size, (budget,), generator=generator)
        second = (first + torch.randint(1, size, (budget,), generator=generator)) % size

    total, by_entry, pairs_at_once = 0.0, samples.T.contiguous(), max(1, _DIFFERENCES_AT_ONCE // count)
    for i, j in zip(first.split(pairs_at_once), second.split(pairs_at_once), strict=True):
        drawn = (by_entry[i] - by_entry[j]).abs_().sqrt_()
        terms = ((truth[i] - truth[j]).abs().sqrt() - drawn.mean(1)).square()
        if fair and count > 1 and len(drawn):
            terms -= drawn.var(1) / count  # the sample mean's own variance
        total += float(terms @ (weights[i] * weights[j]))
    return total / max(len(first), 1)


def sparsification_error(errors: Tensor, stddev: Tensor) -> float:
    """The area between two curves of the mean absolute error, as entries are removed (Ilg et al., 2018).

    One removes the entries with the largest `stddev` first, and the oracle those with the largest error.
    Both start at 1. Entries of equal `stddev` go together, so their order does not count.
    """
    sizes = errors.abs()
    if not sizes.any():
        return 0.0
    _, group, members = stddev.unique(return_inverse=True, return_counts=True)
    by_spread = (sizes.new_zeros(len(members)).index_add(0, group, sizes) / members).repeat_interleave(
        members
    )
    removed = torch.arange(_SPARSIFICATION_STEPS, device=sizes.device) * len(sizes) // _SPARSIFICATION_STEPS
    kept = len(sizes) - removed
    gaps = (by_spread - sizes.sort().values).cumsum(0)[kept - 1] / kept
    return float(gaps.mean() / sizes.mean())
