"""A trained mixture model, and its predictions."""

import math
from dataclasses import dataclass, replace
from typing import Any, Self

import torch
from propcache import cached_property
from torch import Tensor

from lrd.distributions.gaussian import LowRankGaussian
from lrd.distributions.mixture import LowRankMixture
from lrd.errors import require_count
from lrd.mixtures.network import MixtureNetwork
from lrd.model import MAX_SAMPLES, Model
from lrd.posterior.uncertainty import Rank, Uncertainty


@dataclass(frozen=True, repr=False, kw_only=True)
class MixtureUncertainty(Uncertainty):
    """A prediction whose `joint` is the moment match of its `mixture`."""

    _mixture: LowRankMixture

    @cached_property
    def mixture(self) -> LowRankMixture:
        """All components with all their columns, whatever the rank that `joint` is cut to."""
        plain, stretch = self._mixture, self.calibration.factor_scale
        parts = self.calibration.scale(plain.components)
        if parts is plain.components:
            return plain
        # The components' distances from the mean are columns of the moment match, and are scaled as such.
        loc = plain.mean.unsqueeze(-2).lerp(parts.loc, stretch)
        scaled = LowRankGaussian(loc, parts.cov_factor, parts.cov_diag)
        return LowRankMixture(scaled, logits=plain.log_weights, labels=plain.labels)

    def __getitem__(self, member: Any) -> Self:
        chosen, plain = super().__getitem__(member), self._mixture
        members = member if isinstance(member, tuple) else (member,)
        parts = plain.components[(*members, ..., slice(None))]
        return replace(
            chosen, _mixture=LowRankMixture(parts, logits=plain.log_weights[members], labels=plain.labels)
        )


class MixtureModel(Model):
    """Its predictions have a `mixture`. The epistemic part comes from dropout in the components' weights."""

    def predict(
        self, x: Tensor, samples: int = 64, rank: Rank = 64, seed: int = 0, **options: Any
    ) -> Uncertainty:
        """As `Model.predict`. `expected_weights` and `exact` change nothing."""
        uncertainty = super().predict(x, samples, rank, seed, **options)
        if not (isinstance(uncertainty, MixtureUncertainty) and self.task.is_batch(x)):
            return uncertainty
        each = [self.predict_mixture(one, samples, seed) for one in x]
        columns = [
            (m.components.loc, m.components.cov_factor, m.components.cov_diag, m.log_weights) for m in each
        ]
        loc, factor, diag, logits = map(torch.stack, zip(*columns, strict=True))
        stacked = LowRankMixture(LowRankGaussian(loc, factor, diag), logits=logits, labels=each[0].labels)
        return replace(uncertainty, _mixture=stacked)

    def predict_both(
        self,
        x: Tensor,
        samples: int = 64,
        seed: int = 0,
        expected_weights: bool = False,
        *,
        rank: Rank = None,
        update_diagonal: bool = True,
        exact: bool | None = None,
    ) -> tuple[Uncertainty, Uncertainty]:
        """The mixture's prediction, and one Gaussian with the same variances and no correlations."""
        mixture, drawn_weights = self._mixture(x, samples, seed)
        aleatoric, epistemic = _split_covariance(mixture, drawn_weights)
        whole = MixtureUncertainty(
            aleatoric, epistemic, rank, update_diagonal, calibration=self.calibration, _mixture=mixture
        )
        diagonal = Uncertainty(aleatoric.independent(), epistemic.independent())
        return self.task.interpret(whole), self.task.interpret(diagonal)

    def predict_mixture(self, x: Tensor, samples: int = 64, seed: int = 0) -> LowRankMixture:
        """The uncalibrated mixture alone, which takes half the time of `predict`."""
        return self._mixture(x, samples, seed)[0]

    @torch.no_grad()
    def _mixture(self, x: Tensor, samples: int, seed: int) -> tuple[LowRankMixture, Tensor]:
        require_count("samples", samples, 1, MAX_SAMPLES)
        require_count("seed", seed)
        x, (network,) = self.task.checked(x, self.device), self.networks
        assert isinstance(network, MixtureNetwork)
        return network.averaged_mixture(x, samples, torch.Generator().manual_seed(int(seed) % 2**63))


def _split_covariance(mixture: LowRankMixture, drawn: Tensor) -> tuple[LowRankGaussian, LowRankGaussian]:
    """The mean of the T samples' covariances and the covariance of their means, which sum to the mixture's.

    With M the components' centred means, a sample's covariance between components is Mᵀ(diag w − wwᵀ)M.
    """
    parts, mean, count = mixture.components, mixture.mean, len(drawn)
    centred, wide = parts.loc - mean, drawn.double()
    values, vectors = torch.linalg.eigh(wide.mean(0).diag() - wide.T @ wide / count)
    between = centred.T @ (vectors * values.clamp_min(0).sqrt()).to(centred)
    within = (parts.cov_factor * mixture.weights.sqrt()[:, None, None]).movedim(0, 1).flatten(1)
    aleatoric = LowRankGaussian(mean, torch.cat([within, between], 1), mixture.weights @ parts.cov_diag)
    epistemic = LowRankGaussian(mean, centred.T @ drawn.T / math.sqrt(count), torch.zeros_like(mean))
    return aleatoric, epistemic
