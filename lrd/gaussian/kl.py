"""KL divergences, registered with `torch.distributions.kl_divergence`."""

import torch
from torch import Tensor
from torch.distributions import LowRankMultivariateNormal, register_kl

from lrd.errors import LrdError
from lrd.gaussian.blocks import row_blocks
from lrd.gaussian.distribution import LowRankGaussian
from lrd.gaussian.solvers import factorise


@register_kl(LowRankGaussian, LowRankGaussian)
def _kl(p: LowRankGaussian, q: LowRankGaussian) -> Tensor:
    """½ (tr(Σq⁻¹ Σp) + Mahalanobis² − S + log |Σq| − log |Σp|)."""
    if p.size != q.size:
        raise LrdError(f"a KL divergence needs equal sizes, not {p.size} and {q.size}")
    solver = factorise(q._factor, q._diag)
    if not (q.cov_diag > 0).all():
        raise LrdError("a KL divergence needs a positive cov_diag in its second distribution")
    batch_shape = torch.broadcast_shapes(p.batch_shape, q.batch_shape)

    # tr(Σq⁻¹ PPᵀ) is the sum of the squared Mahalanobis lengths of P's columns.
    columns = p.cov_factor.expand(*batch_shape, -1, -1).movedim(-1, 0)
    trace = solver.mahalanobis_squared(columns, p.loc.new_zeros(p.size)).sum(0)
    for block, q_diag, p_diag in row_blocks(q._factor, q._diag, p._diag):
        precision = (1 - (block @ solver.latent_root).square().sum(-1) / q_diag) / q_diag
        trace = trace + (p_diag * precision).sum(-1)

    distance = solver.mahalanobis_squared(p.loc, q.loc)
    total = trace - p.size + distance + solver.log_det - p._solver.log_det
    return (0.5 * total).to(p.loc)


def _ours(other: LowRankMultivariateNormal) -> LowRankGaussian:
    return LowRankGaussian(other.loc, other.cov_factor, other.cov_diag)


@register_kl(LowRankGaussian, LowRankMultivariateNormal)
def _kl_to_torch(p: LowRankGaussian, q: LowRankMultivariateNormal) -> Tensor:
    return _kl(p, _ours(q))


@register_kl(LowRankMultivariateNormal, LowRankGaussian)
def _kl_from_torch(p: LowRankMultivariateNormal, q: LowRankGaussian) -> Tensor:
    return _kl(_ours(p), q)
