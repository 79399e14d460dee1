"""Titsias's (2009) approximation by m inducing points, in time n·m² and memory that ignores n.

With Z the inducing points, L Lᵀ = K(Z, Z) and Λ the rows' noise: V = L⁻¹ K(Z, X) and B = I + V Λ⁻¹ Vᵀ.
"""

import math
from collections.abc import Iterator

import numpy as np
from propcache import cached_property
from scipy import linalg
from scipy.linalg import blas

from utpa_sim.errors import UncertaintyError
from utpa_sim.gp.kernels.base import Kernel
from utpa_sim.gp.posterior import factorise, inverse_factor
from utpa_sim.support import Floats

_JITTER = 1e-8  # relative to the prior variance: added to K(Z, Z), and the least noise
_CANDIDATES = 4096  # rows among which inducing points are chosen


def choose_inducing(kernel: Kernel, inputs: Floats, count: int) -> Floats:
    """Greedily picks the row that the earlier ones explain least (Burt et al., 2020), until none is left."""
    if len(inputs) > (most := max(_CANDIDATES, 2 * count)):
        drawn = np.random.default_rng(0).choice(len(inputs), most, replace=False)
        inputs = inputs[np.concatenate((drawn, inputs.argmin(axis=0), inputs.argmax(axis=0)))]
    unexplained = np.broadcast_to(kernel.diagonal(inputs), len(inputs)).copy()
    enough = 0.1 * _JITTER * unexplained.max()
    factor, chosen = np.empty((min(count, len(inputs)), len(inputs))), list[int]()
    for k in range(len(factor)):  # a pivoted Cholesky factorisation
        pivot = int(unexplained.argmax())
        if not unexplained[pivot] > enough:
            break
        row = kernel.between(inputs[[pivot]], inputs)[0] - factor[:k, pivot] @ factor[:k]
        factor[k] = row / math.sqrt(unexplained[pivot])
        unexplained -= factor[k] ** 2
        chosen.append(pivot)
    return inputs[chosen or [0]]


def inducing_whitener(kernel: Kernel, inducing: Floats) -> Floats:
    """L⁻¹."""
    return inverse_factor(factorise(kernel, inducing, _JITTER * kernel.diagonal(inducing))[0])


def column_blocks(rows: int, inducing: int) -> Iterator[slice]:
    """Blocks of the data whose covariances with the inducing points stay in the processor's cache."""
    step = max(256, 2**16 // inducing)
    return (slice(start, start + step) for start in range(0, rows, step))


class SparseFit:
    """One pass over the rows. `bound` is the lower bound on their log marginal likelihood."""

    def __init__(
        self, kernel: Kernel, inducing: Floats, inputs: Floats, y: Floats, noise: Floats | float
    ) -> None:
        self.kernel, self.inducing, self.inputs, self.y = kernel, inducing, inputs, y
        self.prior = np.broadcast_to(kernel.diagonal(inputs), len(y))
        self.jitter = max(0.0, _JITTER * float(self.prior.mean()) - float(np.min(noise)))
        self.noise = np.broadcast_to(noise + self.jitter, len(y))
        self.inverse_l = inducing_whitener(kernel, inducing)

        count, precision_root = len(inducing), self.noise**-0.5
        gram, projected = np.zeros((count, count), order="F"), np.zeros(count)
        for rows in column_blocks(len(y), count):
            covariances = kernel.between(inducing, inputs[rows]) * precision_root[rows]
            scaled = blas.dtrmm(1.0, self.inverse_l, covariances.T, 1, 1, 1, 0, 1)  # Λ^−½ Vᵀ
            gram = blas.dsyrk(1.0, scaled, 1.0, gram, trans=1, lower=1, overwrite_c=1)
            projected += (y[rows] * precision_root[rows]) @ scaled
        if not np.isfinite(gram).all():
            raise UncertaintyError("the kernel overflows on these inputs: rescale them")

        # B = U (1 + gains) Uᵀ, and `basis` is Uᵀ L⁻¹.
        gains, axes = linalg.eigh(gram, lower=True, driver="evd", check_finite=False)
        self.gains, self.basis, projected = gains.clip(0), axes.T @ self.inverse_l, projected @ axes
        self.weights = (projected / (1 + self.gains)) @ self.basis
        misfit = y**2 @ precision_root**2 - projected**2 @ (1 / (1 + self.gains))
        log_det = np.log1p(self.gains).sum() + np.log(2 * math.pi * self.noise).sum()
        unexplained = self.prior @ precision_root**2 - np.trace(gram)
        self.bound = -0.5 * float(misfit + log_det + unexplained)

    @cached_property
    def _root(self) -> Floats:
        """W with WᵀW = L⁻ᵀ (I − B⁻¹) L⁻¹, which turns covariances with Z into the variance explained."""
        return np.sqrt(self.gains / (1 + self.gains))[:, None] * self.basis

    def whitener(self) -> Floats:
        """W made lower triangular, so that the result has the form of an exact posterior."""
        return np.asfortranarray(np.flip(np.linalg.qr(self._root[:, ::-1], mode="r")))

    def gradients(self) -> tuple[Floats, float, Floats]:
        """Of the bound: by the logarithm of each setting, by a noise that all rows share, and by Z."""
        kernel, inducing, weights = self.kernel, self.inducing, self.weights
        explaining = self._root.T @ self._root
        excess = self.gains[:, None] ** 0.5 * self._root  # its square is L⁻ᵀ (B − 2I + B⁻¹) L⁻¹
        by_kzz = -0.5 * (np.outer(weights, weights) + excess.T @ excess)
        by_kzz[np.diag_indices_from(by_kzz)] *= 1 + _JITTER
        by_settings = np.array(kernel.gradient(inducing, inducing, by_kzz))
        by_inducing = 2 * kernel.input_gradient(inducing, inducing, by_kzz)
        by_noise = 0.0
        for rows in column_blocks(len(self.y), len(inducing)):
            inputs, noise = self.inputs[rows], self.noise[rows]
            covariances = kernel.between(inducing, inputs)
            misses = (self.y[rows] - weights @ covariances) / noise
            by_kzx = explaining @ covariances
            variances = self.prior[rows] - np.einsum("ij,ij->j", by_kzx, covariances)
            by_noise += 0.5 * float(np.sum(misses**2 - 1 / noise + variances / noise**2))
            by_kzx /= noise
            by_kzx += np.outer(weights, misses)
            by_settings += kernel.gradient(inducing, inputs, by_kzx)
            by_inducing += kernel.input_gradient(inducing, inputs, by_kzx)
        for k, (below, above, span) in enumerate(kernel.neighbours()):
            rise = above.diagonal(self.inputs) - below.diagonal(self.inputs)
            by_settings[k] -= 0.5 * np.sum(rise / self.noise) / span
        return by_settings, by_noise, by_inducing
