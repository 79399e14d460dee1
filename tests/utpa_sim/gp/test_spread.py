import numpy as np
import pytest
from pytest import approx

import utpa_sim as ut
from utpa_sim import gp


def test_the_parts_match_gauss_hermite_and_sum_to_the_outputs_variance():
    model, x = gp.paper_problem("text").model, ut.normal(1, 0.8)
    nodes, weights = np.polynomial.hermite_e.hermegauss(100)
    mean, variance = model.predict(1 + 0.8 * nodes)
    split = gp.split_variance(model, x)
    expected = np.cov(mean, aweights=weights, bias=True).item(), np.average(variance, weights=weights), 0.01
    assert (split.input, split.model, split.noise) == approx(expected, rel=1e-5)
    assert split.by_input == approx([split.input])
    assert split.total == approx(gp.propagate(model, x, noisy=True).var(), rel=1e-4)
    assert gp.split_variance(model, x, noisy=False).total == approx(gp.propagate(model, x).var(), rel=1e-4)
    assert gp.split_variance(model, 1.0).shares["input"] == 0


def test_the_inputs_part_is_split_by_input():
    def model(rows):
        return 2 * rows[:, 0] + rows[:, 1] * (1 + rows[:, 3]), 0.5

    split = gp.split_variance(model, [ut.normal(), ut.normal(), 7.0, ut.normal()], noise_variance=0.25)
    assert (split.input, split.model, split.noise) == approx((6, 0.5, 0.25), rel=0.01)
    assert split.by_input == approx([4, 1, 0, 0], abs=0.06)
    assert split.by_input_total == approx([4, 2, 0, 1], abs=0.06)


def test_inputs_that_cannot_be_told_apart_still_give_the_three_parts():
    z = ut.normal()
    split = gp.split_variance(lambda rows: (rows.sum(1), 1.0), [z, z**2])
    assert (split.input, split.model) == approx((3, 1), rel=0.01)
    assert np.isnan(split.by_input).all() and "depend on one another" in split.method


@pytest.mark.parametrize("sd", [None, 2.0])
def test_each_gain_is_what_a_refit_with_that_observation_removes(sd):
    x, uncertain = np.array([-3.0, -2, -1, 0, 3]), ut.normal(0.5, 1)
    model = gp.GaussianProcess(gp.Matern(2.5, 25), 0.3)
    before = gp.split_variance(model.fit(x, x, target_sd=sd), uncertain).model
    best, tried = gp.next_observation(model, uncertain), gp.next_observation(model, uncertain, [-1, 1.2, 2.5])
    assert 0.8 < best.point[0] < 1.8 and best.gain > 0.999 * tried.gain and tried.point == [1.2]
    for z, gain in [*zip(tried.candidates, tried.gains, strict=True), (best.point, best.share * before)]:
        model.fit(np.append(x, z), np.append(x, 0), target_sd=sd)
        assert before - gp.split_variance(model, uncertain).model == approx(gain, rel=1e-3)


def test_the_choice_does_not_depend_on_the_targets_units():
    x = np.random.default_rng(0).uniform(-2, 2, (20, 2))
    model, point = gp.GaussianProcess(gp.Matern(), 0.01, normalize=True), [ut.normal(), ut.uniform(0, 1)]
    small, large = (gp.next_observation(model.fit(x, unit * x[:, 0]), point) for unit in (1, 1000))
    assert (large.point, large.gain, large.share) == (
        approx(small.point),
        approx(1e6 * small.gain),
        approx(small.share),
    )


def test_a_function_has_no_covariance_to_choose_by():
    with pytest.raises(ut.UncertaintyError, match="covariance between points"):
        gp.next_observation(lambda rows: (rows[:, 0], 1), ut.normal())
