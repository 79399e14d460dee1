import json
import random
from functools import partial
from importlib.resources import files

import numpy as np
import pandas as pd
import pytest
from visiting import labelled, opened, state_of

from uncertainty_lab.gp import joined_figure, results
from uncertainty_lab.gp.examples import STUDIES
from uncertainty_lab.gp.input_controls import INPUT_FAMILIES
from uncertainty_lab.gp.state import GpState
from uncertainty_lab.runtime import cache
from utpa_sim.cli import main
from utpa_sim.gp.kernels.base import FAMILIES
from utpa_sim.studies import format_kernel

NILE = files("uncertainty_lab_assets") / "tables" / "nile.csv"


visit = partial(opened, "gp")


def sound(app):
    assert not app.exception
    return app


def figures(app):
    assert not sound(app).error
    text = next(each.value for each in app.markdown if each.value.startswith("| method"))
    header, _, *rows = ([cell.strip() for cell in line.split("|")[1:-1]] for line in text.splitlines())
    return pd.DataFrame(rows, columns=header).set_index("method")


def plain(alert):
    return alert.value.replace("\\", "").replace("\u2060", "")


def upload(app, label, text):
    return sound(labelled(app.file_uploader, label).set_value(("t.csv", text.encode(), "text/csv")).run())


def test_it_opens_on_the_papers_problem_with_help_on_every_control():
    app = visit()
    table = figures(app)
    assert table.loc["Truth", ["mean", "sd"]].tolist() == ["0.0717", "0.8461"]
    assert float(table.loc["UTPA", "error (W1)"]) < 0.0029
    assert table.loc["Moment matching", "error (W1)"] == "0.17"
    assert not app.query_params
    kinds = (app.slider, app.select_slider, app.selectbox, app.button, app.toggle, app.file_uploader)
    assert [widget.label for kind in kinds for widget in kind if not widget.help] == []


@pytest.mark.slow
@pytest.mark.parametrize("preset", list(STUDIES)[1:])
def test_on_every_preset_the_utpa_is_closest(preset):
    errors = figures(visit(preset=preset))["error (W1)"].drop("Truth").astype(float)
    assert errors.idxmin() == "UTPA"


@pytest.mark.slow
def test_every_kernel_and_input_family_changes_the_result():
    app, seen = visit(input="normal,0.5,2"), set()
    for family in FAMILIES:
        seen.add(figures(labelled(app.selectbox, "Kernel").set_value(family).run()).loc["Truth", "sd"])
    labelled(app.button, "Reset").click().run()
    for family in INPUT_FAMILIES.keys() - {"samples"}:
        table = figures(labelled(app.selectbox, "Input distribution").set_value(family).run())
        seen.add(table.loc["Truth", "sd"])
    assert len(seen) == len(FAMILIES) + len(INPUT_FAMILIES) - 1


@pytest.mark.slow
@pytest.mark.parametrize("end", [0, -1])
def test_sliders_at_their_ends_give_a_result(end):
    app = visit()
    labelled(app.button, "Add a kernel").click().run()
    for slider in app.slider:
        slider.set_value([slider.min, slider.max][end])
    for slider in app.select_slider:
        slider.set_value(type(slider.value)(slider.options[end].replace(",", "")))
    assert np.isfinite(figures(app.run())["mean"].astype(float)).all()


@pytest.mark.slow
def test_a_link_restores_everything():
    app = visit(preset="straight", add="1,2;3,-1", drop="0,4")
    assert len(state_of(app, GpState).study.data) == 11
    labelled(app.slider, "Length scale").set_value(2.5).run()
    labelled(app.button, "Add a kernel").click().run()
    labelled(app.selectbox, "Input distribution").set_value("mixture").run()
    labelled(app.slider, "Separation").set_value(0.8).run()
    labelled(app.button, "Resample").click().run()
    other = visit(**app.query_params)
    assert state_of(other, GpState).study == state_of(app, GpState).study
    assert figures(other).drop(columns="time").equals(figures(app).drop(columns="time"))


