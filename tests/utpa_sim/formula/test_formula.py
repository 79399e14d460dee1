import contextlib
import math
import random
import runpy

import numpy as np
import pytest
from scipy import stats

import utpa_sim as ut
from utpa_sim.formula import Calculation, FormulaError, Quantity, first_order, sensitivity
from utpa_sim.formula.formula import Formula
from utpa_sim.formula.vocabulary import FUNCTIONS


def run_script(text, tmp_path):
    path = tmp_path / "script.py"
    path.write_text(text, encoding="utf-8")
    return runpy.run_path(str(path))["distribution"]


@pytest.mark.parametrize(
    ("text", "value"),
    [
        ("2^3^2", 512),
        ("-x^2", -9),
        ("2^-1 * 4", 2),
        ("x ** 2 + x² + x⁻¹", 18 + 1 / 3),
        ("10 - x - 2", 5),
        ("12 / x / 2", 2),
        ("x*-+1", -3),
        ("2 × x − 1 ÷ 2", 5.5),
        ("1_000 + .5e1", 1005),
        ("SIN(pi / 2) + ln(exp(x))", 4),
        ("max(1, x, 2) + where(x >= 3, 10, 20) - (x < 4)", 12),
        ("a = x + 1  # one more\n\nlambda = a *\n 2\nlambda + (1\n + 2)", 11),
        ("a = 2; y = a * x;", 6),
        ("a = x\n-a", -3),
        ("+".join(["x"] * 900), 2700),
    ],
    ids=lambda value: str(value)[:20],
)
def test_syntax(text, value):
    assert Formula(text)({"x": 3.0}) == pytest.approx(value)


@pytest.mark.parametrize(
    ("text", "cause", "marked"),
    [
        ("a * (b + 1", "never closed", "("),
        ("a + * b", "Expected a number", "*"),
        ("2a", "write \\* for a product", "a"),
        ("sqr(a)", "Did you mean sqrt", "sqr"),
        ("L(a + b)", "write L\\*", "L"),
        ("a = 1\nb = a $ 2", "line 2, column 7", "$"),
        ("1,5 * a", "with a point", ","),
        ("np.sin(a)", "without a prefix", "."),
        ("sin(a, b)", "takes 1 argument", "sin"),
        ("a + 9**9**9", "too large", "9**9**9"),
        ("a + log(-1)", "undefined", "log(-1)"),
        ("a + 1/0", "divides by zero", "1/0"),
        ("a * 10 ± 1", "bracket it", "±"),
        ("10 ± 1 + a", "bracket it", "±"),
        ("0 < a < 1", "chain", "<"),
        ("y = a\n+ b", "end the one above", "+"),
        ("a\nb", "Only the last line", "a"),
        ("a = a + 1", "already in use", "a"),
        ("readings(a, 1)", "must be numbers", "readings"),
        ("normal(0)", "normal\\(mean, sd\\)", "normal(0)"),
        ("a + normal(0, -1)", "sd", "normal(0, -1)"),
        ("a = 0 ± 1; mixture(a, a)", "written out", "mixture"),
        ("__import__('os')", "Unexpected", "'"),
        ("(" * 60 + "a" + ")" * 60, "nested more than 40", "("),
        ("-" * 60 + "a", "nested more than 40", "-"),
    ],
    ids=lambda value: value[:16],
)
def test_a_mistake_is_named_and_pointed_at(text, cause, marked):
    with pytest.raises(FormulaError, match=cause) as caught:
        Formula(text)
    line, carets = caught.value.pointer.split("\n")
    assert line[carets.index("^") : len(carets)] == marked


def test_limits():
    with pytest.raises(FormulaError, match="limit is 2,000"):
        Formula("a+" * 1000 + "a")
    with pytest.raises(FormulaError, match="41 inputs"):
        Formula("+".join(f"x{i}" for i in range(41)))
    with pytest.raises(FormulaError, match="more than 40 distributions"):
        Calculation("a + b", dict.fromkeys("ab", f"mixture({', '.join(['N(0, 1)'] * 30)})"))


@pytest.mark.parametrize(
    ("text", "oracle"),
    [
        ("10 ± 0.5", stats.norm(10, 0.5)),
        ("-10+-5%", stats.norm(-10, 0.5)),
        ("10 +/- 1/2", stats.norm(10, 0.5)),
        ("N(sd=2, mean=1)", stats.norm(1, 2)),
        ("normal(2001-07-02, 1)", stats.norm(2001.5, 1)),
        ("2 * uniform(-1, sqrt(4))", stats.uniform(-2, 6)),
        ("lognormal(1, 0.25)", stats.lognorm(0.25, scale=math.e)),
        ("laplace(1, 2)", stats.laplace(1, 2)),
        ("student_t(7, 1, 2)", stats.t(7, 1, 2)),
        ("triangular(0, 1, 4)", stats.triang(0.25, 0, 4)),
        ("exponential(3)", stats.expon(0, 3)),
        ("arcsine(1, 3)", stats.arcsine(1, 2)),
        ("gamma(2, 3)", stats.gamma(2, scale=3)),
        ("beta(2, 5)", stats.beta(2, 5)),
        ("poisson(4)", stats.poisson(4)),
        ("discrete(1, 2, 3)", stats.randint(1, 4)),
        ("mixture(uniform(0, 1), 1, uniform(1, 4), 3)", stats.uniform(0, 4)),
    ],
    ids=lambda value: value if isinstance(value, str) else "",
)
def test_distributions_match_scipy_directly_and_in_a_script(text, oracle, tmp_path):
    calculation, levels = Calculation("x", {"x": text}), [0.05, 0.3, 0.5, 0.9]
    for result in (
        ut.evaluate(Quantity(text).uncertain(), 256),
        run_script(calculation.script(256), tmp_path),
    ):
        np.testing.assert_allclose(result.ppf(levels), oracle.ppf(levels), atol=0.003 * oracle.std())


