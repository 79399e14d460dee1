"""Lower ranks taken from one truncation, against truncating anew."""

from dataclasses import replace

import pytest
import torch
from torch.testing import assert_close

import lrd
from lrd.distributions.calibration import Calibration
from lrd.posterior.ranks import Ranks


@pytest.mark.parametrize("part", ["joint", "aleatoric", "epistemic"])
@pytest.mark.parametrize("samples", [1, 2, 8, 12], ids=lambda count: f"T={count}")
def test_every_rank_has_the_columns_and_the_diagonal_of_its_own_truncation(samples, part):
    """With these T a part has fewer columns than are kept, just as many, or more."""
    drawn = torch.randn(samples, 200, 5, dtype=torch.float64, generator=torch.Generator().manual_seed(0))
    plain = lrd.combine(drawn[..., 0], drawn[..., 1:4], drawn[..., 4].exp(), rank=None)
    u = replace(plain, calibration=Calibration(factor_scale=2.0, diagonal_scale=0.5))
    ranks = Ranks(u, part, 8)
    for rank in (0, 1, 4, 8):
        found, wanted = ranks.at(rank), getattr(u.with_rank(rank), part)
        assert_close(found.cov_factor, wanted.cov_factor)
        assert_close(found.cov_diag, wanted.cov_diag)
    with pytest.raises(lrd.LrdError, match="rank"):
        ranks.at(9)