def test_resampling_moves_monte_carlo_alone():
    app = visit()
    before = figures(app)["mean"]
    after = figures(labelled(app.button, "Resample").click().run())["mean"]
    assert list(before.index[before != after]) == ["Monte Carlo"]


@pytest.mark.slow
@pytest.mark.parametrize(
    "parameters",
    [
        {"preset": "[x](http://example.com)", "r": "1000000000", "n": "-1", "paths": "99", "axis": "7"},
        {
            "kernel": "se(lengthscale=0)",
            "noise": "nan",
            "input": "normal,0,0",
            "threshold": "inf",
            "seed": "-1",
        },
        {"input": "mixture,0,1,gap:1", "add": "1,2,3", "drop": "0,1,2,3,4,5,6,7,8,9", "kernel": "se+" * 3000},
        {"v": "2"},
    ],
)
def test_bad_parameters_are_ignored_by_name(parameters):
    app = visit(**parameters)
    assert figures(app).loc["Truth", "mean"] == "0.0717"
    assert plain(app.info[0]).count("ignored") == len(parameters)


@pytest.mark.slow
@pytest.mark.parametrize(
    "parameters",
    [
        {"input": "normal,1e40,1e-40"},
        {"input": "lognormal,0,1e45"},
        {"kernel": "se(lengthscale=1e-90,variance=1e90)*linear(variance=1e90)"},
        {"kernel": "periodic(period=1e-90,lengthscale=1e90)+linear(bias=0,offset=1e90)", "noise": "0"},
        {"drop": "1,2,3,4,5,6,7,8,9", "input": "fixed,-9.42477796076938,1", "noise": "0", "paths": "2"},
        {"add": "1e49,1e49", "view": "Threshold"},
    ],
    ids=str,
)
def test_absurd_settings_give_a_result_or_a_message(parameters):
    app = visit(**parameters)
    assert app.error or len(figures(app)) == 4


def test_the_chance_of_passing_a_threshold_by_each_method():
    passing = figures(visit(view="Threshold", threshold="0.85003")).iloc[:, 0].str.rstrip(" %").astype(float)
    assert passing[["Truth", "UTPA"]].tolist() == pytest.approx([25, 25], abs=0.1)
    assert passing["Moment matching"] == pytest.approx(17.88, abs=0.02)


@pytest.mark.slow
def test_an_upload_is_fitted_as_the_command_fits_it(capsys):
    app = upload(visit(), "Table of observations", NILE.read_text().replace(",", ";") + "1971;\n")
    main(["gp", str(NILE), "--x", "year", "--y", "volume", "--input", "normal(1900, 10)", "--json"])
    command = json.loads(capsys.readouterr().out)
    assert format_kernel(state_of(app, GpState).study.kernel) == command["kernel"]
    assert "1 row of 101" in plain(app.info[0])
    mean = labelled(app.slider, "Input mean")
    assert mean.min < 1871 < 1970 < mean.max < 2100
    assert float(figures(mean.set_value(1900.0).run()).loc["UTPA", "mean"]) == pytest.approx(
        command["mean"], abs=0.2
    )
    other = visit(**app.query_params)
    assert "Upload it again" in plain(other.info[0])
    upload(other, "Table of observations", NILE.read_text())
    assert state_of(other, GpState).study == state_of(app, GpState).study


@pytest.mark.slow
def test_a_short_table_gets_the_same_fit_in_a_worker_as_in_the_page(monkeypatch):
    table, means = "x,y\n" + "".join(f"{x},{np.sin(x / 3):.2f}\n" for x in range(20)), []
    for most_in_the_page in (200, 0):
        cache.clear()
        monkeypatch.setattr(results, "_VALUES_IN_A_SHORT_FIT", most_in_the_page)
        study = state_of(upload(visit(), "Table of observations", table), GpState).study
        means.append(study.band(0, [4.5, 21.0]))
    np.testing.assert_allclose(*means, rtol=1e-3)
    assert means[0][0][0] == pytest.approx(np.sin(1.5), abs=0.01)


