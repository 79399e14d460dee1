"""The figure that joins input, Gaussian process and output: its numbers, and what dragging in it does.

web/ draws it. The page sends the numbers, and the live channel sends them again during a drag.
"""

import math
from collections.abc import Mapping
from copy import copy
from dataclasses import replace
from functools import partial
from pathlib import Path
from typing import Any

import numpy as np
import streamlit as st

from uncertainty_lab.gp import results
from uncertainty_lab.gp.sliders import LiveSlider
from uncertainty_lab.gp.state import MAX_ROWS, UPLOADED, GpState
from uncertainty_lab.runtime import live
from uncertainty_lab.ui import charts, messages, theme
from utpa_sim.distributions import drawing
from utpa_sim.studies import Study, report
from utpa_sim.studies.compare import MethodRun, preview

Range = tuple[float, float]
_RAYS = 15
_LEVELS = 10_000
MAX_EDITS = 40
_ROWS_DRAWN_FINELY = 300
_KEY = "joined_figure"
_WEB = Path(__file__).with_name("web")
_SCRIPTS = ("joined_drawing.js", "unconfirmed.js", "joined_figure.js")
_JS = live.SCRIPT + "\n".join((_WEB / name).read_text("utf-8") for name in _SCRIPTS)
_CSS = (_WEB / "joined_figure.css").read_text("utf-8")


def _rounded(values: Any, extent: float) -> list[Any]:
    """Round to about a pixel's precision, which keeps the message short."""
    return np.round(values, 5 - int(np.log10(extent or 1.0))).tolist()


def _histogram(density: Any, edges: Any, peak: float) -> dict[str, Any]:
    """Equal bins between two ends. Heights are integers, which are the quickest to serialise."""
    return {"ends": [edges[0], edges[-1]], "density": np.rint(_LEVELS * density / peak).astype(int).tolist()}


def _input_data(state: GpState, extent: float) -> dict[str, Any]:
    shape, marginal = state.study.inputs[state.axis], state.study.marginal(state.axis)
    if shape.family == "fixed":
        density, edges = np.ones(1), shape.mean + extent * np.array([-0.002, 0.002])
    else:
        density, edges = marginal.histogram(
            drawing.bin_edges(marginal, 30 if shape.family == "samples" else 120)
        )
    return {
        "centre": shape.mean,
        "spread": shape.sd,
        "known": shape.family == "fixed",
        **_histogram(density, edges, density.max() or 1.0),
        "smooth": shape.family not in ("samples", "fixed"),
        "rays": np.unique(marginal.ppf((np.arange(_RAYS) + 0.5) / _RAYS)).tolist(),
    }


def _size(outcome: MethodRun) -> str:
    name = {"utpa": "r", "monte_carlo": "n"}.get(outcome.method)
    return f"{name} = {outcome.options[name]:,}" if name else ""


def _error(outcome: MethodRun) -> str:
    if outcome.method == "quadrature":
        return ""
    return "…" if math.isnan(outcome.error) else f"{outcome.error:.2g}"


def _outputs(outcomes: dict[str, MethodRun], window: Range, extent: float) -> list[dict[str, Any]]:
    bins = np.clip(round(70 * (window[1] - window[0]) / extent), 20, 200)
    binned = charts.binned(results.distributions(outcomes), int(bins))
    peak = max(density.max() for density, _ in binned.values()) or 1.0
    return [
        {
            "name": report.TITLES[method],
            "size": _size(outcomes[method]),
            **charts.STYLES[method]._asdict(),
            **_histogram(density, edges, peak),
            "error": _error(outcomes[method]),
            "time": report.duration(outcomes[method].seconds),
        }
        for method, (density, edges) in binned.items()
    ]


def points(state: GpState) -> list[list[float]]:
    data = state.study.data
    return data.values[drawing.rows_to_draw(len(data))][:, [state.axis, -1]].tolist()


def bars(state: GpState) -> list[list[float]]:
    """Each point's sd across and up, if the table has any."""
    data = state.study.data
    return [] if data.sds is None else data.sds[drawing.rows_to_draw(len(data))][:, [state.axis, -1]].tolist()


def curves(
    state: GpState, outcomes: dict[str, MethodRun], axes: tuple[Range, Range] | None = None, steps: int = 360
) -> dict[str, Any]:
    """The model, the input and the outputs, on `axes` or else on ranges that hold them all."""
    study, axis, truth = state.study, state.axis, outcomes["quadrature"].distribution
    left, right = axes[0] if axes else state.view_range()
    grid = np.linspace(left, right, steps)
    mean, sd = study.band(axis, grid)
    # Noise that varies is drawn as a second band, unless the first includes it.
    scatter = replace(study, noisy=True).band(axis, grid)[1] if study.noise_profile else sd
    paths = study.model.sample_paths(study.along(axis, grid), state.paths) if state.paths else np.empty(0)
    window = drawing.window(truth)
    heights = np.concatenate([mean - 2 * scatter, mean + 2 * scatter, study.data.targets, window])
    height = float(np.ptp(heights))
    return {
        "mean": _rounded(mean, height),
        "sd": _rounded(sd, height),
        "scatter": _rounded(scatter, height) if study.noise_profile and not study.noisy else [],
        "paths": _rounded(paths, height),
        "xRange": [left, right],
        "yRange": axes[1] if axes else [heights.min() - 0.04 * height, heights.max() + 0.04 * height],
        "description": f"The input passes through the Gaussian process and gives an output with mean "
        f"{truth.mean():.6g} and sd {truth.std():.3g}.",
        "input": _input_data(state, right - left),
        "outputs": _outputs(outcomes, window, height),
    }


