"""What a gesture in the browser does to the problem, and the figure while that gesture lasts."""

from collections.abc import Mapping
from copy import copy
from typing import Any

from uncertainty_lab.gp import figure_data
from uncertainty_lab.gp.bench import Bench
from uncertainty_lab.gp.sliders import LiveSlider
from uncertainty_lab.runtime import live
from utpa_sim.studies.previewing import preview

MOST_EDITS = 40
_ROWS_DRAWN_FINELY = 300


def _pair(given: object) -> tuple[float, float]:
    if not isinstance(given, list) or len(given) != 2:
        raise ValueError("A pair of numbers was expected.")
    return live.number(given[0]), live.number(given[1])


def _range(given: object) -> tuple[float, float]:
    low, high = _pair(given)
    if not low < high:
        raise ValueError("A range must rise.")
    return low, high


def apply_edits(bench: Bench, edits: object) -> None:
    """Each edit has `input` (a mean and an sd), or a point to `remove`, one to `add`, or both for a move.

    Applying one twice changes nothing, so the browser can repeat those that the page has yet to confirm.
    """
    if not (isinstance(edits, list) and len(edits) <= MOST_EDITS and all(isinstance(e, dict) for e in edits)):
        raise ValueError(f"A list of at most {MOST_EDITS} edits was expected.")
    for edit in edits:
        if "input" in edit:
            mean, sd = _pair(edit["input"])
            bench.change_input(mean=mean, sd=sd)
        elif len(bench.study.inputs) == 1:
            bench.edit_points(**{name: _pair(edit[name]) for name in ("remove", "add") if name in edit})


def redraw(shown: Bench, sliders: Mapping[str, LiveSlider], request: dict[str, Any]) -> dict[str, Any]:
    """The figure of `shown` with the request's `sliders` and `edits`, on its `axes` if it has any."""
    bench, moved, axes = copy(shown), request.get("sliders", {}), request.get("axes")
    if not isinstance(moved, dict) or moved.keys() - sliders.keys():
        raise ValueError("The page has no such slider.")
    for name, position in moved.items():
        sliders[name].move(bench, position)
    apply_edits(bench, edits := request.get("edits", []))
    if axes is not None:
        if not isinstance(axes, dict):
            raise ValueError("The ranges x and y were expected.")
        axes = _range(axes.get("x")), _range(axes.get("y"))

    outcomes = preview(bench.study, bench.r, bench.samples(), bench.seed)
    # Sample paths are the same curves only on the same grid.
    steps = 360 if bench.paths or len(bench.study.data) <= _ROWS_DRAWN_FINELY else 150
    answer = figure_data.curves(bench, outcomes, axes, steps)
    if any("input" not in edit for edit in edits):
        answer |= {"points": figure_data.points(bench), "bars": figure_data.bars(bench)}
    return answer
