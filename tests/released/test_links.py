"""Every path and URL parameter of release a4516e7 opens what it opened there. Only ever add to this file."""

import re
from importlib.resources import files

import pytest
from streamlit.testing.v1 import AppTest

APP = files("uncertainty_lab")
FOLDERS = {
    "images": "images",
    "gaussian_process": "gp",
    "calculator": "calculator",
    "learn": "learn",
    "results": "results",
}
# A digit, as the pad wrote it.
STROKE = "eNpjYBhA8P___1G5UTmi5egAAIyFO8U"

# A path, its parameters, the values of the controls by label, and texts that the page or its script holds.
LINKS = [
    ("images", {"v": "1"}, {"Task": "mnist-inpainting", "Method": "dropout", "View": "overview"}, []),
    (
        "images",
        {"view": "sample", "samples": "2", "draw": "7", "noise": "False"},
        {"Task": "mnist-inpainting", "View": "sample", "With the diagonal's noise": False, "Rank": 64},
        ["manual_seed(7)"],
    ),
    (
        "images",
        {
            "method": "svi",
            "image": "test-18",
            "samples": "2",
            "rank": "all",
            "seed": "3",
            "part": "aleatoric",
        },
        {"Method": "svi", "Weight samples T": 2, "Rank": "all", "Seed": 3, "Uncertainty": "aleatoric"},
        ['["test-18"]'],
    ),
    ("images", {"samples": "2", "view": "walk", "walk": "1_0_-2.5"}, {}, ["walk(g, [1.0, 0.0, -2.5])"]),
    ("images", {"samples": "2", "view": "probe", "pixel": "9_12"}, {}, ["(9, 12)"]),
    (
        "images",
        {"samples": "2", "view": "reveal", "reveal": "0_1~7_8_0.25"},
        {},
        ["(0, 1): [0]", "(7, 8): [0.25]"],
    ),
    (
        "images",
        {"task": "flower-colorization", "samples": "2", "view": "measure", "box": "4_16_8_21"}
        | {"channel": "2", "level": "0.8"},
        {"Task": "flower-colorization", "Channel": 2, "Interval": 0.8},
        ["(4, 16, 8, 21), channel=2"],
    ),
    (
        "images",
        {"samples": "2", "view": "compare", "compare": "methods", "other_method": "none"},
        {"Compare": "methods", "Against": "none"},
        [],
    ),
    (
        "images",
        {"samples": "2", "view": "compare", "compare": "ranks", "other_rank": "8"},
        {"Against rank": 8},
        [],
    ),
    ("images", {"samples": "2", "source": "draw", "drawing": STROKE}, {}, ["lrd.load_prediction"]),
    ("images", {"samples": "2", "source": "upload"}, {"Your picture": None}, []),
    ("images", {"task": "own"}, {"Task": "own", "Predictions": None}, []),
    ("gaussian_process", {}, {"Example": "paper", "Question": "input", "UTPA atoms, r": 128}, ["0.8461"]),
    (
        "gaussian_process",
        {"v": "1", "preset": "straight", "kernel": "se(lengthscale=2.5,variance=3)", "noise": "0.02"}
        | {"noisy": "1", "input": "mixture,0.5,2,gap:0.8,weight:0.3", "axis": "0", "r": "64", "n": "1000"}
        | {"seed": "4", "paths": "2", "add": "1.25,2.5;3.5,-1.5", "drop": "0,4", "view": "Export"},
        {"Example": "straight", "Length scale": 2.5, "Signal variance": 3, "Noise variance": 0.02}
        | {"Add the noise to the output": True, "Input distribution": "mixture", "Input mean": 0.5}
        | {"Input sd": 2, "Separation": 0.8, "Left peak's weight": 0.3, "Sample paths": 2}
        | {"UTPA atoms, r": 64, "Monte Carlo samples, n": 1000},
        ["[1.25, 2.5]", "[3.5, -1.5]"],
    ),
    (
        "gaussian_process",
        {"v": "1", "drop": "0,1,2,3,4,5,6,7", "add": "0,5"},
        {},
        ["| Truth | 3.266 | 1.654"],
    ),
    ("gaussian_process", {"v": "1", "input": "lognormal,0,1,skew:0.9"}, {"Skew": 0.9}, []),
    ("gaussian_process", {"v": "1", "input": "student_t,0,1,df:6"}, {"Degrees of freedom": 6}, []),
    ("gaussian_process", {"preset": "step", "view": "Threshold", "threshold": "0.5"}, {"Threshold": 0.5}, []),
    (
        "gaussian_process",
        {"v": "1", "preset": "upload", "r": "32"},
        {"UTPA atoms, r": 32},
        ["Upload it again"],
    ),
    (
        "gaussian_process",
        {"v": "1", "mode": "forecast", "series": "mackey-glass", "lags": "2", "steps": "4", "start": "50"},
        {"Question": "forecast", "Series": "mackey-glass", "Past values used": 2, "Steps ahead": 4}
        | {"Start, % into the held-out part": 50},
        [],
    ),
    ("calculator", {}, {"Example": "resistors"}, []),
    (
        "calculator",
        {"v": "1", "preset": "loss-correlated", "correlations": ""},
        {"Correlated inputs": []},
        [],
    ),
    (
        "calculator",
        {"v": "1", "formula": "v - u", "in.u": "10 ± 0.5", "in.v": "12 ± 0.5", "correlations": "u,v,0.98"}
        | {"level": "0.9", "r": "64", "n": "1000", "seed": "2", "threshold": "2.1", "view": "Threshold"},
        {"Formula": "v - u", "u": "10 ± 0.5", "v": "12 ± 0.5", "Correlation of u and v": 0.98}
        | {"Coverage": 0.9, "UTPA atoms, r": 64, "Monte Carlo samples, n": 1000, "Threshold": 2.1},
        [],
    ),
    ("learn", {}, {"Disagreement": 1.7, "Columns kept": 3, "Atoms r": 8, "Expression": "x − y"}, []),
]
TABS = {
    "gaussian_process": ["Summary", "Histogram", "CDF", "Tails", "Atoms", "Threshold", "Data", "Export"],
    "calculator": ["Histogram", "CDF", "Tails", "Atoms", "Threshold", "Export"],
    "results": [
        *("Digits", "Other tasks", "Unfamiliar images", "Ablations", "Precision", "Cost", "Data and noise"),
        "Gaussian process",
    ],
}
WIDGETS = (
    *("selectbox", "multiselect", "slider", "select_slider", "button_group", "toggle", "number_input"),
    *("text_input", "text_area", "file_uploader"),
)


