"""KL divergences, registered with `torch.distributions.kl_divergence`."""

import torch
from torch import Tensor
from torch.distributions import Distribution, LowRankMultivariateNormal, MultivariateNormal, register_kl

from lrd.distributions.blocks import row_blocks, widen
from lrd.distributions.checks import anywhere
from lrd.distributions.gaussian import LowRankGaussian
from lrd.distributions.solvers import factorise
from lrd.distributions.woodbury import identity_like, log_det_from
from lrd.errors import LrdError


def _require_same_size(p: Distribution, q: Distribution) -> None:
    if p.event_shape != q.event_shape:
        raise LrdError(f"a KL divergence needs equal sizes, not {p.event_shape[0]} and {q.event_shape[0]}")


@register_kl(LowRankGaussian, LowRankGaussian)
def _kl(p: LowRankGaussian, q: LowRankGaussian, p_log_det: Tensor | None = None) -> Tensor:
    """½ (tr(Σq⁻¹ Σp) + Mahalanobis² − S + log |Σq| − log |Σp|)."""
    _require_same_size(p, q)
    solver = factorise(q._factor, q._diag)
    if anywhere(q.cov_diag <= 0):
        raise LrdError("a KL divergence needs a positive cov_diag in its second distribution")
    batch_shape = torch.broadcast_shapes(p.batch_shape, q.batch_shape)

    # tr(Σq⁻¹ PPᵀ) is the sum of the squared Mahalanobis lengths of P's columns.
    columns = p.cov_factor.expand(*batch_shape, -1, -1).movedim(-1, 0)
    trace = solver.mahalanobis_squared(columns, p.loc.new_zeros(p.size)).sum(0)
    for block, q_diag, p_diag in row_blocks(q._factor, q._diag, p._diag):
        precision = (1 - (block @ solver.latent_root).square().sum(-1) / q_diag) / q_diag
        trace = trace + (p_diag * precision).sum(-1)

    distance = solver.mahalanobis_squared(p.loc, q.loc)
    total = trace - p.size + distance + solver.log_det - (p._log_det if p_log_det is None else p_log_det)
    return (0.5 * total).to(p.loc)


def _ours(other: LowRankMultivariateNormal) -> LowRankGaussian:
    return LowRankGaussian(other.loc, other.cov_factor, other.cov_diag)


@register_kl(LowRankGaussian, LowRankMultivariateNormal)
def _kl_to_torch(p: LowRankGaussian, q: LowRankMultivariateNormal) -> Tensor:
    return _kl(p, _ours(q))


@register_kl(LowRankMultivariateNormal, LowRankGaussian)
def _kl_from_torch(p: LowRankMultivariateNormal, q: LowRankGaussian) -> Tensor:
    return _kl(_ours(p), q)


@register_kl(MultivariateNormal, LowRankGaussian)
def _kl_from_dense(p: MultivariateNormal, q: LowRankGaussian) -> Tensor:
    noiseless = LowRankGaussian(p.loc, p.scale_tril, torch.zeros_like(p.loc))
    return _kl(noiseless, q, log_det_from(widen(p.scale_tril)))


@register_kl(LowRankGaussian, MultivariateNormal)
def _kl_to_dense(p: LowRankGaussian, q: MultivariateNormal) -> Tensor:
    _require_same_size(p, q)
    lower = widen(q.scale_tril)
    whiten = torch.linalg.solve_triangular(lower, identity_like(lower), upper=False)
    trace = (whiten @ widen(p._factor)).square().sum((-2, -1))
    trace = trace + (whiten.square().sum(-2) * widen(p._diag)).sum(-1)
    distance = (whiten @ (widen(p.loc) - widen(q.loc)).unsqueeze(-1)).square().sum((-2, -1))
    return (0.5 * (trace - p.size + distance + log_det_from(lower) - p._log_det)).to(p.loc)
