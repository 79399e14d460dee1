"""The ways that people write an uncertain number, as an input and inside a formula."""

import math

import pytest
from scipy import stats

import utpa_sim as ut
from utpa_sim.formula import Calculation, FormulaError, Quantity
from utpa_sim.formula.formula import Formula
from utpa_sim.formula.syntax import Call, Name, parse_expression

ONE_SD = stats.norm.cdf([-1, 0, 1])


def both_ways(text):
    return [ut.evaluate(each.uncertain(), 256) for each in (Quantity(text), Calculation(f"x = {text}\nx"))]


@pytest.mark.parametrize(
    ("text", "mean", "sd"),
    [
        *[(f"5{sign}0.1", 5, 0.1) for sign in (" +- ", "+-", " +-", " -+ ", "-+", " ∓ ", " +/- ", " -/+ ")],
        *[(f"5 {sign} 0.1", 5, 0.1) for sign in ("+ / -", "+ -", "+−", r"\pm")],
        ("-5+-2%", -5, 0.1),
        ("9.81(2)", 9.81, 0.02),
        ("-9.81 (12)", -9.81, 0.12),
        ("1234(5)", 1234, 5),
        ("12.3(1.2)", 12.3, 1.2),
        ("6.67430(15)e-11", 6.6743e-11, 1.5e-15),
        ("6.67430e-11(15)", 6.6743e-11, 1.5e-15),
        ("6.67430(15)×10⁻¹¹", 6.6743e-11, 1.5e-15),
        ("(1.23 ± 0.04)e-3", 1.23e-3, 4e-5),
        ("10 ± 0.3 ± 0.4", 10, 0.5),
        ("10 ± 50 ppm", 10, 5e-4),
        ("20% ± 2%", 0.2, 0.02),
        ("10 ± 0.2 (k=2)", 10, 0.1),
        ("10+-0.3(k=3)", 10, 0.1),
        ("10 ± 1%, k=2", 10, 0.05),
        ("10 ± 0.196 (95%)", 10, 0.1),
        ("10 ± 0.196 at 95 %", 10, 0.1),
        ("certificate(10, 0.2)", 10, 0.1),
        ("-1.645 to 1.645", 0, 1),
        ("quantiles(1, 2.2816, 50%, 90%)", 1, 1),
    ],
)
def test_a_normal(text, mean, sd):
    for result in both_ways(text):
        assert result.mean() == pytest.approx(mean, abs=1e-4 * sd)
        assert result.std() == pytest.approx(sd, rel=1e-3, abs=0)


@pytest.mark.parametrize(
    "bars",
    [" +0.2 -0.1", " −0.1 +0.2", " +0.2/-0.1", "+0.2/-0.1", " (+0.2, -0.1)", "^{+0.2}_{-0.1}", " +4% -2%"],
)
def test_error_bars_end_at_the_one_sd_quantiles(bars):
    for result in both_ways(f"5{bars}"):
        assert result.ppf(ONE_SD) == pytest.approx([4.9, 5, 5.2], abs=1e-3)


@pytest.mark.parametrize(
    ("text", "level", "ends", "median"),
    [
        ("1 to 10", 0.9, (1, 10), math.sqrt(10)),
        ("1..10", 0.9, (1, 10), math.sqrt(10)),
        ("0 to 10 (50%)", 0.5, (0, 10), 5),
        ("-8 to -2", 0.9, (-8, -2), -5),
        ("5% to 20%", 0.9, (0.05, 0.2), 0.1),
    ],
)
def test_a_range(text, level, ends, median):
    for result in both_ways(text):
        assert result.interval(level) == pytest.approx(ends, rel=2e-3, abs=1e-3)
        assert result.median() == pytest.approx(median, rel=2e-3)


def test_plus_minus_in_a_line_is_no_subtraction():
    area = ut.evaluate(Calculation("r = 10 +- 0.5\nA = pi * r^2").uncertain())
    assert (area.mean(), area.std()) == pytest.approx((314.94, 31.44), abs=0.01)


