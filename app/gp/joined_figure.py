"""The figure that joins input, Gaussian process and output, drawn and handled in the browser."""

from copy import copy
from functools import partial
from pathlib import Path

import streamlit as st

from uncertainty_lab.gp import dragging, figure_data
from uncertainty_lab.gp.bench import MAX_ROWS, Bench
from uncertainty_lab.runtime import live
from uncertainty_lab.ui import theme
from utpa_sim.studies import Outcome, Study

_KEY = "joined_figure"


def _source(*names: str) -> str:
    return "\n".join((Path(__file__).with_name("web") / name).read_text(encoding="utf-8") for name in names)


_JS = live.SCRIPT + _source("joined_drawing.js", "unconfirmed.js", "joined_figure.js")
_CSS = _source("joined_figure.css")


def _receive_edits(bench: Bench) -> None:
    message = st.session_state[_KEY].get("edits")
    if not isinstance(message, dict) or message.get("id") == bench.answered:
        return
    bench.answered = message.get("id")
    try:
        dragging.apply_edits(bench, message.get("edits"))
    except ValueError as error:
        st.toast(theme.markdown_text(error))


def _hint(study: Study) -> str:
    shown = "mean ± 2 sd" if study.data.sds is None else "mean ± 2 sd, bars ± 1 sd"
    if len(study.inputs) > 1:
        return f"{shown}; other inputs at their means"
    if len(study.data) > MAX_ROWS:
        return f"{shown}; {len(study.data.rows_to_draw()):,} of the {len(study.data):,} rows are drawn"
    return f"{shown}; drag a point, or click to add or remove one"


def joined_figure(bench: Bench, outcomes: dict[str, Outcome]) -> None:
    study, sliders = bench.study, dict(bench.sliders)
    editable = len(study.inputs) == 1 and len(study.data) <= MAX_ROWS
    data = {
        **figure_data.curves(bench, outcomes),
        "points": figure_data.points(bench),
        "bars": figure_data.bars(bench),
        "editable": editable,
        "xName": study.data.names[bench.axis],
        "yName": study.data.names[-1],
        "hint": _hint(study),
        "colours": {"model": theme.GREY, "input": theme.GREEN, "paths": theme.VERMILION},
        "sliders": {name: slider.position for name, slider in sliders.items()},
        "token": live.register(_KEY, partial(dragging.redraw, copy(bench), sliders)),
        "answered": bench.answered,
        "stamp": f"{hash((study, bench.axis, bench.r, bench.samples(), bench.seed, bench.paths)):x}",
    }
    # Registered on every run, because a registration belongs to one Streamlit runtime and tests start many.
    mount = st.components.v2.component(_KEY, js=_JS, css=_CSS)
    mount(key=_KEY, data=data, on_edits_change=lambda: _receive_edits(bench))
