"""The metrologist's inputs and outputs, typed."""

import math
import runpy

import numpy as np
import pytest
from scipy import special, stats

import utpa_sim as ut
from utpa_sim.formula import Calculation, FormulaError, budget, first_order, joint, report, sensitivity
from utpa_sim.formula.formula import Formula

V, CURRENT = [5.007, 4.994, 5.005, 4.990, 4.999], [19.663, 19.639, 19.640, 19.685, 19.678]
PAIRED = {"V": f"paired({V})", "I": f"paired({CURRENT}) * 1e-3"}


def run(text, tmp_path):
    (tmp_path / "script.py").write_text(text, encoding="utf-8")
    return runpy.run_path(str(tmp_path / "script.py"))


@pytest.mark.parametrize(
    ("formula", "inputs", "correlations", "oracle"),
    [
        ("x", {"x": "readings(1, 2, 4, 5)"}, {}, stats.t(3, 3, stats.sem([1, 2, 4, 5]))),
        ("certificate(3, 0.4, dof=7)", {}, {}, stats.t(7, 3, 0.2)),
        ("V - 250*I", PAIRED, {}, stats.t(4, 0.08375, stats.sem(np.subtract(V, np.divide(CURRENT, 4))))),
        ("discrete(1, 2, 3, set=1) + discrete(0, 0, 0, set=1)", {}, {}, stats.randint(1, 4)),
        ("a + b", {"a": "uniform(0, 1)", "b": "uniform(0, 2)"}, {("a", "b"): 1}, stats.uniform(0, 3)),
        ("x = root(exp(x) = a, x, -9, 9)", {"a": "lognormal(0, 1)"}, {}, stats.norm()),
        ("d = x - a; f = d * abs(d)\n2 * solve(f, x, -9, a + 1)", {"a": "0 ± 1"}, {}, stats.norm(0, 2)),
        ("a + root(x = cos(x), x, 0, 1)", {"a": "0 ± 1"}, {}, stats.norm(0.739085)),
    ],
)
def test_a_result_matches_its_closed_form_directly_and_in_a_script(
    formula, inputs, correlations, oracle, tmp_path
):
    calculation, levels = Calculation(formula, inputs, correlations), [0.05, 0.3, 0.5, 0.9]
    assert calculation.notices == []
    for result in (
        ut.evaluate(calculation.uncertain(), 256),
        run(calculation.script(256), tmp_path)["distribution"],
    ):
        np.testing.assert_allclose(result.ppf(levels), oracle.ppf(levels), atol=0.01 * oracle.std())


def test_a_root_on_plain_arrays_is_lamberts_function():
    a = np.linspace(0.1, 9, 7)
    np.testing.assert_allclose(Formula("root(w * exp(w) - a, w, 0, 5)")({"a": a}), special.lambertw(a).real)


def test_several_outputs_in_a_script_and_a_report(tmp_path):
    calculation = Calculation("s = a + b; d = a - b\ns, d", {"a": "0 ± 2", "b": "0 ± 1"})
    for found in (joint(calculation, 64), run(calculation.script(64), tmp_path)["joint"]):
        assert found.names == ("s", "d")
        np.testing.assert_allclose(found.covariance, [[5, 3], [3, 5]], rtol=1e-3)
    text = str(report(calculation, r=256, unit={"d": "mm"}))
    assert "d = (0.0 ± 4.4) mm (k = 1.96, 95 %)" in text
    assert "coverage factor of 2.45" in text


def test_the_next_calculation_keeps_the_outputs_correlation():
    first = Calculation("s = a + b; d = a - b\n[s, d]", {"a": "0 ± 2", "b": "0 ± 1"}, {("a", "b"): 0.5})
    second = first.then("(s - d) + c", {"c": "0 ± 1"})
    assert (first_order(second).sd, second.notices) == (pytest.approx(math.sqrt(5)), [])
    assert first_order(second.then("result - c")).sd == pytest.approx(2)
    assert first_order(first.then("s")).sd == pytest.approx(math.sqrt(7))
    with pytest.raises(FormulaError, match="has a b already"):
        first.then("s * b", {"b": "3 ± 1"})
    with pytest.raises(FormulaError, match="another set"):
        Calculation("V / I", PAIRED).then("result * T", {"T": "paired(1, 2, 3, 4, 6)"})