def test_error_bars_without_spaces_are_bars_in_an_input_and_a_sum_in_a_formula():
    assert Quantity("5+0.2-0.1").source.parameters == (5, 0.2, 0.1)
    assert Formula("(5+2-1) * x")({"x": 2}) == 12


@pytest.mark.parametrize(
    ("formula", "given", "readings"),
    [
        ("x", "5 + 0.2 - 0.1", ["5 +0.2 -0.1", "(5 + 0.2 - 0.1)"]),
        ("x", "10-12", ["10 to 12", "(10-12)"]),
        ("k = 5 +0.2; k * x", "1", ["5 ± 0.2", "(5 +0.2)"]),
        ("x+-1", "3", ["x - 1", "x + (0 ± 1)"]),
        ("2*x-+1", "3", ["x - 1", "x + (0 ± 1)"]),
    ],
)
def test_arithmetic_that_looks_like_an_uncertainty_is_refused_with_both_readings(formula, given, readings):
    with pytest.raises(FormulaError, match="two ways") as refusal:
        Calculation(formula, {"x": given})
    assert all(reading in str(refusal.value) for reading in readings)
    assert sorted(Formula(reading).distributions for reading in readings) == [0, 1]


@pytest.mark.parametrize(("text", "value"), [("273.15 + 20", 293.15), ("12-10", 2), ("(10-12)", -2)])
def test_plain_arithmetic_needs_no_notice(text, value):
    assert (Quantity(text).constant, Quantity(text).notices) == (pytest.approx(value), [])


@pytest.mark.parametrize(
    ("kind", "text", "cause"),
    [
        (Formula, "x +- 0.5", "between two numbers"),
        (Formula, "2(3) * x", "two ways"),
        (Formula, "x * 1 to 10", "must be numbers"),
        (Formula, "x % 2", "mod"),
        (Formula, "x + 5%", "share as 0.05"),
        (Quantity, "10–12", "range or a minus"),
        (Quantity, "10 to 1", "lower quantile comes first"),
        (Quantity, "[1, 10]", "uniform"),
        (Quantity, "10 ± 0.5 apples", "not a unit"),
        (Quantity, "5 +0.2 -0", "uniform"),
        (Quantity, "10 ± 1 (k=0)", "must be positive"),
        (Quantity, "10 ± 1 (k=2, 95%)", "certificate"),
        (Quantity, "1 to 10 (150%)", "between 0 and 1"),
        (Quantity, "readings(1)", "at least two"),
        (Quantity, "readings(10,1, 10,3, 10)", "decimal mark"),
        (Quantity, "paired(10,1; 10,3)", "decimal mark"),
        (Quantity, "10.1 10.3 10.2", "readings"),
        (Quantity, "1.1 " + "11111 " * 300 + "x", "operator is missing"),
    ],
)
def test_what_is_ambiguous_or_wrong_is_refused(kind, text, cause):
    with pytest.raises(FormulaError, match=cause):
        kind(text)


@pytest.mark.parametrize("separator", [" ", "\t", "\r\n", ";", ",", ", "])
def test_readings_may_be_pasted(separator):
    listed = separator.join(["0.1", "−0.2", "+3e-1", "4"])
    for text in (f"readings({listed})", f"paired({listed}, set=2)"):
        assert Quantity(text).source.parameters == (0.1, -0.2, 0.3, 4)


def test_to_is_still_a_name():
    assert Formula("to - at")({"to": 3, "at": 1}) == 2


@pytest.mark.parametrize("opening", ["(", "abs(", "-(", "0<1+1*-1^abs("])
def test_forty_brackets_are_accepted_and_one_more_is_not(opening):
    assert Formula(opening * 40 + "x" + ")" * 40).names == ("x",)
    with pytest.raises(FormulaError, match="more than 40"):
        Formula(opening * 41 + "x" + ")" * 41)


def test_the_parser_gives_names_no_meaning():
    tree = parse_expression("se(lengthscale=[1, -2]) * linear")
    call, name = tree.operands
    assert (tree.operator, type(call), type(name)) == ("*", Call, Name)
    [(label, items)] = call.arguments
    assert (label.name, [item.value for item in items.items]) == ("lengthscale", [1, -2])