@pytest.mark.slow
def test_an_ambiguous_upload_names_the_cause_and_an_option_settles_it():
    app = upload(visit(), "Table of observations", "x;*y*\n1;1.125\n2;2.250\n3;3.375\n")
    assert "column '*y*': '1.125' could be 1.125 or 1125" in plain(app.error[0])
    assert "*y*" not in app.error[0].value
    assert state_of(app, GpState).preset == "paper"
    figures(labelled(app.selectbox, "Decimal mark").set_value(",").run())
    assert state_of(app, GpState).study.data.targets.tolist() == [1125, 2250, 3375]


@pytest.mark.slow
def test_the_preview_marks_each_line_and_takes_corrections_for_that_file_alone():
    app = upload(visit(), "Table of observations", "title\na,b\n1,2\n3,4,5\n6,n.d.\n7,8\n8,9\n9,7\n")
    assert "Line 4 has 3 fields" in plain(app.error[0]) and "(see 'Lines to skip')" in plain(app.error[0])
    assert app.code[0].value.splitlines()[3] == "3,4,5"
    labelled(app.text_input, "Lines to skip").set_value("4").run()
    figures(labelled(app.text_input, "Missing values").set_value("n.d.; 7").run())
    assert state_of(app, GpState).study.data.targets.tolist() == [2, 9]
    shown = app.dataframe[0].value.to_numpy().tolist()
    assert shown[0][3:] == ["1 to 9, 1 missing", "2 to 9, 2 missing"]
    assert [row[1] for row in shown[1:5]] == ["left out", "header", "data", "left out"]
    assert shown[5] == ["5", "data", "6,n.d.", "6", "missing"]
    assert "The header line is a" in plain(
        labelled(app.text_input, "Header line").set_value("x").run().error[0]
    )
    upload(app, "Table of observations", "a,b\n1,7\n2,3\n3,4\n")
    assert state_of(app, GpState).study.data.targets.tolist() == [7, 3, 4]


@pytest.mark.slow
def test_a_value_that_stands_for_a_gap_is_named_and_one_click_drops_it():
    rows = "".join(f"{day},{-200 if day % 5 == 0 else day}\n" for day in range(1, 12))
    app = upload(visit(), "Table of observations", "day,level\n" + rows)
    assert "holds -200 in 2 rows" in plain(app.error[0]) and "--" not in plain(app.error[0])
    assert state_of(app, GpState).preset == "paper"
    figures(next(button for button in app.button if button.label.endswith("as data")).click().run())
    assert state_of(app, GpState).study.data.targets.min() == -200
    upload(app, "Table of observations", "day,depth\n" + rows)
    figures(next(button for button in app.button if button.label.endswith("as missing")).click().run())
    assert state_of(app, GpState).study.data.targets.tolist() == [1, 2, 3, 4, 6, 7, 8, 9, 11]


def test_months_with_short_years_are_read_or_the_doubt_is_named():
    app = upload(visit(), "Table of observations", "month,v\nJan-15,1\nFeb-15,3\nMar-15,2\n")
    assert state_of(app, GpState).study.data.inputs[0, 0] == pytest.approx(2015.04, abs=0.001)
    upload(app, "Table of observations", "month,v\nJan-15,1\nJan-16,3\nJan-17,2\n")
    assert "column 'month': 'Jan-15' has no four-digit year" in plain(app.error[0])
    upload(app, "Table of observations", "month,v\nQ1,1\nQ2,3\nQ3,2\n")
    assert "'month' is text, such as 'Q1'" in plain(app.error[0])


@pytest.mark.slow
def test_several_inputs_can_be_chosen_and_made_uncertain():
    rows = np.random.default_rng(0).uniform(0, 10, (30, 2))
    app = upload(
        visit(), "Table of observations", "a,b,y\n" + "".join(f"{a},{b},{a + 2 * b}\n" for a, b in rows)
    )
    labelled(app.multiselect, "Input columns").set_value(["a", "b"]).run()
    assert float(figures(app).loc["UTPA", "sd"]) == pytest.approx(1, abs=0.01)
    labelled(app.multiselect, "Uncertain inputs").set_value(["a", "b"]).run()
    assert float(figures(app).loc["UTPA", "sd"]) == pytest.approx(5**0.5, abs=0.02)


