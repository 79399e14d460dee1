"""Fitted curves against NIST's certified results, the GUM, GTC, SciPy and closed forms."""

import json
import math
from pathlib import Path

import GTC
import numpy as np
import pandas as pd
import pytest
from pytest import approx
from scipy import optimize, stats

import utpa_sim as ut
from utpa_sim.analysis.inputs import single_node
from utpa_sim.metrology.estimates import estimates_of

pytestmark = pytest.mark.filterwarnings("error")

NIST = json.loads(Path(__file__).with_name("nist.json").read_text())
X, Y = np.array([1.0, 2, 3, 4, 5, 6]), np.array([2.1, 3.9, 6.2, 7.8, 10.3, 11.9])
BARS = np.array([0.1, 0.1, 0.2, 0.2, 0.3, 0.4])


def line(x, a, b):
    return a + b * x


def decay(x, a, k):
    return a * np.exp(-k * x)


def polynomial(x, *b):
    return sum(each * x**k for k, each in enumerate(b))


MODELS = {
    "Misra1a": lambda x, a, b: a * (1 - np.exp(-b * x)),
    "BoxBOD": lambda x, a, b: a * (1 - np.exp(-b * x)),
    "MGH09": lambda x, a, b, c, d: a * (x**2 + x * b) / (x**2 + x * c + d),
    "MGH10": lambda x, a, b, c: a * np.exp(b / (x + c)),
    "Thurber": lambda x, *b: polynomial(x, *b[:4]) / polynomial(x, 1, *b[4:]),
    "Rat42": lambda x, a, b, c: a / (1 + np.exp(b - c * x)),
    "Rat43": lambda x, a, b, c, d: a / (1 + np.exp(b - c * x)) ** (1 / d),
    "Eckerle4": lambda x, a, b, c: a / b * np.exp(-0.5 * ((x - c) / b) ** 2),
    "Bennett5": lambda x, a, b, c: a * (b + x) ** (-1 / c),
    "Longley": lambda x, *b: b[0] + np.dot(b[1:], x),
    "Wampler5": polynomial,
    "Filip": polynomial,
}


def first_order(value):
    """A budget's value, standard uncertainty and degrees of freedom, without the rest of its work."""
    found = estimates_of([single_node(value, "the result")])
    return found.values.item(), found.uncertainties.item(), found.dof.item()


@pytest.mark.parametrize("name", MODELS)
def test_nists_certified_values_from_every_start(name):
    problem, tolerance = NIST[name], 1e-5 if name in ("Filip", "Wampler5") else 1e-7
    for start in problem["starts"]:
        fit = ut.curve_fit(MODELS[name], problem["x"], problem["y"], start)
        assert fit.values == approx(problem["values"], rel=tolerance, abs=0)
        assert np.sqrt(np.diag(fit.covariance)) == approx(problem["sds"], rel=tolerance, abs=0)
        assert fit.dof == len(problem["y"]) - len(start)


@pytest.mark.parametrize("name", ["Misra1a", "BoxBOD", "Eckerle4", "Rat42"])
def test_starting_values_are_found(name):
    fit = ut.curve_fit(MODELS[name], NIST[name]["x"], NIST[name]["y"])
    assert fit.values == approx(NIST[name]["values"], rel=1e-6)


def test_a_prediction_keeps_its_digits_where_the_parameters_cancel():
    x, y = np.array(NIST["Filip"]["x"]), NIST["Filip"]["y"]
    fit = ut.curve_fit(polynomial, x, y, np.ones(11))
    centred = ut.curve_fit(polynomial, (x + 6) / 3, y, np.ones(11))
    expected = centred.curve(1 / 3), centred.standard_error(1 / 3), 71
    assert first_order(fit(-5)) == approx(expected, rel=1e-3)


