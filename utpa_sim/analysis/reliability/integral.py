"""What each way of integrating an event gives."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from utpa_sim.support import Floats

SMALLEST = 1e-300  # a probability below this is about to underflow


@dataclass(frozen=True)
class Sample:
    """Points inside an event, a column of scores each, with weights that add up to about its probability."""

    scores: Floats
    weights: Floats

    @property
    def effective_size(self) -> float:
        if not len(self.weights):
            return 0.0
        shares = self.weights / self.weights.max()
        return float(shares.sum() ** 2 / (shares @ shares))

    def scaled_to(self, total: float) -> "Sample":
        return Sample(self.scores, self.weights / (self.weights.sum() or 1.0) * total)

    def thinned(self, count: int, rng: np.random.Generator) -> "Sample":
        """At most about `count` points, without bias or repeats: light ones stand in for each other."""
        if len(self.weights) <= count:
            return self
        least = self.weights.sum() / count
        kept = rng.random(len(self.weights)) * least < self.weights
        return Sample(self.scores[:, kept], np.maximum(self.weights[kept], least))


def pooled(samples: Sequence[Sample]) -> Sample:
    return Sample(np.hstack([s.scores for s in samples]), np.concatenate([s.weights for s in samples]))


@dataclass(frozen=True)
class Integral:
    """The probability lies within `error` of `value`. If nothing was found, the value is 0."""

    value: float
    error: float
    method: str
    sample: Sample | None = None

    @property
    def is_resolved(self) -> bool:
        return self.error < self.value or self.error == 0
