"""Split conformal quantiles, where each held-out example gives several scores that may be correlated."""

from collections.abc import Sequence

import numpy as np

from lrd.distributions.calibration import gaussian_half_width

_SMALLEST_WIDTH = 1e-12


def conformal_widths(scores: Sequence[np.ndarray], levels: Sequence[float]) -> list[float]:
    """For each level, the bound that holds that share of a new example's `scores`, |error| / sd.

    With one score an example this is the ⌈(n + 1) · level⌉-th smallest, as in Lei et al. (2018). With
    several, n is the number of independent scores that would make the coverage as steady as it is. A level
    too high for n takes the largest score, widened as a Gaussian's interval would be.
    """
    counts = np.array([len(own) for own in scores])
    pooled, owner = np.concatenate(scores), np.repeat(np.arange(len(scores)), counts)
    order = np.argsort(pooled)
    pooled, owner = pooled[order], owner[order]
    shares = np.cumsum(1 / counts[owner]) / len(scores)  # every example weighs the same

    def place_of(share: float) -> int:
        return min(int(np.searchsorted(shares, share - 1e-9)), len(pooled) - 1)

    widths = []
    for level in levels:
        held = np.bincount(owner[: place_of(level) + 1], minlength=len(scores)) / counts
        bernoulli, between_examples = held.mean() * (1 - held.mean()), held.var()
        per_example = bernoulli / between_examples if between_examples > 1e-12 else counts.mean()
        effective = len(scores) * float(np.clip(per_example, 1, counts.mean()))
        supported = effective / (effective + 1)
        beyond = gaussian_half_width(level) / gaussian_half_width(min(level, supported))
        widths.append(max(float(pooled[place_of(level / supported)]) * beyond, _SMALLEST_WIDTH))
    return np.maximum.accumulate(widths).tolist()
