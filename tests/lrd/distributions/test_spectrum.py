"""The largest eigenpairs, against matrices that are built from their spectrum."""

import pytest
import torch
from devices import assert_close, current, placed

import lrd
from lrd.distributions.spectrum import largest_eigenpairs

SIZE = 1024
STEPS = torch.arange(SIZE, dtype=torch.float64)
FALLING = {
    "power law": (1 + STEPS) ** -3,
    "each value ten times": 0.5 ** (STEPS // 10),
    "fewer than are asked for": (STEPS < 5).double(),
}


@pytest.fixture(scope="module")
def axes():
    noise = torch.randn(SIZE, SIZE, dtype=torch.float64, generator=torch.Generator().manual_seed(1))
    return torch.linalg.qr(noise).Q


def assert_are_the_largest(spectrum, axes):
    values, vectors = largest_eigenpairs(placed(axes * spectrum @ axes.T), 20, 1e-12)
    assert_close(values, spectrum[:20], rtol=1e-9, atol=1e-14)
    assert_close(vectors.T @ vectors, torch.eye(20, dtype=torch.float64))
    assert_close(vectors * values @ vectors.T, axes[:, :20] * spectrum[:20] @ axes[:, :20].T)


@pytest.mark.parametrize("name", FALLING)
def test_a_falling_spectrum_needs_no_whole_decomposition(name, axes, monkeypatch):
    sizes, eigh = [], torch.linalg.eigh
    monkeypatch.setattr(torch.linalg, "eigh", lambda matrix: sizes.append(len(matrix)) or eigh(matrix))
    assert_are_the_largest(FALLING[name], axes)
    assert max(sizes) < SIZE / 8


def test_a_flat_spectrum_is_right_too(axes):
    assert_are_the_largest(2 - STEPS / SIZE, axes)


def test_a_wide_factor_truncates_as_its_svd_and_a_lower_rank_has_the_same_first_columns(axes):
    exact = axes * FALLING["power law"].sqrt()
    g = lrd.LowRankGaussian(torch.zeros(SIZE), exact.repeat(1, 2).float() / 2**0.5, torch.zeros(SIZE))
    g = g.to(current())
    state, cut = torch.get_rng_state(), g.truncate(16)
    assert torch.equal(state, torch.get_rng_state())
    assert_close(cut.cov_factor.abs(), exact[:, :16].abs().float(), rtol=0, atol=1e-7)
    assert_close(cut.variance, g.variance, rtol=1e-5, atol=0)
    assert_close(g.truncate(4).cov_factor, cut.cov_factor[:, :4], rtol=0, atol=1e-7)
