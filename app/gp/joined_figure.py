"""The figure that joins input, Gaussian process and output, drawn and handled in the browser."""

from pathlib import Path
from typing import Any

import numpy as np
import streamlit as st

from uncertainty_lab.gp import results
from uncertainty_lab.gp.bench import Bench
from uncertainty_lab.shared import charts, theme
from utpa_sim import UncertaintyError
from utpa_sim.studies import Outcome, report

_KEY = "joined_figure"
_RAYS = 15


def _source(*names: str) -> str:
    return "\n".join((Path(__file__).with_name("web") / name).read_text(encoding="utf-8") for name in names)


_JS, _CSS = _source("joined_drawing.js", "joined_figure.js"), _source("joined_figure.css")


def _short(values: Any, extent: float) -> list[Any]:
    """Digits finer than a pixel would only slow the message down."""
    return np.round(values, 5 - int(np.log10(extent or 1.0))).tolist()


def _apply_edits(bench: Bench) -> None:
    message = st.session_state[_KEY].get("edits")
    if not message or message["id"] == bench.answered:
        return
    bench.answered = message["id"]
    for edit in message["edits"]:
        try:
            if edit["kind"] == "input":
                bench.change_input(mean=float(edit["centre"]), sd=float(edit["spread"]))
            elif len(bench.study.inputs) == 1:
                bench.toggle_point(float(edit["x"]), float(edit["y"]), present=edit["kind"] == "add")
        except UncertaintyError as error:
            st.toast(theme.markdown_text(error))


def _input(bench: Bench, extent: float) -> dict[str, Any]:
    shape, marginal = bench.study.inputs[bench.axis], bench.study.marginal(bench.axis)
    if shape.family == "fixed":
        density, edges = np.ones(1), shape.mean + extent * np.array([-0.002, 0.002])
    else:
        density, edges = marginal.histogram(
            report.bin_edges(marginal, 30 if shape.family == "samples" else 120)
        )
    return {
        "centre": shape.mean,
        "spread": shape.sd,
        "known": shape.family == "fixed",
        "edges": edges.tolist(),
        "density": _short(density / (density.max() or 1.0), 1),
        "smooth": shape.family not in ("samples", "fixed"),
        "rays": np.unique(marginal.ppf((np.arange(_RAYS) + 0.5) / _RAYS)).tolist(),
    }


def _size(outcome: Outcome) -> str:
    name = {"utpa": "r", "monte_carlo": "n"}.get(outcome.method)
    return f"{name} = {outcome.options[name]:,}" if name else ""


def _outputs(outcomes: dict[str, Outcome], extent: float) -> list[dict[str, Any]]:
    low, high = report.window(outcomes["quadrature"].distribution)
    binned = charts.binned(results.distributions(outcomes), max(20, round(70 * (high - low) / extent)))
    peak = max(density.max() for density, _ in binned.values()) or 1.0
    return [
        {
            "name": report.TITLES[method],
            "size": _size(outcomes[method]),
            **charts.LOOKS[method]._asdict(),
            "edges": _short(edges, extent),
            "density": _short(density / peak, 1),
            "error": "" if method == "quadrature" else f"{outcomes[method].error:.2g}",
            "time": report.duration(outcomes[method].seconds),
        }
        for method, (density, edges) in binned.items()
    ]


def joined_figure(bench: Bench, outcomes: dict[str, Outcome]) -> None:
    study, axis, truth = bench.study, bench.axis, outcomes["quadrature"].distribution
    left, right = bench.view_range()
    grid = np.linspace(left, right, 360)
    mean, sd = study.band(axis, grid)
    paths = study.model.sample_paths(study.along(axis, grid), bench.paths) if bench.paths else []
    heights = np.concatenate([mean - 2 * sd, mean + 2 * sd, study.data.targets, report.window(truth)])
    height = float(np.ptp(heights))
    editable = len(study.inputs) == 1
    data = {
        "grid": _short(grid, right - left),
        "mean": _short(mean, height),
        "sd": _short(sd, height),
        "paths": _short(paths, height),
        "points": study.data.values[:, [axis, -1]].tolist(),
        "editable": editable,
        "xRange": [left, right],
        "yRange": [heights.min() - 0.04 * height, heights.max() + 0.04 * height],
        "xName": study.data.names[axis],
        "yName": study.data.names[-1],
        "hint": "mean ± 2 sd; "
        + ("click to add or remove a point" if editable else "other inputs at their means"),
        "description": f"The input passes through the Gaussian process and gives an output with mean "
        f"{truth.mean():.6g} and sd {truth.std():.3g}.",
        "input": _input(bench, right - left),
        "outputs": _outputs(outcomes, height),
        "colours": {"model": theme.GREY, "input": theme.GREEN, "paths": theme.VERMILION},
        "answered": bench.answered,
        "stamp": f"{hash((study, axis, bench.r, bench.samples(), bench.seed, bench.paths)):x}",
    }
    # Registered on every run, because a registration belongs to one Streamlit runtime and tests start many.
    mount = st.components.v2.component(_KEY, js=_JS, css=_CSS)
    mount(key=_KEY, data=data, on_edits_change=lambda: _apply_edits(bench))