def test_a_column_of_samples_is_the_input():
    app = visit()
    labelled(app.selectbox, "Input distribution").set_value("samples").run()
    upload(app, "Your samples", "reading\n-1\n0.5\n2\n")
    expected = STUDIES["paper"]().model.predict(np.array([-1, 0.5, 2]))[0].mean()
    assert float(figures(app).loc["UTPA", "mean"]) == pytest.approx(expected, abs=1e-3)


@pytest.mark.slow
def test_forecasts_of_a_preset_and_of_an_upload():
    app = visit(mode="forecast", series="mackey-glass", steps="12")
    spread = figures(app)["last sd"].astype(float)
    assert spread["UTPA"] == pytest.approx(spread["Monte Carlo"], rel=0.1)
    assert spread["Uncertainty ignored"] < spread["UTPA"] / 2
    labelled(app.selectbox, "Series").set_value("upload").run()
    assert "needs 30 values" in plain(upload(app, "Your series", "v\n1\n2\n3\n").error[0])
    upload(app, "Your series", NILE.read_text())
    assert len(figures(labelled(app.button_group, "What to forecast").set_value("check").run())) == 4


@pytest.mark.parametrize("preset", ["paper", "step"])
def test_a_preview_is_the_figure_that_the_release_will_give(preset):
    app = visit(preset=preset)
    state = state_of(app, GpState)
    name = next(name for name in state.sliders if "lengthscale" in name)
    edits = [{"input": [1, 0.5]}, {"remove": state.study.data.values[3].tolist(), "add": [0.3, 0.9]}]
    before = state.study
    preview = joined_figure.redraw(state, state.sliders, {"sliders": {name: 1.2}, "edits": edits})
    assert state.study == before

    labelled(app.slider, "Length scale").set_value(1.2).run()
    joined_figure.apply_edits(state, 2 * edits)
    final = joined_figure.curves(state, results.compare(state))
    assert preview["points"] == joined_figure.points(state) and len(preview["points"]) == len(before.data)
    assert preview["mean"] == pytest.approx(final["mean"], abs=1e-3)
    for coarse, fine in zip(preview["outputs"], final["outputs"], strict=True):
        assert coarse["size"] == fine["size"]
        assert coarse["ends"] == pytest.approx(fine["ends"], abs=0.02)
        assert np.mean(np.abs(np.subtract(coarse["density"], fine["density"]))) < 0.05 * np.mean(
            fine["density"]
        )


def test_any_request_gets_a_preview_or_a_refusal():
    state, rng = state_of(visit(), GpState), random.Random(0)
    values = [None, "1", True, -1, 0, 0.5, 2, 1e-300, 1e49, float("nan"), [], {}]
    refused = 0
    for _ in range(150):
        pair = rng.choice([rng.choices(values, k=2), rng.choices(values[3:9], k=2), rng.choice(values)])
        request = rng.choice(
            [
                {"sliders": {rng.choice([*state.sliders, "other"]): rng.choice(values)}},
                {"edits": [{rng.choice(["input", "add", "remove"]): pair}] * rng.choice([1, 1, 41])},
                {"axes": {"x": pair, "y": [0, 1]}},
                {rng.choice(["sliders", "edits", "axes"]): pair},
            ]
        )
        try:
            json.dumps(joined_figure.redraw(state, state.sliders, request), allow_nan=False)
        except ValueError:
            refused += 1
    assert 50 < refused < 140


def test_a_forecasts_start_is_not_taken_for_a_formulas_starting_values():
    app = visit(start="50", guess="a=1")
    assert state_of(app, GpState).guess == "a=1"
    labelled(app.button, "Resample").click().run()
    assert (app.query_params["start"], app.query_params["guess"]) == ("50", "a=1")


def test_a_forecast_that_starts_beyond_its_data_says_so():
    values = np.r_[np.sin(np.arange(42)), 1 + np.arange(18)]
    app = visit(mode="forecast", series="upload", steps="3", lags="1", start="50")
    upload(app, "Your series", "v\n" + "\n".join(map(str, values)))
    assert "falls back to their mean" in plain(app.info[0])
