"""A Gaussian over a photograph's pixels whose factor stays on the coarse grid that it was predicted on."""

import numpy as np
import torch
from scipy import sparse
from torch import Tensor

from lrd.distributions.gaussian import LowRankGaussian
from lrd.distributions.spectrum import Directions
from lrd.distributions.upsampling import Grid, Upsampling


class GridGaussian:
    """Gives `whole`'s marginals, draws and directions in a fifth of its memory.

    Upsampling is linear, so columns can be mixed on the grid, and only the mixtures carried to the pixels.

    Args:
        whole: what `grid` made of `coarse`. Its factor is not kept.
        factor_scale: that of the calibration that was applied on the way.
    """

    def __init__(self, whole: LowRankGaussian, coarse: LowRankGaussian, grid: Grid, factor_scale: float):
        self.loc, self.cov_diag, self.variance = whole.loc, whole.cov_diag, whole.variance
        self.size, self.rank, self._upsampling = whole.size, whole.rank, grid.upsampling
        columns = coarse.cov_factor.unflatten(0, (-1, len(grid.cells))) / grid.cell_weights[:, None]
        self._columns = (factor_scale * columns).contiguous()  # (C, cells, R)
        self._gain = grid.gain.expand(len(grid.upsampling.cells), len(columns)).T.reshape(-1, 1)

    @property
    def nbytes(self) -> int:
        held = self.loc, self.cov_diag, self.variance, self._columns, self._gain, *self._upsampling
        return sum(tensor.nbytes for tensor in held)

    def times(self, matrix: Tensor) -> Tensor:
        """(S, k): the factor times an (R, k) matrix."""
        return torch.cat([self._upsampling(columns @ matrix) for columns in self._columns]) * self._gain

    def marginal(self, index: Tensor | list[int]) -> LowRankGaussian:
        """The distribution of the entries at these positions, in their order."""
        entries, (cells, weights) = torch.as_tensor(index, device=self.loc.device).flatten(), self._upsampling
        channels, pixels = entries // len(cells), entries % len(cells)
        own_cells = cells[pixels] + self._columns.shape[1] * channels[:, None]
        rows = Upsampling(own_cells, weights[pixels])(self._columns.flatten(0, 1)) * self._gain[entries]
        return LowRankGaussian(self.loc[entries], rows, self.cov_diag[entries], validate_args=False)

    def _gram(self) -> Tensor:
        """PᵀP as the sum over channels of Cᵀ (WᵀW) C, where W, the upsampling with its gain, is sparse."""
        cells, weights = (part.numpy(force=True) for part in self._upsampling)
        starts, shape = np.arange(0, cells.size + 1, cells.shape[1]), (len(cells), self._columns.shape[1])
        gains, total = self._gain.view(len(self._columns), -1, 1), np.zeros((self.rank, self.rank))
        for channel, columns in enumerate(self._columns.double().numpy(force=True)):
            if not channel or not gains[channel].equal(gains[channel - 1]):
                scaled = weights * gains[channel].double().numpy(force=True)
                upsampling = sparse.csr_array((scaled.ravel(), cells.ravel(), starts), shape)
                overlaps = upsampling.T @ upsampling
            total += columns.T @ (overlaps @ columns)
        return torch.from_numpy(total).to(self.loc.device)

    def directions(self, count: int) -> Directions:
        """As `whole.directions`."""
        squares, rotation = (part.flip(-1)[..., :count] for part in torch.linalg.eigh(self._gram()))
        values = squares.clamp_min(0).sqrt()
        vectors = self.times((rotation / values.where(values > 0, torch.inf)).to(self.loc))
        return Directions(
            vectors * torch.where(vectors.amax(0) < -vectors.amin(0), -1, 1), values.to(self.loc)
        )

    def independent(self) -> LowRankGaussian:
        """The same means and variances with every correlation dropped."""
        return LowRankGaussian(self.loc, self.loc.new_zeros(self.size, 0), self.variance, validate_args=False)

    def sample(self, sample_shape: tuple[int], generator: torch.Generator) -> Tensor:
        """(count, S): the draws that `whole` gives for the same state of the generator."""
        noise = torch.randn(
            *sample_shape, self.rank + self.size, generator=generator, device=generator.device
        )
        weights, own = noise.to(self.loc).split([self.rank, self.size], 1)
        return self.loc + self.times(weights.T).T + self.cov_diag.sqrt() * own
