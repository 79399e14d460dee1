"""Float32 parameters at the paper's size, where the textbook formulas fail."""

import math

import pytest
import torch
from devices import CPU, assert_close, current, placed

from lrd import LowRankGaussian

FLOOR = 1e-4


def hard_case(size, rank, jitter, scale=0.1, distinct=8):
    """Nearly repeated columns, as T weight samples of a rank-8 head give, and a value drawn from them."""
    generator = torch.Generator().manual_seed(size + rank)
    columns = scale * torch.randn(size, distinct, generator=generator)
    factor = torch.randn(size, rank, generator=generator).mul_(jitter * scale)
    factor.view(size, -1, distinct).add_(columns[:, None])
    g = LowRankGaussian(torch.rand(size, generator=generator), factor, torch.full((size,), FLOOR))
    return g.to(current()), g.sample(generator=generator)


def qr_oracle(g, value):
    """Float64 Householder QR of the whole least-squares problem [A z; I 0], which squares nothing."""
    g = g.to(CPU)
    scale = g.cov_diag.double().rsqrt()
    system = torch.zeros(g.size + g.rank, g.rank + 1, dtype=torch.float64)
    system[: g.size, :-1], system[: g.size, -1] = g.cov_factor, value.double() - g.loc.double()
    system[: g.size] *= scale[:, None]
    system[g.size :, :-1] = torch.eye(g.rank)
    pivots = torch.linalg.qr(system, mode="r").R.diagonal().abs()
    constant = 2 * (pivots[:-1].log().sum() - scale.log().sum()) + g.size * math.log(2 * math.pi)
    return float(-(constant + pivots[-1] ** 2) / 2), float((constant + g.size) / 2)


@pytest.mark.slow
@pytest.mark.parametrize(
    ("size", "rank", "jitter", "scale"),
    [
        (196_608, 64, 1e-4, 0.1),
        (196_608, 64, 0, 1),
        (4096, 1088, 1e-6, 1),
        (560, 576, 1e-3, 0.1),
        (20_000, 64, 1, 10),
        (20_000, 64, 0, 1e4),
    ],
)
def test_log_prob_and_entropy_match_the_oracle(size, rank, jitter, scale):
    g, value = hard_case(size, rank, jitter, scale)
    log_prob, entropy = qr_oracle(g, value)
    assert float(g.log_prob(value)) == pytest.approx(log_prob, rel=1e-6, abs=0.01)
    assert float(g.entropy()) == pytest.approx(entropy, rel=1e-6, abs=0.01)


@pytest.mark.parametrize("scale", [0.1, 1e4])
def test_gradients_are_finite_and_match_float64(scale):
    g, value = hard_case(20_000, 64, 0, scale)

    def gradients(dtype):
        parameters = [t.to(dtype, copy=True).requires_grad_() for t in (g.loc, g.cov_factor, g.cov_diag)]
        return torch.autograd.grad(LowRankGaussian(*parameters).log_prob(value.to(dtype)), parameters)

    for single, double in zip(gradients(torch.float32), gradients(torch.float64), strict=True):
        assert single.isfinite().all()
        assert (single - double).norm() < 1e-4 * double.norm()


@pytest.mark.slow
@pytest.mark.parametrize("jitter", [1, 1e-2, 1e-5])
def test_truncation_in_float32_keeps_the_diagonal_and_the_strongest_directions(jitter):
    g, _ = hard_case(40_000, 128, jitter)
    short = g.truncate(32)
    exact = torch.linalg.svdvals(g.cov_factor.double())[:32]
    assert_close(short.cov_factor.double().norm(dim=0), exact, rtol=1e-3, atol=0)
    assert_close(short.variance, g.variance, rtol=1e-6, atol=0)
    assert short.cov_diag.min() >= g.cov_diag.min()


@pytest.mark.parametrize("shape", [(3000, 100), (300, 700)])
@pytest.mark.parametrize("tied", [False, True])
def test_truncating_a_large_factor_is_the_svd_with_or_without_gradients(shape, tied):
    factor = torch.randn(shape, generator=torch.Generator().manual_seed(0), dtype=torch.float64)
    factor = torch.eye(*shape, dtype=torch.float64) if tied else factor
    expected = torch.linalg.svdvals(factor)[:10]
    for tracked in (False, True):
        g = LowRankGaussian(
            *placed(torch.zeros(shape[0]), factor.requires_grad_(tracked), torch.ones(shape[0]))
        )
        short = g.truncate(10)
        assert_close(short.cov_factor.T @ short.cov_factor, torch.diag(expected**2))
        assert_close(short.variance, g.variance)