def _pair(given: object) -> tuple[float, float]:
    if not isinstance(given, list) or len(given) != 2:
        raise ValueError("A pair of numbers was expected.")
    return live.number(given[0]), live.number(given[1])


def _range(given: object) -> tuple[float, float]:
    low, high = _pair(given)
    if not low < high:
        raise ValueError("A range must rise.")
    return low, high


def apply_edits(state: GpState, edits: object) -> None:
    """Each edit has `input` (a mean and an sd), or a point to `remove`, one to `add`, or both for a move.

    Applying one twice changes nothing, so the browser can repeat those that the page has yet to confirm.
    """
    if not (isinstance(edits, list) and len(edits) <= MAX_EDITS and all(isinstance(e, dict) for e in edits)):
        raise ValueError(f"A list of at most {MAX_EDITS} edits was expected.")
    for edit in edits:
        if "input" in edit:
            mean, sd = _pair(edit["input"])
            state.change_input(mean=mean, sd=sd)
        elif len(state.study.inputs) == 1:
            state.edit_points(**{name: _pair(edit[name]) for name in ("remove", "add") if name in edit})


def redraw(shown: GpState, sliders: Mapping[str, LiveSlider], request: dict[str, Any]) -> dict[str, Any]:
    """The figure of `shown` with the request's `sliders` and `edits`, on its `axes` if it has any."""
    state, moved, axes = copy(shown), request.get("sliders", {}), request.get("axes")
    if not isinstance(moved, dict) or moved.keys() - sliders.keys():
        raise ValueError("The page has no such slider.")
    for name, position in moved.items():
        sliders[name].move(state, position)
    apply_edits(state, edits := request.get("edits", []))
    if axes is not None:
        if not isinstance(axes, dict):
            raise ValueError("The ranges x and y were expected.")
        axes = _range(axes.get("x")), _range(axes.get("y"))

    outcomes = preview(state.study, state.r, state.samples(), state.seed)
    # Sample paths are the same curves only on the same grid.
    steps = 360 if state.paths or len(state.study.data) <= _ROWS_DRAWN_FINELY else 150
    answer = curves(state, outcomes, axes, steps)
    if any("input" not in edit for edit in edits):
        answer |= {"points": points(state), "bars": bars(state)}
    return answer


def _table(state: GpState) -> str:
    return state.table if state.preset == UPLOADED else state.preset


def _receive_edit(state: GpState, edit: object) -> None:
    if not isinstance(edit, dict) or edit.get("table") != _table(state):  # It was made on another one.
        return
    try:
        apply_edits(state, [edit])
    except ValueError as error:
        st.toast(theme.markdown_text(error))


def _hint(study: Study) -> str:
    shown = "mean ± 2 sd" if study.data.sds is None else "mean ± 2 sd, bars ± 1 sd"
    if len(study.inputs) > 1:
        return f"{shown}; other inputs at their means"
    if len(study.data) > MAX_ROWS:
        return f"{shown}; {drawing.MOST_DRAWN:,} of the {len(study.data):,} rows are drawn"
    return f"{shown}; drag a point, or click to add or remove one"


def _stamp(state: GpState) -> str:
    """Changes with the problem that is drawn."""
    return f"{hash((state.study, state.axis, state.r, state.samples(), state.seed, state.paths)):x}"


def joined_figure(state: GpState, outcomes: dict[str, MethodRun]) -> None:
    study, sliders = state.study, dict(state.sliders)
    editable = len(study.inputs) == 1 and len(study.data) <= MAX_ROWS
    data = {
        **curves(state, outcomes),
        "points": points(state),
        "bars": bars(state),
        "editable": editable,
        "xName": study.data.names[state.axis],
        "yName": study.data.names[-1],
        "hint": _hint(study),
        "colours": {"model": theme.GREY, "input": theme.GREEN, "paths": theme.VERMILION},
        "sliders": {name: slider.position for name, slider in sliders.items()},
        "token": live.register(_KEY, partial(redraw, copy(state), sliders)),
        "delivered": messages.listen(_KEY, partial(_receive_edit, state)),
        "table": _table(state),
        "stamp": _stamp(state),
    }
    # Registered on every run, because a registration belongs to one Streamlit runtime and tests start many.
    mount = st.components.v2.component(_KEY, js=_JS, css=_CSS)
    mount(key=_KEY, data=data)