@pytest.mark.parametrize(
    ("formula", "given", "order", "first", "leaders"),
    [
        ("sin(a) + 7*sin(b)^2 + 0.1*c^4*sin(a)", "uniform(-pi, pi)", "bac", [0.4424, 0.3139, 0], 1),
        ("a * b", "0 ± 1", "ab", [0, 0], 0),
        ("a + 2*b + 2*c", "0 ± 1", "bca", [4 / 9, 4 / 9, 1 / 9], 2),
        ("a + b > 7", "0 ± 1", "ab", [math.nan] * 2, 0),
    ],
)
def test_inputs_are_ranked_by_what_knowing_them_would_remove(formula, given, order, first, leaders):
    found = sensitivity(Calculation(formula, dict.fromkeys(order, given)))
    assert ("".join(name for (name,) in found.groups), found.leaders) == (order, leaders)
    np.testing.assert_allclose(found.first, first, atol=0.01)


def test_too_few_readings_for_an_sd_get_a_notice_and_a_budget():
    calculation = Calculation("x = readings(10.1, 10.3, 10.2)")
    assert "3 readings" in calculation.notices[0]
    assert (
        budget(calculation).statement().startswith("x = 10.20 ± 0.25 (k = 4.30, 95 %), from a t-distribution")
    )


@pytest.mark.parametrize("text", ["normal(10, 0.1, dof=3)", "10 ± 0.1 (k=1, dof=3)", "10 ± 0.1 (dof=3)"])
def test_stated_degrees_of_freedom_reach_the_distribution_and_the_statement(text):
    calculation = Calculation("y = x", {"x": text})
    assert ut.evaluate(calculation.uncertain()).interval() == pytest.approx(
        stats.t(3, 10, 0.1).interval(0.95), abs=1e-4
    )
    assert budget(calculation).statement() == (
        "y = 10.00 ± 0.32 (k = 3.18, 95 %), from a t-distribution with 3 degrees of freedom"
    )


def test_any_input_may_state_its_degrees_of_freedom():
    found = budget(Calculation("a + b", {"a": "uniform(-3, 3, dof=2)", "b": "0 ± 1"}), r=64)
    assert found.dof == pytest.approx(4**2 / (3**2 / 2))


@pytest.mark.parametrize(
    ("formula", "inputs", "correlations", "cause"),
    [
        ("V * T", PAIRED | {"T": "paired(1, 2)"}, {}, "V has 5 and T has 2"),
        ("V * I", PAIRED, {("V", "I"): 0.5}, "V is paired"),
        ("a, a", {"a": "1"}, {}, "listed twice"),
        ("a, a + 1", {"a": "1"}, {}, "by name"),
        ("root(x^2 - 4, x, 0)", {}, {}, "Write root"),
        ("root(a - 4, x, 0, 9)", {"a": "1"}, {}, "does not involve x"),
        ("root(x^2 - a, x, -9, 9)", {"a": "4 ± 0.1"}, {}, "changes sign 2 times"),
        ("root(x - root(y - x, y, 0, 1), x, 0, 1)", {}, {}, "another root"),
        ("sin(a + 1 = 2)", {"a": "1"}, {}, "belongs in root"),
        ("V^2 / r", {"V": "1", "R": "2"}, {}, "Did you mean R"),
        ("2 * Pi", {}, {}, "Did you mean pi"),
    ],
)
def test_mistakes_are_named(formula, inputs, correlations, cause):
    with pytest.raises(FormulaError, match=cause):
        Calculation(formula, inputs, correlations).uncertain()