def visit(path, parameters):
    app = AppTest.from_file(str(APP / FOLDERS[path] / "page.py"), default_timeout=180)
    app.query_params.update(parameters)
    app.run()
    assert [each.value for each in [*app.exception, *app.error]] == []
    return app


def test_the_pages_keep_their_paths():
    listed = re.findall(r'"(\w+)/page.py".*url_path="(\w+)"', (APP / "main.py").read_text("utf-8"))
    assert FOLDERS.items() <= {(path, folder) for folder, path in listed}


@pytest.mark.parametrize(
    ("path", "parameters", "controls", "texts"), LINKS, ids=lambda given: str(given)[:40]
)
def test_a_released_link_opens_the_same_state(path, parameters, controls, texts):
    app = visit(path, parameters)
    shown = {widget.label: widget.value for kind in WIDGETS for widget in app.get(kind)}
    assert {label: shown.get(label, "missing") for label in controls} == controls
    page = "\n".join(each.value for each in [*app.markdown, *app.code, *app.info, *app.toast])
    assert [text for text in texts if text not in page] == []
    assert "link\\'s" not in page


@pytest.mark.parametrize(("path", "tab"), [(path, tab) for path, tabs in TABS.items() for tab in tabs])
def test_a_released_tab_opens(path, tab):
    assert [each.label for each in visit(path, {"view": tab}).tabs if each.children] == [tab]