def test_the_gums_thermometer():
    shown = [21.521, 22.012, 22.512, 23.003, 23.507, 23.999, 24.513, 25.002, 25.503, 26.010, 26.511]
    corrections = [-0.171, -0.169, -0.166, -0.159, -0.164, -0.165, -0.156, -0.157, -0.159, -0.161, -0.160]
    fit = ut.curve_fit(lambda t, y1, y2: y1 + y2 * (t - 20), shown, corrections)
    assert repr(fit) == "Fit(y1 = -0.1712 ± 0.0029, y2 = 0.00218 ± 0.00067; 9 degrees of freedom)"
    y1, y2 = fit.parameters
    for value in fit(30), y1 + 10 * y2:
        budget = ut.budget(value, r=64)
        assert str(ut.rounded(budget.value, budget.standard_uncertainty)) == "-0.1494 ± 0.0041"
        assert (budget.dof, budget.correlation[0, 1]) == approx((9, -0.930), abs=5e-4)
        assert {row.name: row.coefficient for row in budget.rows} == approx({"y1": 1, "y2": 10})
        assert budget.verdict.adequate


def test_a_line_matches_gtc():
    ours, theirs = ut.curve_fit(line, X, Y), GTC.type_a.line_fit(X, Y)
    (a, b), (their_a, their_b) = ours.parameters, theirs.a_b
    other = ut.from_readings([1.0, 1.2, 1.1, 0.9]), GTC.type_a.estimate([1.0, 1.2, 1.1, 0.9])
    for value, expected in [
        (ours(4.5), their_a + their_b * 4.5),
        (a / b * other[0], their_a / their_b * other[1]),
        (ours.invert([7.0, 7.2]), theirs.x_from_y([7.0, 7.2])),
        (ours.invert(7.0) - ours.invert(3.0), theirs.x_from_y([7.0]) - theirs.x_from_y([3.0])),
    ]:
        assert first_order(value) == approx((expected.x, expected.u, expected.df), rel=1e-4)


@pytest.mark.parametrize("absolute", [False, True])
@pytest.mark.parametrize("sigma", [BARS, np.diag(BARS**2) + 0.01])
def test_error_bars_mean_what_they_do_in_scipy(sigma, absolute):
    values, covariance = optimize.curve_fit(decay, X, Y, [2, -0.3], sigma, absolute, ftol=1e-14, xtol=1e-14)
    fit = ut.curve_fit(decay, X, Y, [2, -0.3], sigma, absolute)
    assert fit.values == approx(values, rel=1e-5) and fit.covariance == approx(covariance, rel=1e-4)
    expected = values[1], covariance[1, 1] ** 0.5, math.inf if absolute else 4
    assert first_order(fit.parameters[1]) == approx(expected, rel=1e-4)


def test_pearsons_points_with_yorks_weights():
    x = [0, 0.9, 1.8, 2.6, 3.3, 4.4, 5.2, 6.1, 6.5, 7.4]
    y = [5.9, 5.4, 4.4, 4.6, 3.5, 3.7, 2.8, 2.8, 2.4, 1.5]
    dx = np.array([1000, 1000, 500, 800, 200, 80, 60, 20, 1.8, 1]) ** -0.5
    dy = np.array([1, 1.8, 4, 8, 20, 20, 70, 70, 100, 500]) ** -0.5
    fit = ut.curve_fit(line, x, y, sigma=dy, x_sigma=dx, absolute_sigma=True)
    theirs = GTC.type_a.line_fit_wtls(x, y, dx, dy)
    assert [*fit.values, fit.chi_squared] == approx([*map(GTC.value, theirs.a_b), theirs.ssr], rel=1e-5)
    assert fit.standard_errors == approx([0.29497, 0.057985], rel=1e-4)  # York's


