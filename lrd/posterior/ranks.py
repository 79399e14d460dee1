"""A prediction at many ranks, for the price of one."""

from dataclasses import replace

from lrd.distributions.blocks import row_squares
from lrd.distributions.calibration import Calibration
from lrd.distributions.gaussian import LowRankGaussian
from lrd.errors import require_count
from lrd.posterior.uncertainty import Uncertainty


class Ranks:
    """Gives `getattr(uncertainty.with_rank(rank), part)` up to a rank of `most`, from one SVD.

    It holds only `most` columns. Not for a photo model, whose SVD is done on its grid.
    """

    def __init__(self, uncertainty: Uncertainty, part: str, most: int) -> None:
        # A calibration scales the factor and the diagonal differently, so it comes after any truncation.
        self._calibration, self._most = uncertainty.calibration, most
        whole: LowRankGaussian = getattr(
            replace(uncertainty, calibration=Calibration()).with_rank(None), part
        )
        self._is_sorted = whole.rank > most
        self.strongest = whole.truncate(most)

    def at(self, rank: int) -> LowRankGaussian:
        require_count("rank", rank, 0, self._most)
        return self._calibration.scale(
            self._first(rank) if self._is_sorted else self.strongest.truncate(rank)
        )

    def _first(self, count: int) -> LowRankGaussian:
        loc, factor, diag = self.strongest.loc, self.strongest.cov_factor, self.strongest.cov_diag
        dropped = row_squares(factor[..., count:]).to(diag)
        return self.strongest._like(loc, factor[..., :count].contiguous(), diag + dropped)
