import re
from functools import partial

import numpy as np
import pandas as pd
import pytest
from pytest import approx
from visiting import labelled, opened, state_of

from uncertainty_lab.gp import joined_figure
from uncertainty_lab.gp.state import GpState
from utpa_sim import gp

visit = partial(opened, "gp")
TAB = "Ask the model"


def said(app):
    assert not app.exception
    parts = (*app.markdown, *app.success, *app.warning, *app.info, *app.error, *app.caption)
    return " ".join(part.value for part in parts).replace("\\", "").replace("\u2060", "")


def upload(app, name, text):
    return (
        labelled(app.file_uploader, "Table of observations")
        .set_value((name, text.encode(), "text/csv"))
        .run()
    )


def arch(rows=30):
    rng, dose = np.random.default_rng(0), np.linspace(0, 4, rows)
    sd = rng.uniform(0.02, 0.1, rows)
    return pd.DataFrame({"dose": dose, "signal": dose * (4 - dose) + rng.normal(0, sd), "signal_sd": sd})


def test_the_first_screen_has_no_message_and_extrapolation_gets_one():
    app = visit()
    assert not (app.success or app.warning or app.info)
    assert "75 % of 'x' lies outside the data" in said(visit(preset="extrapolation"))


@pytest.mark.slow
def test_a_calibration_table_is_checked_and_read_backwards_and_a_link_keeps_the_question():
    table = arch()
    app = upload(visit(view=TAB, ask="backwards"), "t.csv", table.to_csv(index=False))
    assert state_of(app, GpState).study.data.sds[:, 1] == approx(table.signal_sd)
    assert "The fit passes its check" in said(app)
    text = said(labelled(app.text_input, "Your reading of signal").set_value("3 +- 0.05").run())
    assert "2 separate values of dose" in text
    assert sorted(map(float, re.findall(r"\| ([\d.]+) \| 50 %", text))) == approx([1, 3], abs=0.03)
    other = upload(visit(**app.query_params), "t.csv", table.to_csv(index=False))
    assert said(other.run()) == text
    assert "no value of the input" in said(
        labelled(app.text_input, "Your reading of signal").set_value("50").run()
    )


@pytest.mark.slow
def test_a_fitted_table_shows_its_varying_noise_and_a_link_keeps_the_fit():
    x = np.linspace(0, 10, 80)
    text = pd.DataFrame({"x": x, "y": np.random.default_rng(0).normal(np.sin(x), 0.05 + 0.05 * x)}).to_csv(
        index=False
    )
    app = upload(visit(), "t.csv", text)
    state = state_of(app, GpState)
    assert "The noise varies along 'x'" in said(app) and state.study.estimated == "all"
    scatter = joined_figure.redraw(state, {}, {})["scatter"]
    assert scatter[-len(scatter) // 5] > 3 * scatter[len(scatter) // 8]
    assert state_of(upload(visit(**app.query_params), "t.csv", text), GpState).study == state.study
    state.change(noise_variance=0.1)
    assert state.study.estimated is None


def test_after_an_edit_the_curve_is_that_of_the_sliders_and_the_check_is_of_that_curve():
    state = state_of(upload(visit(), "arch.csv", arch().to_csv(index=False)), GpState)
    assert state.study.estimated == "all"
    state.edit_points(add=(2.1, 0.0))
    study, data = state.study, state.study.data
    stated = gp.GaussianProcess(study.kernel, study.noise_variance, normalize=True).fit_to(data)
    assert np.array(study.model.predict(data.inputs)) == approx(np.array(stated.predict(data.inputs)))


def test_a_moved_point_keeps_its_error_bar_and_so_do_the_others():
    table = arch()
    state = state_of(upload(visit(view="Data"), "t.csv", table.to_csv(index=False)), GpState)
    edits = [{"remove": state.study.data.values[3].tolist(), "add": [0.3, 0.9]}]
    bars = np.array(joined_figure.redraw(state, {}, {"edits": edits})["bars"])
    assert bars[:, 1] == approx(table.signal_sd[[0, 1, 2, *range(4, 30), 3]])


@pytest.mark.slow
@pytest.mark.parametrize(
    ("parameters", "answer"),
    [
        ({"preset": "straight", "ask": "spread"}, "A better sensor"),
        ({"preset": "extrapolation", "ask": "spread", "input": "normal,12,0.1"}, "More data"),
        ({"preset": "nile", "ask": "trust"}, "passes its check"),
        ({"preset": "nile", "ask": "trust", "noise": "0.02"}, "overconfident"),
        ({"preset": "straight", "ask": "backwards", "reading": "0", "prior": "1"}, "x is about 0.0"),
        ({"preset": "straight", "ask": "backwards", "reading": "[a](b) +"}, ""),
        ({"ask": "spread", "input": "fixed,1,1"}, "helps most at x = 1.0"),
    ],
)
def test_each_question_gets_its_answer(parameters, answer):
    app = visit(view=TAB, **parameters)
    assert answer in said(app) and bool(app.error) == (not answer)


def test_a_saved_model_opens_as_it_was_and_a_damaged_one_is_refused():
    table = arch()
    model = gp.GaussianProcess(2 * gp.Matern(2.5, 1, 3) + 1, 0.01, mean=1).fit(table.dose, table.signal)
    app = upload(visit(), "m.json", model.to_json())
    for _ in range(2):
        assert state_of(app, GpState).study.model.predict(1.3) == approx(model.predict(1.3))
        assert not labelled(app.button, "Reset").click().run().exception
    assert "cut short" in said(upload(app, "m.json", model.to_json()[:200]))


def test_a_long_table_is_approximated_and_not_thinned():
    app = upload(visit(view="Data"), "t.csv", arch(3500).to_csv(index=False))
    state = state_of(app, GpState)
    assert "All 3,500 rows are used" in said(app)
    assert state.study.model.predict(2.0)[0] == approx(4, abs=0.005)
    assert len(joined_figure.points(state)) == len(joined_figure.bars(state)) == 3000
