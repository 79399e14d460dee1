"""A table of quantiles, in Python and in a formula."""

import numpy as np
import pytest
from scipy import stats

import utpa_sim as ut
from utpa_sim.formula.calculation import Calculation


def typed(text):
    return Calculation("x", {"x": text}).inputs()["x"]


def test_it_is_the_histogram_between_its_values():
    oracle = stats.rv_histogram(([0.1, 0.6, 0.3], [-1, 2, 3, 10]), density=False)
    levels = np.array([0.02, 0.1, 0.5, 0.7, 0.99])
    for value in (
        ut.from_cdf([-1, 2, 3, 10], [0, 0.1, 0.7, 1]),
        typed("cdf([-1, 2, 3, 10], [0, 0.1, 0.7, 1])"),
    ):
        found = ut.evaluate(value)
        np.testing.assert_allclose(found.ppf(levels), oracle.ppf(levels), atol=1e-9)
        assert (found.mean(), found.std()) == pytest.approx((oracle.mean(), oracle.std()))


def test_a_repeated_value_is_a_point_mass():
    assert ut.evaluate(typed("cdf([0, 0, 0, 4], [0, 0.3, 0.6, 1])")).cdf(0) == pytest.approx(0.6)
    assert ut.evaluate(2 * typed("cdf([0, 0, 3, 3], [0, 0.3, 0.6, 1])")).mean() == pytest.approx(3.3)
    assert ut.evaluate(typed("cdf([7, 7], [0, 1])")).support() == (7, 7)


@pytest.mark.parametrize(
    "text",
    [
        "cdf(1)",
        "cdf([1, 2, 3], [0, 1])",
        "cdf([2, 1], [0, 1])",
        "cdf([1, 2], [0.1, 1])",
        "cdf(1, 2, 0, 1, set=1)",
    ],
)
def test_what_is_no_such_table_is_refused(text):
    with pytest.raises(ut.UncertaintyError, match="probabilit"):
        typed(text)
