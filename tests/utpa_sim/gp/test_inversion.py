import numpy as np
import pandas as pd
import pytest
from pytest import approx
from scipy import special, stats

import utpa_sim as ut
from utpa_sim import gp

PAPER = gp.paper_problem("text").model


@pytest.mark.parametrize(("offset", "sd"), [(0, 0.5), (0, 1e-6), (1e9, 0.5)])
def test_a_line_and_normals_give_the_conjugate_normal(offset, sd):
    def line(rows):
        return 2 * (rows[:, 0] - offset) + 1, 0.36 * sd**2

    d = gp.invert(line, ut.normal(4, 0.8 * sd), ut.normal(offset, 2))
    variance = 1 / (1 / 4 + 4 / sd**2)
    assert d.mean() - offset == approx(variance * 6 / sd**2, abs=1e-3 * variance**0.5)
    assert d.var() == approx(variance, rel=2e-3)
    assert d.modes() == approx([d.mean()], abs=0.02 * d.std())


@pytest.mark.slow
@pytest.mark.parametrize(
    ("reading", "likelihood"),
    [
        (0.5, lambda m, s: stats.norm.pdf(0.5, m, s)),
        (ut.normal(0.5, 0.2), lambda m, s: stats.norm.pdf(0.5, m, np.hypot(s, 0.2))),
        (ut.uniform(0, 1), lambda m, s: special.ndtr((1 - m) / s) - special.ndtr(-m / s)),
        (ut.discrete([-1, 1]), lambda m, s: stats.norm.pdf(1, m, s) + stats.norm.pdf(-1, m, s)),
        (
            ut.mixture([ut.normal(-1, 0.05), ut.normal(1, 0.1)], [0.5, 0.5]),
            lambda m, s: stats.norm.pdf(-1, m, np.hypot(s, 0.05)) + stats.norm.pdf(1, m, np.hypot(s, 0.1)),
        ),
    ],
)
def test_any_reading_matches_a_dense_grid(reading, likelihood):
    x = np.linspace(PAPER.data.inputs.min(), PAPER.data.inputs.max(), 100_001)
    mean, variance = PAPER.predict(x, noisy=True)
    below = np.cumsum(likelihood(mean, np.sqrt(variance)))
    assert gp.invert(PAPER, reading, warn=False).cdf(x) == approx(below / below[-1], abs=3e-4)


@pytest.mark.parametrize("sd", [0.02, 1e-7])
def test_every_crossing_is_a_peak_weighted_by_its_slope(sd):
    def cubic(rows):
        return rows[:, 0] * (rows[:, 0] - 1) * (rows[:, 0] + 3), 0.0

    d = gp.invert(cubic, ut.normal(0, sd), ut.uniform(-5, 5))
    weights = 1 / np.array([12, 3, 4])
    assert d.modes() == approx([-3, 0, 1], abs=sd / 50)
    assert [peak.probability for peak in d.peaks] == approx(weights / weights.sum(), abs=1e-3)
    assert np.ptp(d.peaks[1].interval) == approx(2 * 1.96 * sd / 3, rel=0.01)
    assert d.pdf(0.0) == approx(0.5 * stats.norm.pdf(0, 0, sd / 3), rel=0.01)


def test_a_reading_that_only_touches_the_curve_is_found():
    d = gp.invert(lambda rows: ((rows[:, 0] - 0.12345) ** 2, 0.0), ut.normal(0, 1e-9), ut.uniform(-5, 5))
    assert d.mean() == approx(0.12345, abs=1e-6)
    assert d.var() == approx(2**0.5 * 1e-9 * special.gamma(0.75) / special.gamma(0.25), rel=0.02)


def test_a_calibrations_intervals_cover_the_truth():
    rng, hits = np.random.default_rng(0), 0
    x = np.linspace(0, 10, 60)
    for _ in range(100):
        model = gp.GaussianProcess(gp.SquaredExponential(9, 6), 0.05**2)
        model.fit(x, np.sqrt(1 + x) + rng.normal(0, 0.05, 60))
        truth = rng.uniform(0, 10)
        low, high = gp.invert(model, np.sqrt(1 + truth) + rng.normal(0, 0.05), warn=False).interval(0.8)
        hits += low < truth < high
    assert 70 <= hits <= 90


@pytest.fixture(scope="module")
def plane():
    frame = pd.DataFrame(np.random.default_rng(0).uniform(0, 3, (30, 2)), columns=["a", "b"])
    return gp.GaussianProcess(gp.Linear(10), 1e-4).fit(frame, frame.a + 2 * frame.b)


def test_the_unknown_is_the_input_that_is_left_open(plane):
    assert gp.invert(plane, 4.0, {"b": 1.0}).mean() == approx(2, abs=1e-3)
    assert gp.invert(plane, 4.0, [1.0, None]).mean() == approx(1.5, abs=1e-3)
    assert gp.invert(plane, 4.0, [ut.discrete([1, 2, 3]), 1.0]).pmf(2) == approx(1)


def test_a_doubtful_answer_comes_with_a_warning(plane):
    with pytest.warns(gp.ExtrapolationWarning, match="may lie beyond"):
        gp.invert(plane, ut.normal(2, 0.2), {"b": 1.0})
    with pytest.warns(gp.ExtrapolationWarning, match="100 % of the answer lies outside"):
        gp.invert(plane, 9.0, [ut.uniform(0, 10), 1.0])
    with pytest.warns(gp.ExtrapolationWarning, match="4.0 sd from the nearest"):
        gp.invert(lambda rows: (np.sin(rows[:, 0]), 0.01), 1.4, ut.uniform(0, 3))


@pytest.mark.parametrize(
    ("reading", "x", "cause"),
    [
        (50, {"b": 1}, "no value of the input gives a reading of 50"),
        (4, None, "2 are unknown"),
        (4, [1, 1], "0 are unknown"),
        ([4, 5], {"b": 1}, "one reading"),
        (np.nan, {"b": 1}, "finite"),
        (4, {"b": 1, "c": 2}, "no input 'c'"),
    ],
)
def test_an_impossible_question_is_refused(plane, reading, x, cause):
    with pytest.raises(ut.UncertaintyError, match=cause):
        gp.invert(plane, reading, x)