@pytest.mark.parametrize("name", FUNCTIONS)
def test_every_function_takes_uncertain_values(name):
    first = "1 + x" if "cosh" in name else "x"
    formula = Formula(f"{name}({', '.join([first, '0.45', 'x + 1'][: FUNCTIONS[name].arity])})")
    expected = formula({"x": np.linspace(0.2, 0.7, 20_001)}).mean()
    assert ut.evaluate(formula({"x": ut.uniform(0.2, 0.7)}), 256).mean() == pytest.approx(expected, abs=3e-3)


def test_first_order_is_the_law_of_propagation():
    linear = first_order(Calculation("a * b", {"a": "10 ± 0.5", "b": "2 ± 0.2"}, {("b", "a"): -0.5}))
    assert linear[:2] == pytest.approx((20, math.sqrt(1 + 4 - 2)), rel=1e-5)
    assert math.isnan(first_order(Calculation("1 / (0 ± 1)")).sd)


def test_variance_shares_match_ishigami_closed_form():
    inputs = dict.fromkeys("abc", "uniform(-pi, pi)")
    shares = sensitivity(Calculation("sin(a) + 7*sin(b)^2 + 0.1*c^4*sin(a)", inputs)).variance_shares
    assert list(shares) == [("a",), ("b",), ("c",)]
    assert list(shares.values()) == pytest.approx([0.5576, 0.4424, 0.2437], abs=0.01)


def test_correlated_inputs_share_one_share_and_inline_ones_count():
    calculation = Calculation("b = 0 ± 1\nk*a + b + (0 ± 1)", {"a": "0 ± 1", "k": "1"}, {("a", "b"): 0.5})
    assert sensitivity(calculation).variance_shares == pytest.approx(
        {("a", "b"): 0.75, ("0 ± 1",): 0.25}, abs=0.01
    )


@pytest.mark.parametrize(
    ("inputs", "correlations", "cause"),
    [
        ({"c": "3"}, {("a", "c"): 0.5}, "'c' is not one"),
        ({}, {("a", "b"): 1.5}, "from -1 to 1"),
        ({}, {("a", "b"): 0.9, ("b", "c"): 0.9, ("a", "c"): -0.9}, "contradict"),
        ({}, {("a", "b"): 0.9, ("b", "a"): 0.1}, "twice"),
        ({"c": "ten"}, {}, "In c: ten is not a number"),
    ],
)
def test_bad_inputs_and_correlations(inputs, correlations, cause):
    with pytest.raises(FormulaError, match=cause):
        Calculation("a + b + c", dict.fromkeys("abc", "0 ± 1") | inputs, correlations)


def test_slips_get_a_notice():
    calculation = Calculation("spare = 2; e^x", {"x": "1", "z": "0 ± 1"})
    assert calculation.uncertain() == pytest.approx(math.e)
    assert len(calculation.notices) == 3


def test_awkward_names_stay_apart_in_a_script(tmp_path):
    names = ["np", "ut", "lambda", "print", "x₁", "x1", "ﬁ", "fi", "__debug__", "distribution", "result"]
    formula = " + ".join(f"{2**i} * {name}" for i, name in enumerate(names))
    calculation = Calculation(formula, {name: f"{i} ± 1" for i, name in enumerate(names)})
    expected = sum(i * 2**i for i in range(len(names)))
    assert run_script(calculation.script(32), tmp_path).mean() == pytest.approx(expected)


def test_random_expressions_keep_their_meaning_in_a_script(tmp_path):
    rng = random.Random(1)

    def expression(depth):
        if depth == 0:
            return rng.choice(["a", "a", "2", "0.5", "-1"])
        left, right = expression(depth - 1), expression(rng.randrange(depth))
        form = rng.choice(
            ["{}+ {}", "{}-({})", "({})*{}", "{}/(9+({})^2)", "-({})^2-{}", "({}<0.3)-(2^2)^-({}>1)"]
        )
        with contextlib.suppress(FormulaError):
            return Formula(form.format(left, right)).text
        return left

    for _ in range(30):
        calculation = Calculation(expression(3) + "+a", {"a": "discrete(0.25, 1.5)"})
        expected = calculation.formula({"a": np.array([0.25, 1.5])}).mean()
        assert run_script(calculation.script(8), tmp_path).mean() == pytest.approx(expected)


def test_any_text_parses_or_raises_a_formula_error():
    pieces = [
        *"ab12e.+-*/^()(),=±%<;\n ²_#",
        "normal(",
        "mixture(",
        "sin(",
        "max(",
        "1e308",
        "sd=",
        "2020-13-01",
    ]
    rng, parsed = random.Random(0), 0
    for _ in range(20_000):
        text = "".join(rng.choices(pieces, k=rng.randint(0, 9)))
        with contextlib.suppress(FormulaError):
            formula = rng.choice([Formula, Quantity])(text)
            formula(dict.fromkeys(formula.names, 1.5))
            parsed += 1
    assert parsed > 500


def test_an_input_without_spread_has_a_share_of_zero_or_none_if_it_is_alone():
    shares = sensitivity(Calculation("a * b", {"a": "1 ± 0", "b": "2 ± 1"})).variance_shares
    assert shares == pytest.approx({("b",): 1, ("a",): 0}, abs=0.01)
    assert math.isnan(sensitivity(Calculation("a", {"a": "1 ± 0"})).variance_shares[("a",)])
