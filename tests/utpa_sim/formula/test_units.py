"""Typed units: they convert, a mismatch is an error, and arithmetic keeps its meaning."""

import math

import pytest
from pytest import approx

import utpa_sim as ut
from utpa_sim import formula
from utpa_sim.formula import Calculation, FormulaError, Quantity
from utpa_sim.formula.formula import Formula


def stated(text, **inputs):
    calculation = Calculation(text, inputs)
    return *formula.first_order(calculation)[:2], calculation.formula.units[calculation.formula.output]


@pytest.mark.parametrize(
    ("text", "mean", "sd", "unit"),
    [
        ("100.28 ± 0.05 mg", 100.28, 0.05, "mg"),
        ("100.28+-0.05mg", 100.28, 0.05, "mg"),
        ("(100.28 ± 0.05) mg", 100.28, 0.05, "mg"),
        ("100.28(5) mg", 100.28, 0.05, "mg"),
        ("100 mg ± 50 µg", 100, 0.05, "mg"),
        ("100 mg ± 2%", 100, 2, "mg"),
        ("100 ± 2% mL", 100, 2, "mL"),
        ("10 ± 0.3 ± 0.4 kΩ", 10, 0.5, "kΩ"),
        ("10 ± 0.2 V (k=2)", 10, 0.1, "V"),
        ("10 ± 0.2 (k=2) V", 10, 0.1, "V"),
        ("9.81 ± 0.02 m/s²", 9.81, 0.02, "m/s²"),
        ("4.18 ± 0.01 J/(g K)", 4.18, 0.01, "J/g/K"),
        ("12 ± 1 ppm/K", 12, 1, "ppm/K"),
        ("5 ± 1 1/s", 5, 1, "1/s"),
        ("20 °C ± 0.9 °F", 20, 0.5, "°C"),
        ("uniform(1 cm, 22 mm)", 1.6, 1.2 / 12**0.5, "cm"),
        ("readings(1, 2, 3) N m", 2, 3**-0.5, "m·N"),
        ("5 +0.2 -0.2 in", 5, 0.2, "in"),
        ("-1 m to 100 cm", 0, 1 / 1.6448536, "m"),
    ],
)
def test_every_notation_takes_a_unit(text, mean, sd, unit):
    for found in stated("x", x=text), stated(f"x = {text}; x"):
        assert found == (approx(mean, abs=1e-6), approx(sd, rel=1e-4), unit)


@pytest.mark.parametrize(
    ("text", "inputs", "mean", "unit"),
    [
        ("a + b", {"a": "1 ± 0.1 m", "b": "25 ± 1 cm"}, 1.25, "m"),
        ("m / V in g/L", {"m": "100 ± 1 mg", "V": "50 ± 1 mL"}, 2, "g/L"),
        ("a / b", {"a": "5 ± 0.1 mg", "b": "2 g"}, 0.0025, ""),
        ("a / b in %", {"a": "5 ± 0.1 mg", "b": "2 g"}, 0.25, "%"),
        ("sqrt(a * b)", {"a": "4 ± 0.1 mm", "b": "1 m"}, 4000**0.5, "mm"),
        ("V^2 / R in mW", {"V": "5 ± 0.1 V", "R": "1 kohm"}, 25, "mW"),
        ("sin(a) + radians(a)", {"a": "30 ± 1°"}, 0.5 + math.pi / 6, ""),
        ("exp(-t / tau)", {"t": "2 min", "tau": "60 ± 1 s"}, math.exp(-2), ""),
        ("L * (1 + k * (T - 20 °C))", {"L": "1 m", "k": "1e-5 1/K", "T": "86 ± 1 °F"}, 1.0001, "m"),
        ("T in K", {"T": "-40 °F ± 1"}, 233.15, "K"),
        ("c * V * k * d", {"c": "2 ± 0.1 mg / mL", "V": "1 L", "k": "0.5 /K", "d": "3 Δ°C"}, 3000, "mg"),
        ("T + d", {"T": "20 ± 1 °C", "d": "500 mK"}, 20.5, "°C"),
        ("2 * (T in K)", {"T": "20 ± 1 °C"}, 586.3, "K"),
        ("where(x > 0, max(x, 2 cm), 0)", {"x": "50 ± 1 mm"}, 50, "mm"),
        ("m = 2 kg; g = 9.8 ± 0.1 m/s^2; m * g in N", {}, 19.6, "N"),
        ("root(x^2 = A, x, 0, 1000 mm)", {"A": "4 ± 0.1 cm^2"}, 20, "mm"),
        ("normal(x, 0.1 cm)", {"x": "5 ± 1 mm"}, 5, "mm"),
    ],
)
def test_units_convert(text, inputs, mean, unit):
    found = stated(text, **inputs)
    assert (found[0], found[2]) == (approx(mean, rel=1e-6), unit)
    namespace = {"print": lambda *_: None}
    exec(Calculation(text, inputs).script(r=32), namespace)  # noqa: S102
    assert namespace["distribution"].median() == approx(mean, rel=0.01)


