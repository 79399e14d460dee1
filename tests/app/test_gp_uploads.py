"""On the Gaussian process page, edits belong to the file that they were made on."""

import numpy as np
import pandas as pd
import pytest
from visiting import keyed, labelled, opened, state_of

from uncertainty_lab.gp.state import GpState

pytestmark = pytest.mark.slow

X = np.arange(9.0)
ARCH = pd.DataFrame({"x": X, "y": X * (8 - X), "y_sd": 0.1 + X / 100}).to_csv(index=False)
LINE = pd.DataFrame({"x": X, "y": 2 * X + X % 2, "y_sd": 0.5}).to_csv(index=False)


def upload(app, text, name="t.csv", label="Table of observations"):
    file = text and (name, text.encode(), "text/csv")
    assert not labelled(app.file_uploader, label).set_value(file).run().exception
    return app


def visit(**parameters):
    return opened("gp", **{"r": 16, "n": 100} | parameters)


def reloaded(app):
    return opened("gp", **app.query_params)


def study(app):
    return state_of(app, GpState).study


def correct(app, label, text):
    """The boxes are in an expander that opens by itself only for a file that cannot be read."""
    panel = next(key for key in app.session_state if ".preview." in key)
    app.session_state[panel] = True
    labelled(app.run().text_input, label).set_value(text)
    app.session_state[panel] = True
    assert not app.run().exception


def test_corrections_cut_their_own_file_and_no_other():
    app = upload(visit(), ARCH)
    correct(app, "Lines to skip", "2-3")
    app = upload(opened("gp", **app.query_params | {"observations.sd.y": "None"}), ARCH)
    cut = study(app).data
    assert len(cut) == 7 and cut.sds is None
    for each in (reloaded(app), app):
        other = study(upload(each, LINE)).data
        assert len(other) == 9 and other.sds is not None
        assert study(upload(each, ARCH)).data == cut


def test_edited_points_and_their_bars_come_back_with_their_file():
    app = upload(visit(), ARCH)
    state = state_of(app, GpState)
    state.edit_points(remove=(1, 7))
    state.edit_points(remove=(8, 0), add=(8.5, -3))
    edited = study(app.run())
    assert edited.data.target_sd.tolist() == pytest.approx(0.1 + np.delete(X, 1) / 100)
    again = reloaded(app)
    labelled(again.button, "Resample").click().run()  # The address changes while the file is away.
    assert study(upload(reloaded(again), ARCH)) == edited
    assert len(study(upload(app, LINE)).data) == 9
    assert study(upload(upload(app, None), ARCH)) == edited


def test_a_correction_keeps_the_input_the_threshold_the_kernel_and_the_edits():
    app = upload(visit(view="Threshold"), ARCH)
    labelled(app.slider, "Input mean").set_value(2.5).run()
    labelled(app.selectbox, "Kernel").set_value("matern32").run()
    keyed(app, "threshold").set_value(12.5).run()
    state_of(app, GpState).edit_points(remove=(4, 16))
    correct(app, "Lines to skip", "2")
    assert study(app).data.inputs[:, 0].tolist() == [1, 2, 3, 5, 6, 7, 8]
    assert study(app).estimated == "all"
    shown = [labelled(app.slider, "Input mean"), labelled(app.selectbox, "Kernel"), keyed(app, "threshold")]
    assert [widget.value for widget in shown] == [2.5, "matern32", 12.5]


def test_a_saved_model_takes_its_tables_place_and_the_data_tab_changes_nothing():
    app = upload(visit(view="Data"), ARCH)
    fitted = study(app.run())
    assert fitted.estimated == "all"
    upload(upload(app, None), fitted.model.to_json(), "model.json")
    assert not app.error
    assert study(app).model.predict(2.5) == pytest.approx(fitted.model.predict(2.5))


def test_an_outlier_is_named_as_the_table_has_it():
    rows = "".join(f"{x},{-999 if x == 7 else 5000 + 300 * x + 7 * (x % 3)}\n" for x in range(30))
    app = upload(visit(**{"observations.keep": "-999"}), "x,y\n" + rows)
    assert "x = 7, y = -999 " in " ".join(each.value.replace("\\", "") for each in app.warning)


def test_ones_own_series_is_forecast_past_its_end_from_all_of_it():
    months = pd.date_range("2021-01-31", periods=40, freq="ME")
    values = np.r_[np.arange(30), np.arange(30, 60, 3)] + np.random.default_rng(0).normal(0, 0.1, 40)
    text = pd.DataFrame({"month": months, "sales": values}).to_csv(index=False)
    app = upload(opened("gp", mode="forecast", series="upload", steps=2), text, label="Your series")
    table = next(each.value for each in app.markdown if each.value.startswith("| month"))
    rows = [[cell.strip() for cell in line.split("|")[1:3]] for line in table.splitlines()[2:]]
    assert [date for date, _ in rows] == ["2024-05-31", "2024-06-30"]
    assert [float(median) for _, median in rows] == pytest.approx([60, 63], abs=1.5)
    labelled(app.button_group, "What to forecast").set_value("check").run()
    assert app.query_params["aim"] == "check"
    assert any(each.value.startswith("| method") for each in app.markdown)
