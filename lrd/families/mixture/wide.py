"""The best single Gaussian that a mixture's network gives.

A component's few columns miss most correlations between neighbouring pixels, and so does the mixture's moment
match. Here each component keeps its variances s², but takes the full correlation matrix C of its label's
training residuals: Σ = Σₖ wₖ [(μₖ − μ)(μₖ − μ)ᵀ + sₖsₖᵀ ∘ C]. That is then cut down to an LR+D form.
"""

from collections.abc import Sequence

import torch
from torch import Tensor, nn

from lrd.distributions.gaussian import LowRankGaussian
from lrd.distributions.mixture import LowRankMixture
from lrd.nn.head import VARIANCE_FLOOR

_POOLED_SHARE = 0.2  # of the correlations over all labels, which are less noisy than a label's own
_RIDGE = 0.01
_DIAGONAL_SHARE = 0.02


class WideCovariance(nn.Module):
    """Holds the lower triangle of a correlation matrix for each group of consecutive components."""

    correlations: Tensor

    def __init__(self, groups: int, size: int) -> None:
        super().__init__()
        self.size = size
        self.register_buffer("correlations", torch.zeros(groups, size * (size - 1) // 2))

    def _below_diagonal(self) -> Tensor:
        rows, columns = torch.tril_indices(self.size, self.size, -1, device=self.correlations.device)
        return rows * self.size + columns

    def fit(self, scatters: Tensor) -> None:
        """Take the correlations from each group's (S, S) sum of outer products of residuals."""

        def normalised(scatter: Tensor) -> Tensor:
            scale = (scatter.diagonal(dim1=-2, dim2=-1) + _RIDGE).rsqrt()
            return scatter * scale.unsqueeze(-1) * scale.unsqueeze(-2)

        blended = normalised(scatters).lerp(normalised(scatters.sum(0)), _POOLED_SHARE)
        self.correlations.copy_(blended.flatten(1)[:, self._below_diagonal()])

    def covariance(self, mixture: LowRankMixture) -> Tensor:
        """Σ as a dense (S, S) matrix, with the mixture's own variances."""
        parts, roots = mixture.components, mixture.weights.sqrt()[:, None]
        stddevs = (parts.variance - VARIANCE_FLOOR).clamp_min(0).sqrt() * roots
        places = self._below_diagonal()
        within = stddevs.new_zeros(len(places))
        for group, correlations in zip(stddevs.chunk(len(self.correlations)), self.correlations, strict=True):
            within = within + (group.T @ group).flatten()[places] * correlations
        lower = stddevs.new_zeros(self.size**2).index_copy(0, places, within).view(self.size, self.size)
        between = (parts.loc - mixture.mean) * roots
        return between.T @ between + lower + lower.T + (stddevs.square().sum(0) + VARIANCE_FLOOR).diag()

    def gaussians(self, mixture: LowRankMixture, ranks: Sequence[int]) -> list[LowRankGaussian]:
        """Σ in LR+D form at each rank."""
        return low_rank_forms(mixture.mean, self.covariance(mixture), ranks)


def low_rank_forms(mean: Tensor, covariance: Tensor, ranks: Sequence[int]) -> list[LowRankGaussian]:
    """A dense covariance in LR+D form at each rank, with D above the floor.

    It is one step of factor analysis: the columns are the leading eigenvectors of Σ once that is whitened by
    a first guess at D. A plain SVD would spend them all on the pixels that vary most.
    """
    variance = covariance.diagonal()
    root = (VARIANCE_FLOOR + _DIAGONAL_SHARE * (variance - VARIANCE_FLOOR)).sqrt()
    values, vectors = torch.linalg.eigh(covariance / root / root[:, None])
    columns = (root[:, None] * vectors * (values - 1).clamp_min(0).sqrt()).flip(-1)
    factors = [columns[:, :rank] for rank in ranks]
    return [
        LowRankGaussian(mean, factor, (variance - factor.square().sum(-1)).clamp_min(VARIANCE_FLOOR))
        for factor in factors
    ]