def test_error_bars_in_x_on_a_curve_match_a_fit_of_every_x():
    y = np.array([4.9, 3.5, 2.2, 1.7, 1.05, 0.8])

    def misses(v):
        return np.append((decay(v[2:], *v[:2]) - y) / 0.05, (v[2:] - X) / BARS)

    whole = optimize.least_squares(misses, [7, 0.4, *X], "3-point", xtol=1e-15, ftol=1e-15, gtol=1e-15)
    fit = ut.curve_fit(decay, X, y, sigma=0.05, x_sigma=BARS)
    assert fit.values == approx(whole.x[:2], rel=1e-6)
    assert fit.covariance == approx(np.linalg.inv(whole.jac.T @ whole.jac)[:2, :2] * whole.cost / 2, rel=1e-4)


def test_a_lines_intervals_are_students_and_fiellers():
    fit, t = ut.curve_fit(line, X, Y + 0.8 * np.array([1, -1, 0, 1, -1, 0])), stats.t.ppf(0.975, 4)
    centre, error = fit.values @ [1, 8], np.sqrt([1, 8] @ fit.covariance @ [1, 8])
    assert ut.evaluate(fit(8), r=256).interval() == approx(centre + t * error * np.array([-1, 1]), rel=1e-3)
    for x in ut.evaluate(fit.invert([11.0, 11.2]), r=256).interval():
        spread = np.sqrt([1, x] @ fit.covariance @ [1, x] + fit.scale**2 / 2)
        assert abs(11.1 - fit.values @ [1, x]) / spread == approx(t, rel=5e-3)


def test_a_curved_models_parameters_follow_its_curvature():
    kelvin = np.linspace(300, 350, 8)
    rates = 1e7 * np.exp(-5000 / kelvin) + 0.2 * np.array([1, -1, 0.5, 1, -1.5, 0, 1, -0.5])
    fit = ut.curve_fit(lambda t, a, e: a * np.exp(-e / t), kelvin, rates)
    by_logarithm = ut.curve_fit(lambda t, log_a, e: np.exp(log_a - e / t), kelvin, rates, [16, 5000])
    a, e = fit.parameters
    expected = np.exp(ut.evaluate(by_logarithm.parameters[0], r=256).interval())
    assert ut.evaluate(a, r=256).interval() == approx(expected, rel=0.15)
    assert ut.evaluate(fit(320), r=128).interval() == approx(by_logarithm.band(320), rel=2e-3)
    # With a straight t for a, this interval would reach below zero.
    assert ut.evaluate(a * np.exp(-e / 320), r=128).interval() == approx(by_logarithm.band(320), rel=0.1)


def test_uncertain_places_and_readings_and_arrays():
    fit, x = ut.curve_fit(line, pd.Series(X), pd.Series(Y)), ut.normal(3, 0.5)
    a, b = fit.parameters
    differences = [fit(x) - (a + b * x), fit([1, 2])[1] - fit(2), fit(ut.array([x, 2]))[1] - fit(2)]
    assert np.abs(ut.sample(differences, 100)).max() < 1e-9
    assert np.abs(ut.sample(fit.invert(fit(2.5)), 100) - 2.5).max() < 1e-6
    assert first_order(fit.invert(ut.constant(0))) == approx(first_order(-a / b), rel=1e-4)
    assert fit.invert([[3.0, 3.1], [9.0, 9.1], [5.0, 5.0]]).shape == (3,)


def test_a_reading_scatters_like_the_standards_near_it():
    fit = ut.curve_fit(line, X, Y, sigma=BARS, absolute_sigma=True)
    for options, expected in ({}, 0.3), ({"sigma": 0.05}, 0.05):
        budget = ut.budget(fit.invert(np.full(4, fit.curve(5)), **options), r=32)
        assert (budget.value, budget["reading"].standard_uncertainty) == approx((5, expected / 2))


