"""Every link and URL parameter that a released manual shows opens what it did. Only ever add to this file."""

import re
from importlib.resources import files
from urllib.parse import parse_qsl

import pytest
from streamlit.testing.v1 import AppTest

pytestmark = pytest.mark.slow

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
TASKS = (
    *("mnist-inpainting-no-2", "face-inpainting", "face-colorization", "optical-flow"),
    *("nuclei-segmentation", "photo-inpainting", "photo-flow"),
)
STUDIES = ("paper-text", "extrapolation", "co2", "nile", "concrete")
MEASUREMENTS = ("sum", "sum-dominant", "mass", "gauge-block", "thermometer")
LESSON_VIEWS = ("sample", "walk", "reveal", "measure")
# An address, and the values of the controls by label.
ADDRESSES = {
    "/": {"Task": "photo-colorization", "View": "overview"},
    **{f"/?view={view}": {"Task": "mnist-inpainting", "View": view} for view in LESSON_VIEWS},
    "/?source=draw&view=compare": {"View": "compare", "Compare": "parts"},
    **{f"/?task={task}&samples=1&rank=2": {"Task": task, "Rank": 2} for task in TASKS},
    "/?method=ensemble&rank=0&part=epistemic": {"Method": "ensemble", "Rank": 0, "Uncertainty": "epistemic"},
    "/?method=mixture&samples=128&seed=999999": {
        "Method": "mixture",
        "Weight samples T": 128,
        "Seed": 999_999,
    },
    "/?task=photo-inpainting&samples=1&rank=2&brush=40": {"Brush": 40},
    "/?samples=2&view=reveal&choose=1&values=0.5": {"Choose the value": True, "Value": 0.5},
    "/?task=flower-colorization&samples=2&view=reveal&choose=1&colour=%23ff0000": {"Colour": "#ff0000"},
    "/?samples=2&view=sample&noise=0": {"With the diagonal's noise": False},
    "/?samples=2&view=measure&level=0.99": {"Interval": 0.99},
    "/?samples=2&source=upload&file=0123456789&crop=0.5_0.4_0.8&white=4095": {"Your picture": None},
    "/?task=own&alone=1&strokes=25_300_200_400_210": {"Task": "own"},
    **{f"/gaussian_process?preset={name}&r=32&n=1000": {"Example": name} for name in STUDIES},
    "/gaussian_process?view=Ask the model&ask=trust": {"Question for the model": "trust"},
    "/gaussian_process?view=Ask the model&ask=spread": {"Question for the model": "spread"},
    "/gaussian_process?view=Ask the model&ask=backwards&reading=0.5 ± 0.1&scatter=0&prior=1": {
        "Question for the model": "backwards",
        "Your reading of y": "0.5 ± 0.1",
        "Add the data's scatter": False,
        "Start from the input above": True,
    },
    "/gaussian_process?mode=forecast&series=sunspots&lags=1&steps=2": {
        "Series": "sunspots",
        "Steps ahead": 2,
    },
    "/calculator?preset=loss": {"Example": "loss"},
    **{f"/calculator?preset={name}&r=16&n=1000": {"Example": name} for name in MEASUREMENTS},
    "/calculator?formula=a*b&in.a=uniform(0,1)&in.b=uniform(1,2)&correlations=a,b,0.9&level=0.99&r=16": {
        "b": "uniform(1,2)",
        "Correlation of a and b": 0.9,
        "Coverage": 0.99,
    },
    "/calculator?preset=impedance&r=16&view=Joint&output=X&against=Z": {"Output": "X", "Second output": "Z"},
    "/calculator?preset=impedance&r=16&view=Budget&output=X&digits=1&title=Bridge&unit.X=ohm": {
        "Digits of the uncertainty": 1,
        "Title of the report": "Bridge",
        "Unit of X": "ohm",
    },
    "/results": {},
}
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
    *("text_input", "text_area", "file_uploader", "color_picker", "checkbox", "radio"),
)


def visit(path, parameters):
    app = AppTest.from_file(str(APP / FOLDERS[path] / "page.py"), default_timeout=180)
    app.query_params.update(parameters)
    app.run()
    assert [each.value for each in [*app.exception, *app.error]] == []
    return app


def controls_of(app, labels):
    shown = {widget.label: widget.value for kind in WIDGETS for widget in app.get(kind)}
    for component in app.get("bidi_component"):  # the brush is drawn in the browser
        if radius := re.search(rb'"brush": ?{"radius": ?(\d+)', component.proto.bytes):
            shown["Brush"] = int(radius[1])
    return {label: shown.get(label, "missing") for label in labels}


def text_of(app):
    return "\n".join(each.value for each in [*app.markdown, *app.code, *app.info, *app.toast])


def ignored_by(app):
    """The parameters that the page says it could not use."""
    return re.findall(r"link's '(.*?)'", text_of(app).replace("\\", ""))


def test_the_pages_keep_their_paths():
    listed = re.findall(r'"(\w+)/page.py".*url_path="(\w+)"', (APP / "main.py").read_text("utf-8"))
    assert FOLDERS.items() <= {(path, folder) for folder, path in listed}


@pytest.mark.parametrize(
    ("path", "parameters", "controls", "texts"), LINKS, ids=lambda given: str(given)[:40]
)
def test_a_released_link_opens_the_same_state(path, parameters, controls, texts):
    app = visit(path, parameters)
    assert controls_of(app, controls) == controls
    assert [text for text in texts if text not in text_of(app)] == []
    assert ignored_by(app) == []


@pytest.mark.parametrize("address", ADDRESSES)
def test_a_documented_address_opens_the_same_state(address):
    path, _, query = address.removeprefix("/").partition("?")
    app = visit(path or "images", dict(parse_qsl(query)))
    assert controls_of(app, ADDRESSES[address]) == ADDRESSES[address]
    assert ignored_by(app) == []


def test_the_parameters_of_uploads_are_still_read():
    """They show on no control until a file arrives, but a page names only what it has tried to read."""
    names = ["alone", "crop", "strokes", "white"]
    assert sorted(ignored_by(visit("images", {"task": "own"} | dict.fromkeys(names, "nonsense")))) == names


@pytest.mark.parametrize(("path", "tab"), [(path, tab) for path, tabs in TABS.items() for tab in tabs])
def test_a_released_tab_opens(path, tab):
    assert [each.label for each in visit(path, {"view": tab}).tabs if each.children] == [tab]
