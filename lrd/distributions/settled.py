"""A distribution of which many questions are asked, as a page or a figure does."""

from propcache import cached_property
from torch import Tensor

from lrd.distributions import blocks
from lrd.distributions.gaussian import LowRankGaussian


class Settled(LowRankGaussian):
    """Keeps its variances and PᵀP, which each take a pass over the factor. So its tensors must not change."""

    @classmethod
    def of(cls, gaussian: LowRankGaussian) -> "Settled":
        return cls(gaussian.loc, gaussian.cov_factor, gaussian.cov_diag, validate_args=False)

    @cached_property
    def variance(self) -> Tensor:
        return super().variance

    @cached_property
    def _kept_gram(self) -> Tensor | None:
        return blocks.gram(self._factor) if self.rank <= self.size else None
