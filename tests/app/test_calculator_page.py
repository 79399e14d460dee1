import re
from functools import partial

import pytest
from visiting import keyed, labelled, opened, state_of

from uncertainty_lab.calculator.examples import MODELS
from uncertainty_lab.calculator.state import CalculatorState

visit = partial(opened, "calculator")


def headline(app):
    assert not app.exception
    assert not app.error
    return [metric.value for metric in app.metric]


def sd_by_method(app):
    text = next(each.value for each in app.markdown if each.value.startswith("| method"))
    return {cells[1].strip(): float(cells[3]) for cells in (row.split("|") for row in text.splitlines()[2:])}


@pytest.mark.slow
def test_it_opens_on_the_resistors_with_help_on_every_control():
    app = visit()
    assert headline(app) == ["0.6511", "0.1347", "[0.4133, 0.8838]"]
    assert list(sd_by_method(app)) == ["UTPA", "Monte Carlo", "First order"]
    assert any(text.value.startswith("**a matters most") for text in app.markdown)
    kinds = (app.text_area, app.text_input, app.select_slider, app.selectbox, app.button)
    assert [widget.label for kind in kinds for widget in kind if not widget.help] == []


@pytest.mark.slow
def test_every_preset_agrees_with_monte_carlo():
    app = visit()
    for name, model in MODELS.items():
        headline(keyed(app, "model").set_value(name).run())
        sd = sd_by_method(app)
        assert sd["UTPA"] == pytest.approx(sd["Monte Carlo"], rel=0.02)
        assert model.lesson in [text.value for text in app.markdown]


@pytest.mark.slow
def test_a_typed_formula_with_a_correlation_survives_a_link():
    app = visit()
    keyed(app, "formula").set_value("d = v - u\nd^1").run()
    keyed(app, "in.u").set_value("10 ± 0.5")
    keyed(app, "in.v").set_value("12 +- 0.5").run()
    assert headline(app)[:2] == ["2.0000", "0.7071"]
    keyed(app, "pairs").set_value(["u and v"]).run()
    keyed(app, "rho.u.v").set_value(0.98).run()
    assert float(headline(app)[1]) == pytest.approx(0.1, abs=1e-4)
    assert headline(visit(**app.query_params)) == headline(app)
    assert keyed(app, "model").value is None
    assert headline(keyed(app, "model").set_value("resistors").run())[0] == "0.6511"


def test_a_removed_correlation_stays_removed_in_the_link():
    app = visit(preset="loss-correlated")
    before = headline(app)
    after = headline(keyed(app, "pairs").set_value([]).run())
    assert before != after == headline(visit(**app.query_params))


def test_a_mistake_is_pointed_at_and_loses_nothing():
    app = visit(**{"in.a": "3 ± 0.25"})
    keyed(app, "formula").set_value("a * 9**9**9").run()
    assert "too large" in app.error[0].value
    assert app.code[0].value == "a * 9**9**9\n    ^^^^^^^"
    assert headline(keyed(app, "formula").set_value("2*a").run())[:2] == ["6.0000", "0.5000"]
    keyed(app, "in.a").set_value("normal(1)").run()
    assert "mean" in app.error[0].value
    assert not app.metric


def test_a_mistyped_name_loses_no_input_in_the_link():
    app = visit(formula="u + v", n=1000, correlations="u,v,0.5", **{"in.u": "1 ± 1", "in.v": "2 ± 1"})
    before = headline(app)
    again = visit(**keyed(app, "formula").set_value("u + w").run().query_params)
    assert headline(keyed(again, "formula").set_value("u + v").run()) == before


@pytest.mark.parametrize(
    ("formula", "is_own"),
    [
        ("F = m * a", True),
        ("area = a * b", True),
        ("loss = 10^6 * (a^2 + bb^2)", False),
        ("loss = 10^6 * (a^2 + b^2) + offset", False),
        ("hypot(a, b)", False),
    ],
)
def test_a_model_typed_over_an_example_starts_clean_and_an_edit_does_not(formula, is_own):
    app = visit(preset="loss-correlated", n=1000, r=16, **{"in.b": "7"})
    keyed(app, "formula").set_value(formula).run()
    for each in (app, visit(**app.query_params)):
        state = state_of(each, CalculatorState)
        assert state.inputs == {"b": "7"} | ({} if is_own else {"a": "0.01 ± 0.005"})
        assert bool(state.correlations) != is_own


@pytest.mark.slow
def test_unusual_results_are_drawn():
    for formula in [
        "7",
        "a - a",
        "a > 1",
        "1 / (a - 1)",
        "poisson(3)",
        "log(a - 1)",
        "1e300 * a",
        "1e15 + a",
    ]:
        for tab in ["Histogram", "Budget", "Tails", "Threshold"]:
            app = visit(n="1000", r="64", formula=formula, view=tab)
            assert len(headline(app)) == 3
            assert [each.label for each in app.tabs if each.children] == [tab]


@pytest.mark.slow
@pytest.mark.parametrize(
    ("formula", "given", "sentence"),
    [
        ("a * b", "0 ± 1", "No input matters much on its own: .* remove about 0 % .* leave 100 %"),
        (
            "sin(a) + 7*sin(b)^2 + 0.1*c^4*sin(a)",
            "uniform(-pi, pi)",
            "b matters most: .* 44 % .* a, with 31 %",
        ),
        ("a + b + c", "0 ± 1", "a, b and c matter about equally: .* 33 %"),
        ("a + b > 7", "0 ± 1", "shares of the variance are not resolved"),
        ("a + 2*b", "readings(1, 2, 4)", "not resolved.* budget, b contributes most"),
    ],
)
def test_the_input_to_measure_better_is_the_one_whose_first_order_index_is_largest(formula, given, sentence):
    app = visit(formula=formula, n=1000, **{f"in.{name}": given for name in "abc"})
    assert re.search(sentence, app.markdown[-1].value.replace("**", "").replace("\u00a0", " "))


def test_inputs_of_any_shape_can_be_correlated():
    app = visit(formula="a + b", correlations="a,b,1", **dict.fromkeys(["in.a", "in.b"], "uniform(0, 1)"))
    assert float(headline(app)[1]) == pytest.approx(2 / 12**0.5, abs=1e-3)


@pytest.mark.slow
@pytest.mark.parametrize("formula", ["a, b", "x = a / (b - 2); x, a", "k = 3; c = 2*a; k, a, c"])
def test_unusual_outputs_are_drawn_together_and_can_be_computed_on(formula):
    app = visit(formula=formula, r=64, n=1000, view="Joint")
    headline(app)
    assert any("A box that holds" in caption.value for caption in app.caption)
    headline(labelled(app.button, "Compute on with these outputs").click().run())
    assert "Joint" not in [tab.label for tab in app.tabs]


@pytest.mark.slow
def test_the_chosen_output_and_its_unit_survive_a_link():
    app = visit(preset="impedance", r=64, n=1000, view="Budget")
    keyed(app, "output").set_value("Z").run()
    keyed(app, "unit.Z").set_value("Ω").run()
    again = visit(**app.query_params)
    assert float(headline(again)[0]) == pytest.approx(254.26, abs=0.01)
    assert any(text.value.startswith("**Z") and "Ω" in text.value for text in again.markdown)


def test_bad_parameters_are_ignored_by_name():
    app = visit(r="3", level="1", correlations="a,b,7", formula="a" * 9000)
    assert headline(app)[0] == "0.6511"
    assert app.info[0].value.count("ignored") == 4
