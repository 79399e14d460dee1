"""The exact output moments of a squared-exponential GP at a Gaussian input (Girard et al., 2003)."""

import math
from typing import Any

import numpy as np
from scipy.linalg import lapack

from utpa_sim.gp.adapters.scikit_learn import ForeignKernel
from utpa_sim.gp.kernels.base import Constant, Pair
from utpa_sim.gp.kernels.families import SquaredExponential
from utpa_sim.gp.posterior import GpPosterior, Surrogate, row_blocks
from utpa_sim.support import Floats


def _squared_exponential_part(kernel: Any) -> tuple[SquaredExponential, float] | None:
    """Our kernel, or scikit-learn's, as one squared exponential plus white noise, if it is that."""
    if isinstance(kernel, ForeignKernel):
        return _squared_exponential_part(kernel.kernel)
    if type(kernel) is SquaredExponential:
        return kernel, 0.0
    family = type(kernel).__name__
    if family == "RBF":
        return SquaredExponential(1.0, np.squeeze(kernel.length_scale)), 0.0
    if family not in ("Sum", "Product"):
        return None
    sides: Any = (kernel.left, kernel.right) if isinstance(kernel, Pair) else (kernel.k1, kernel.k2)
    for main, other in (sides, sides[::-1]):
        found, pairing = _squared_exponential_part(main), (family, type(other).__name__)
        if found and pairing == ("Sum", "WhiteKernel"):
            return found[0], found[1] + other.noise_level
        if found and pairing in (("Product", "ConstantKernel"), ("Product", "Constant")):
            factor = other.variance if isinstance(other, Constant) else other.constant_value
            return SquaredExponential(factor * found[0].variance, found[0].lengthscale), factor * found[1]
    return None


def closed_form(
    posterior: Surrogate, centre: Floats, covariance: Floats
) -> tuple[float, float, Floats] | None:
    """The output's mean, its variance, and its covariance with each input.

    None if there is no closed form, or if an ill-conditioned kernel matrix would drown it in rounding.
    """
    if type(posterior) is not GpPosterior or (posterior.is_noisy and posterior.noise_profile):
        return None
    found = _squared_exponential_part(posterior.kernel)
    if found is None or callable(posterior.mean):
        return None
    kernel, white = found
    lengths = np.broadcast_to(kernel.lengthscale, len(centre))
    # In length scales and along the input's principal axes, every integral is a product of 1-D ones.
    spreads, axes = np.linalg.eigh(covariance / np.outer(lengths, lengths))
    spreads = spreads.clip(0)
    z = (posterior.inputs - centre) / lengths @ axes
    log_q = math.log(kernel.variance) - 0.5 * (np.log1p(spreads).sum() + z**2 @ (1 / (1 + spreads)))
    q = np.exp(log_q)  # E k(x, xᵢ)
    weights = posterior.weights
    mean = float(weights @ q)
    with_inputs = lengths * (axes @ (spreads / (1 + spreads) * ((weights * q) @ z)))

    # Cov(k(x, xᵢ), k(x, xⱼ)) = qᵢqⱼ(exp(excess) − 1) stays accurate for a narrow input.
    coupling = spreads / (1 + 2 * spreads)
    own = (
        np.log1p(spreads).sum() / 2
        - np.log1p(2 * spreads).sum() / 4
        - 0.5 * z**2 @ (coupling * spreads / (1 + spreads))
    )
    inverse = lapack.dlauum(posterior.whitener, lower=True)[0].T
    total = magnitude = 0.0
    for rows in row_blocks(len(q)):
        rest = slice(rows.start, None)
        excess = own[rows, None] + own[rest] + (z[rows] * coupling) @ z[rest].T
        size = np.exp(np.maximum(log_q[rows, None] + log_q[rest] + excess.clip(0), -230))
        block = -np.sign(excess) * size * np.expm1(-np.abs(excess))
        block *= np.outer(weights[rows], weights[rest]) - inverse[rows, rest]
        block[:, : len(block)] *= np.triu(np.ones((len(block),) * 2)) - 0.5 * np.eye(len(block))
        total += 2 * block.sum()
        magnitude += 2 * np.abs(block).sum()
    explained = float(np.sum((posterior.whitener @ q) ** 2))
    noise = posterior.noise_variance if posterior.is_noisy else 0
    variance = max(kernel.variance - explained + total, 0.0) + white + noise
    if 1e-16 * magnitude > 1e-3 * variance:
        return None
    scale = posterior.scale
    return posterior.mean + posterior.shift + scale * mean, scale**2 * float(variance), scale * with_inputs