def test_a_curve_that_turns_or_levels_off():
    arch = ut.curve_fit(polynomial, X, [5.1, 7.9, 9.0, 8.1, 4.9, 0.1], [1, 1, 1])
    with pytest.raises(ut.UncertaintyError, match="more than once"):
        arch.invert(7)
    with pytest.raises(ut.UncertaintyError, match="does not reach"):
        arch.invert(10)
    assert first_order(arch.invert(8, within=(3, 6)))[0] == approx(4, abs=0.05)
    with pytest.raises(ut.UncertaintyError, match="flat"):
        ut.curve_fit(line, X, np.ones(6)).invert(1)
    with pytest.warns(ut.UndefinedWarning):
        ut.evaluate(arch.invert(8.95, within=(3, 6)), r=64)


def test_awkward_models_and_data():
    exact = ut.curve_fit(line, X, 2 * X)
    assert exact.values == approx([0, 2], abs=1e-12)
    assert ut.evaluate(exact.invert(5), r=32).interval() == approx((2.5, 2.5))
    assert ut.curve_fit(lambda x, c: c, X, Y).standard_errors == approx([stats.sem(Y)])
    plain = ut.curve_fit(lambda x, a, b: [a * math.log(b * each) for each in x], X, Y)
    assert plain.curve(first_order(plain.invert(-20))[0]) == approx(-20)
    late = ut.curve_fit(line, X + 1.7e9, Y)
    assert late.standard_error(1.7e9 + 3) == approx(ut.curve_fit(line, X, Y).standard_error(3), rel=1e-4)
    tiny = ut.curve_fit(decay, X * 1e-9, Y * 1e-15)
    assert tiny.values == approx(ut.curve_fit(decay, X, Y).values * [1e-15, 1e9], rel=1e-6, abs=0)


@pytest.mark.parametrize(
    ("change", "message"),
    [
        ({"x": X[:2], "y": Y[:2]}, "at least 3 points"),
        ({"y": Y[:5]}, "a y for each x"),
        ({"y": np.append(Y[:5], np.nan)}, "not finite in row 6"),
        ({"y": pd.Series([1, 2, None, 4, 5, 6], list("abcdef"))}, "at index c"),
        ({"y": ut.normal(Y, 0.1)}, "sigma"),
        ({"x": np.ones(6)}, "tell all the parameters apart"),
        ({"f": lambda x, a, b: np.exp(a + b) * x}, "tell all the parameters apart"),
        ({"f": lambda x, a: np.sqrt(-1 - a * a) * x}, "undefined"),
        ({"f": lambda x, *p: p[0]}, "give p0"),
        ({"p0": [1, 2, 3]}, "3 values"),
        ({"sigma": 0 * BARS}, "infinite weight"),
        ({"sigma": -BARS}, "from 0 up"),
        ({"x_sigma": 0.1}, "for each y"),
        ({"bounds": (0, 1)}, "on a bound"),
        ({"x": pd.Series(X), "y": pd.Series(Y)[::-1]}, "labels"),
    ],
)
def test_what_cannot_be_fitted_says_why(change, message):
    with pytest.raises(ut.UncertaintyError, match=message):
        ut.curve_fit(**{"f": line, "x": X, "y": Y} | change)


def test_a_table_of_samples_is_inverted_with_its_labels_and_gaps():
    fit = ut.curve_fit(line, X, Y)
    table = pd.DataFrame([[7.0, 7.2], [np.nan, np.nan], [np.nan, 5.0]], list("abc"))
    found = ut.evaluate(fit.invert(table), 16)
    alone = [ut.evaluate(fit.invert(readings), 16).std() for readings in ([7.0, 7.2], [5.0])]
    assert list(found.to_frame().index) == list("abc")
    assert found.std() == approx([alone[0], np.nan, alone[1]], nan_ok=True)

    readings = ut.normal(table[1], 0.1) * ut.normal(1, 0.01)
    centres = (table[1].to_numpy() - fit.values[0]) / fit.values[1]
    for given in (readings, list(readings)):
        assert ut.evaluate(fit.invert(given), 16).median() == approx(centres, rel=0.01, nan_ok=True)