@pytest.mark.parametrize(
    ("text", "inputs", "message"),
    [
        ("a + b", {"a": "1 ± 0.1 m", "b": "2 s"}, "s cannot be converted to m"),
        ("a + b", {"a": "1 ± 0.1 m", "b": "2 ± 1"}, "do not match"),
        ("a > 3", {"a": "1 ± 0.1 m"}, "do not match"),
        ("log(a)", {"a": "1 ± 0.1 m"}, "do not match"),
        ("a^b", {"a": "1 m", "b": "2 ± 1"}, "do not match"),
        ("a in kg", {"a": "1 ± 0.1 m"}, "do not match"),
        ("a", {"a": "1 m ± 2 s"}, "do not match"),
        ("a", {"a": "poisson(3 m)"}, "do not match"),
        ("2 * T", {"T": "20 ± 1 °C"}, "absolute temperature"),
        ("T - d", {"T": "20 ± 1 °C", "d": "1 K"}, "delta_degC"),
        ("a", {"a": "3 ± 1 dB"}, "logarithmic"),
        ("a", {"a": "4.7 k"}, "not a unit"),
        ("a", {"a": "1 ± 1 W/m K"}, "operator is missing"),
        ("b + 2 a", {"b": "1"}, "write \\* for a product"),
        ("b / (2a)", {"b": "1"}, "write \\* for a product"),
        ("a / (2 a)", {"a": "1"}, "is a name here"),
        ("(a + b) m", {"a": "1", "b": "1"}, "write \\* for a product"),
        ("2 pi", {}, "write \\* for a product"),
        ("a", {"a": "1 m^9^9^9"}, "operator is missing"),
    ],
)
def test_a_mismatch_or_a_doubtful_unit_is_an_error(text, inputs, message):
    with pytest.raises(FormulaError, match=message):
        Calculation(text, inputs)


def test_names_that_are_also_units_keep_their_meaning():
    assert stated("2/m * s + in", m="4", s="3 ± 1", **{"in": "1"}) == (approx(2.5), approx(0.5), "")
    assert Quantity("2 /pi").constant == 2 / math.pi and Quantity("1/sqrt(4)").constant == 0.5
    assert Quantity("h = 4; 2 /h").constant == 0.5
    assert stated("x", x="400 ± 5 ppm") == (400, approx(0.002), "")


def test_a_unit_is_never_dropped():
    with pytest.raises(FormulaError, match="use a Calculation"):
        Formula("x + 5 mm")({"x": 1.0})
    with pytest.raises(FormulaError, match="Leave mg out"):
        Quantity("5 ± 1 mg").plain()


def test_units_reach_the_budget_and_the_report():
    calculation = Calculation("c = m / V", {"m": "100.28 ± 0.05 mg", "V": "100 ± 0.07 mL"})
    budget = formula.report(calculation, r=64, unit="mg/L")["c"]
    assert budget.statement() == "c = (1002.8 ± 1.7) mg/L (k = 1.96, 95 %)"
    assert (budget["m"].unit, budget["m"].value, budget["m"].coefficient) == ("mg", 100.28, approx(10))
    assert "V (mL)" in str(ut.Report(budget))
    with pytest.raises(ut.UncertaintyError, match="convert"):
        budget.statement("g/L")
    with pytest.raises(FormulaError, match="do not match"):
        formula.report(calculation, unit="mol/L")
    assert "2.0) apples" in str(formula.report(Calculation("1 ± 1"), r=32, unit="apples"))
    assert formula.budget(calculation.then("c * (2 L) in g"), r=32).value == approx(2.0056)
