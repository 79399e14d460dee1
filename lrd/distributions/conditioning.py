"""The Gaussian's parameters after some of its entries are measured."""

import torch
from torch import Tensor

from lrd.distributions import blocks
from lrd.distributions.blocks import apply, widen
from lrd.distributions.solvers import factorise

Parameters = tuple[Tensor, Tensor, Tensor]
"""loc, cov_factor and cov_diag."""


def conditioned(
    prior: Parameters, seen: Tensor, values: Tensor, noise: Tensor, keep_observed: bool
) -> Parameters:
    """Given `values` at the positions `seen`, each with independent Gaussian noise of variance `noise`."""
    prior_loc, prior_factor, diag = prior
    size = prior_loc.shape[-1]
    total = widen(diag[..., seen]) + widen(noise)
    solver = factorise(prior_factor[..., seen, :], total)
    latent = solver.latent_mean(values, prior_loc[..., seen])
    shift = [apply(block, latent) for (block,) in blocks.row_blocks(prior_factor)]
    loc = (widen(prior_loc) + torch.cat(shift, -1)).to(prior_loc)
    factor = blocks.times(prior_factor, solver.latent_root)
    if not keep_observed:
        others = torch.ones(size, dtype=torch.bool, device=loc.device).index_fill(0, seen, False)
        return loc[..., others], factor[..., others, :], diag[..., others]

    # An observed entry is a precision-weighted average of its measurement and of μ + Pw.
    shrinkage = (widen(noise) / torch.where(total > 0, total, 1)).to(loc)
    scale = loc.new_ones(*shrinkage.shape[:-1], size).index_copy(-1, seen, shrinkage)
    loc = loc.index_copy(-1, seen, shrinkage * loc[..., seen] + (1 - shrinkage) * values.to(loc))
    return loc, factor * scale.unsqueeze(-1), diag * scale
