"""The paper's ways to draw weights: MC dropout, variational inference, an ensemble, and none."""

from collections.abc import Iterator

import torch
from torch import Tensor

from lrd.errors import LrdError
from lrd.posterior.base import Draw, Posterior


class Dropout(Posterior, method="dropout"):
    """Dropout stays on at test time (Gal and Ghahramani, 2016)."""

    def draws(self, x: Tensor, count: int, generator: torch.Generator) -> Iterator[Draw]:
        return self.networks[0].sample(x, count, generator)


class Variational(Posterior, method="svi"):
    """Every pass draws the weights of the network's variational layers."""

    def draws(self, x: Tensor, count: int, generator: torch.Generator) -> Iterator[Draw]:
        return (self.networks[0](x[None], generator) for _ in range(count))


class Ensemble(Posterior, method="ensemble"):
    """Each network is one weight sample (Lakshminarayanan et al., 2017)."""

    has_members = True
    has_expected_weights = False

    def count(self, samples: int) -> int:
        return min(samples, len(self.networks))

    def draws(self, x: Tensor, count: int, generator: torch.Generator) -> Iterator[Draw]:
        return (network(x[None]) for network in self.networks[:count])

    def expected(self, x: Tensor) -> Draw:
        raise LrdError(
            "an ensemble has no expected weights: its members sit in different minima, so the average "
            "of their weights is not a working network"
        )


class PointEstimate(Posterior, method="none"):
    """One network, taken as certain."""

    has_expected_weights = False  # they are its one sample

    def count(self, samples: int) -> int:
        return 1

    def draws(self, x: Tensor, count: int, generator: torch.Generator) -> Iterator[Draw]:
        yield self.expected(x)
