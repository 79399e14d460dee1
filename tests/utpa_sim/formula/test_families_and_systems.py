"""SciPy's distributions by name, uncertain parameters, log-normals by their moments, and several unknowns."""

import math

import numpy as np
import pytest
from pytest import approx
from scipy import optimize, stats

import utpa_sim as ut
from utpa_sim import formula
from utpa_sim.formula import Calculation, FormulaError
from utpa_sim.formula.formula import Formula


def evaluated(text, **inputs):
    """Checks the exported script on the way."""
    calculation, namespace = Calculation(text, inputs), {"print": lambda *_: None}
    exec(calculation.script(r=64), namespace)  # noqa: S102
    found = ut.evaluate(calculation.uncertain(), r=64)
    assert namespace["distribution"].mean() == approx(found.mean(), rel=1e-3)
    return found


@pytest.mark.parametrize(
    ("text", "frozen"),
    [
        ("weibull_min(1.5, scale=20)", stats.weibull_min(1.5, scale=20)),
        ("gumbel_r(10, 2)", stats.gumbel_r(10, 2)),
        ("binom(n=10, p=0.3)", stats.binom(10, 0.3)),
        ("truncnorm(-1, 2, 5, 0.5)", stats.truncnorm(-1, 2, 5, 0.5)),
        ("weibull_min(k, scale=20)", stats.weibull_min(2, scale=20)),
        ("lognormal(mean=10, sd=3)", stats.lognorm(math.log(1.09) ** 0.5, scale=10 / 1.09**0.5)),
    ],
)
def test_scipys_distributions_by_name(text, frozen):
    found = evaluated(text, k="2")
    assert (found.mean(), found.std(), found.median()) == approx(
        (frozen.mean(), frozen.std(), frozen.median()), rel=2e-3
    )


@pytest.mark.parametrize(
    ("text", "mean", "variance"),  # by the law of total variance; u is uniform from 2 to 4
    [
        ("normal(u, 2)", 3, 4 + 1 / 3),
        ("uniform(0, u)", 1.5, 28 / 36 + 1 / 12),
        ("triangular(0, u, 6)", 3, (36 + 28 / 3 - 18) / 18 + 1 / 27),
        ("gamma(u, 2)", 6, 12 + 4 / 3),
        ("poisson(u)", 3, 3 + 1 / 3),
        ("binom(10, u / 10)", 3, 3 - 28 / 30 + 1 / 3),
        ("rayleigh(scale=u)", 3 * (math.pi / 2) ** 0.5, 56 / 3 - 4.5 * math.pi),
        ("lognormal(mean=u, sd=1)", 3, 1 + 1 / 3),
        ("normal(u, 2) - u + 1", 1, 4),
    ],
)
def test_uncertain_parameters(text, mean, variance):
    found = evaluated(text, u="uniform(2, 4)")
    assert (found.mean(), found.var()) == approx((mean, variance), rel=0.01)


def test_a_distributions_own_scatter_has_a_row_in_the_budget():
    budget = formula.budget(Calculation("normal(m, 4)", {"m": "1 ± 3"}), r=32)
    assert {row.name: row.contribution for row in budget.rows} == approx(
        {"m": 3, "scatter of normal(m, 4)": 4}
    )


def test_the_same_in_python():
    shape = ut.uniform(2, 4)
    for value in ut.from_scipy(stats.gamma, shape, scale=2), ut.from_scipy(stats.gamma(shape, scale=2)):
        assert ut.evaluate(value, r=64).var() == approx(12 + 4 / 3, rel=0.01)
    found = ut.evaluate(ut.lognormal(mean=10, sd=3))
    assert (found.mean(), found.std()) == approx((10, 3))
    assert ut.evaluate(ut.from_scipy(stats.gamma, shape - 3), r=64, warn=False).undefined == approx(
        0.5, abs=0.01
    )
    for wrong in {"mean": 1}, {"mu": 1, "mean": 1, "sd": 1}, {"mean": -1, "sd": 1}:
        with pytest.raises(ut.UncertaintyError, match="mean"):
            ut.lognormal(**wrong)


def test_several_unknowns_solve_their_equations_at_every_point():
    a, b = ut.normal(6, 0.3), ut.uniform(0.5, 1.5)
    x, y = ut.root(lambda x, y: [x * y - a, 1e9 * (np.exp(x - y) - b)], [0, 0], [10, 10])
    same = ut.root(lambda v: [v[0] * v[1] - a, np.exp(v[0] - v[1]) - b], 0, [10, 10])
    draws = ut.sample([x, y, a, b, same[1]], 200)
    assert draws[0] * draws[1] == approx(draws[2]) and np.exp(draws[0] - draws[1]) == approx(draws[3])
    assert draws[4] == approx(draws[1])
    outside = ut.root(lambda x, y: [x + y - a, x - y], [0, 0], [3, 3])
    assert ut.evaluate(outside[0], r=64, warn=False).undefined == approx(0.5, abs=0.01)


def test_a_small_root_in_a_wide_box():
    k = 1.8e-5 * ut.lognormal(0, 0.1)
    h, _ = ut.root(lambda h, acid: [h * h - k * acid, h + acid - 0.1], [0, 0], [1, 1])
    expected = optimize.brentq(lambda h: h * h - 1.8e-5 * (0.1 - h), 0, 1)
    assert ut.evaluate(h, r=64).median() == approx(expected, rel=1e-3)


def test_several_unknowns_as_typed():
    text = "x, y = root([x^2 + y^2 = r^2, y = k*x], [x, y], [0, 0], [9, 9])"
    assert Formula(text).names == ("r", "k") and Formula(text)({"r": 5, "k": 0.75}) == approx([4, 3])
    assert evaluated(f"{text}; x + y", r="5 ± 0.1", k="0.75").std() == approx(0.14, rel=1e-3)


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("readings(5.1)", "at least two readings"),
        ("paired(1)", "at least two readings"),
        ("discrete()", "Give the values"),
        ("T = 25 ± 1; alpha(T - 20)", "For a product"),
        ("weibull(2)", "Did you mean weibull_m"),
        ("weibull_min(-1)", "not valid"),
        ("weibull_min(1, 2, 3, 4)", "c, loc, scale"),
        ("binom(1e12, 0.5)", "too slow"),
        ("levy_stable(1.5, 0)", "too slow"),
        ("lognormal(mean=1, sigma=1)", "mean, sd"),
        ("x, y = root([x^2 + y^2 = 1, y = x], [x, y], [-2, -2], [2, 2])", "several roots"),
        ("x, y = root([x + y = 1, x + y = 2], [x, y], [-2, -2], [2, 2])", "no single root"),
        ("x, y = root([x + y = 1], [x, y], [0, 0], [2, 2])", "For several unknowns"),
        ("x, y = 3", "For several unknowns"),
    ],
)
def test_what_cannot_be_computed_says_why(text, message):
    with pytest.raises(FormulaError, match=message):
        Calculation(text).uncertain()
