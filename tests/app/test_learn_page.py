"""The Learn page's figures, and that the answers to its questions are true."""

import json
from importlib.resources import files

import numpy as np
import pytest
from streamlit.testing.v1 import AppTest


@pytest.fixture(scope="module")
def app():
    return AppTest.from_file(str(files("uncertainty_lab") / "learn" / "page.py"), default_timeout=120).run()


def text_after(app, **values):
    for start, value in values.items():
        controls = [*app.slider, *app.select_slider, *app.get("button_group")]
        next(control for control in controls if control.label.startswith(start)).set_value(value)
    assert not app.run().exception
    return " ".join(block.value for block in app.markdown)


def test_opposite_tilts_cancel(app):
    text = text_after(app, Pixel=-1.0, Disagreement=1.25)
    assert "aleatoric **−0.89**, epistemic **0.89**, joint **0.01**" in text


@pytest.mark.parametrize("rank", [0, 3, 12])
def test_truncation_keeps_the_diagonal(app, rank):
    text_after(app, Columns=rank, Weight=2)
    traces = json.loads(app.get("plotly_chart")[2].proto.spec)["data"]
    stacked, truncated = np.array(traces[2]["z"]), np.array(traces[5]["z"])
    np.testing.assert_allclose(np.diag(truncated), np.diag(stacked), rtol=1e-4)
    assert np.shape(traces[3]["z"]) == (16, rank)


def test_two_atoms_of_a_normal_keep_two_over_pi_of_its_variance(app):
    assert f"keep **{2 / np.pi:.1%}**" in text_after(app, Atoms=2)
    assert "keep **99." in text_after(app, Atoms=128, Distribution="Skewed")


@pytest.mark.parametrize(
    ("expression", "rho", "tracked", "independent"),
    [("x − y", 1.0, 0, 1.41), ("x + y", 1.0, 2, 1.41), ("x − y", 0.5, 1, 1.41), ("x × y", -1.0, 1.41, 1)],
)
def test_correlation_decides_the_spread(app, expression, rho, tracked, independent):
    text = text_after(app, Expression=expression, Correlation=rho)
    assert f"is **{tracked:.2f}**; taken as independent it would be **{independent:.2f}**" in text
