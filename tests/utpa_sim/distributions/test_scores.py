import math
import pickle

import numpy as np
import pytest
from pytest import approx
from scipy import integrate, special, stats

import utpa_sim as ut
from utpa_sim.distributions import laws
from utpa_sim.distributions.piecewise import Law
from utpa_sim.distributions.quantiles import normal_mass, quantiles_at, truncated


@pytest.mark.parametrize("exact", [False, True])
def test_quantiles_hold_far_beyond_the_knots(exact):
    scores = np.array([-30, -9, -1, 0.5, 9, 30])
    expected = -special.log_ndtr(-scores)
    assert quantiles_at(laws.exponential(), scores, exact) == approx(expected, rel=1e-5, abs=0)


@pytest.mark.parametrize(("low", "width"), [(1, 1e-4), (1, 1e-13), (-30, 1e-3), (8, 5), (-1, 3), (20, 0.01)])
def test_the_mass_of_an_interval_keeps_its_digits(low, width):
    expected = integrate.quad(stats.norm.pdf, low, low + width, epsabs=0)[0]
    assert normal_mass(low, low + width) == approx(expected, rel=1e-9, abs=0)


@pytest.mark.parametrize("ends", [(8, math.inf), (-math.inf, -30), (-1, 2), (1, 1.001)])
def test_a_truncated_normal_has_scipys_moments(ends):
    law, truth = truncated(laws.normal(), [ends]), stats.truncnorm(*ends)
    assert law.mean == approx(truth.mean(), rel=1e-6)
    assert law.variance == approx(truth.var(), rel=1e-3)


def test_intervals_are_weighed_by_their_mass():
    law = truncated(laws.normal(), [(-math.inf, -6), (6.1, math.inf)])
    assert law.cdf(0.0) == approx(1 / (1 + stats.norm.sf(6.1) / stats.norm.sf(6)))


def test_a_uniform_and_a_die_are_cut_exactly():
    for ends in ([0.25e-5, 2e-5], [0.7, 0.9]):
        assert truncated(laws.uniform(), [special.ndtri(ends)]).knots == approx(ends, rel=1e-12)
    die = truncated(Law.of_points(np.arange(1.0, 7)), [special.ndtri([2 / 6, 5 / 6])])
    assert die.is_discrete
    assert np.array(die.points()) == approx(np.array([[3, 4, 5], [1 / 3] * 3]))


def test_a_result_with_formulas_behind_it_can_go_to_another_process():
    assert len(pickle.dumps(ut.evaluate(ut.laplace()))) > 1000
