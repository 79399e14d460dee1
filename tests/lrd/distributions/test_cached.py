"""A cached distribution answers as the plain one does, with fewer passes over its factor."""

import pytest
import torch
from devices import assert_close, placed

import lrd
from lrd.distributions import blocks, spectrum


def random_gaussian(size, rank):
    drawn = placed(torch.randn(size, rank + 2, generator=torch.Generator().manual_seed(0)))
    return lrd.LowRankGaussian(drawn[:, 0], drawn[:, 2:], drawn[:, 1].exp())


def answers(g):
    return [g.variance, *g.directions(3), g.angle_bounds(3), g.independent().entropy()]


@pytest.mark.parametrize(("size", "rank"), [(50, 6), (6, 50), (50, 0)])
def test_its_answers_are_the_same(size, rank):
    g = random_gaussian(size, rank)
    assert all(map(torch.equal, answers(g.cached()), answers(g)))


def test_a_second_round_of_questions_takes_no_gram_matrix_or_variances(monkeypatch):
    g = random_gaussian(50, 6).cached()
    first = answers(g)
    for module, name in ((blocks, "gram"), (spectrum, "gram"), (blocks, "row_squares")):
        monkeypatch.setattr(module, name, None)
    assert all(map(torch.equal, answers(g), first))


def test_a_second_density_does_not_multiply_the_factor_by_itself_again():
    g, values = random_gaussian(2000, 50), torch.ones(2, 2000)
    expected = random_gaussian(2000, 50).log_prob(values)
    g.entropy()
    with torch.profiler.profile(record_shapes=True) as profile:
        assert_close(g.log_prob(values, missing="marginalize"), expected)
    products = [event.input_shapes[0] for event in profile.events() if event.name == "aten::baddbmm_"]
    assert {tuple(shape[1:]) for shape in products} == {(50, 2)}


def test_the_original_still_follows_its_tensors():
    g = random_gaussian(50, 6)
    before = g.cached().variance
    g.cov_diag.add_(1)
    assert_close(g.variance, before + 1)


def test_parameters_that_change_in_place_are_factorised_again():
    loc, factor, diag = torch.zeros(5), torch.ones(5, 2), torch.ones(5)
    g, value = lrd.LowRankGaussian(loc, factor, diag).cached(), torch.arange(5.0)
    for changed in (factor, diag, loc):
        dense = torch.distributions.MultivariateNormal(loc, factor @ factor.T + diag.diag())
        assert_close((g.log_prob(value), g.variance), (dense.log_prob(value), dense.variance))
        changed += 1
