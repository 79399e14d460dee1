"""A measured value in the visitor's own units, and its way into the calculator."""

import math
from typing import Any

import streamlit as st

from uncertainty_lab.images.state import ImagesState
from uncertainty_lab.runtime.compute import compute
from uncertainty_lab.ui.widgets import bound, button


def size_controls(state: ImagesState) -> None:
    more: dict[str, Any] = {"format": "%g", "step": 0.01, "width": 110}
    help = "The side of one pixel of your picture. With 0, the result stays in pixels."
    bound(st.number_input, "Pixel size", state, "pixel_size", help=help, **more)
    bound(st.number_input, "± its sd", state, "pixel_sd", help="The size's standard uncertainty.", **more)
    bound(st.selectbox, "Unit", state, "unit", help="That of the size.", filter_mode=None, width=90)


def _interval(formula: str, inputs: dict[str, str], level: float) -> tuple[float, float]:
    import utpa_sim as ut  # slow, and the first page does without it
    from utpa_sim.formula.calculation import Calculation

    low, high = ut.evaluate(Calculation(formula, inputs).uncertain()).interval(level)
    return float(low), float(high)


def decimals(low: float, high: float) -> int:
    """Enough for two digits of an interval's half width."""
    return max(0, 1 - math.floor(math.log10((high - low) / 2))) if high > low else 3


def show(state: ImagesState, name: str, power: int, values: list[float], probabilities: list[float]) -> None:
    """A measured value in the visitor's unit if they gave a pixel's size, and the button to the calculator.

    `power` is that of a pixel's side in the value: 2 for an area, 1 for a motion, and 0 if it is no length.
    """
    table = (", ".join(f"{number:.7g}" for number in column) for column in (values, probabilities))
    source, unit = ("pixels", "pixels") if power else ("measured", "")
    formula, inputs = f"{name} = {source}", {source: "cdf([{}], [{}])".format(*table)}
    if power and state.pixel_size:
        formula += " * size^2" if power == 2 else " * size"
        inputs["size"] = repr(state.pixel_size) + (f" ± {state.pixel_sd!r}" if state.pixel_sd else "")
        unit, key = state.unit + "²" * (power == 2), ("in units", formula, *inputs.values(), state.level)
        low, high = compute(key, lambda: _interval(formula, inputs, state.level))
        ends = f"{low:,.{decimals(low, high)}f} to {high:,.{decimals(low, high)}f}".replace("-", "−")
        st.markdown(f"With your pixel size: **{ends} {unit}**")
    help = "Opens the calculator with this value as an uncertain input, with its whole distribution."
    button(
        "Use in the calculator",
        lambda: state.set(wants_calculator=True),
        icon=":material/calculate:",
        help=help,
    )
    if state.wants_calculator:
        state.wants_calculator = False
        link = {"formula": formula, "correlations": "", "level": str(state.level)}
        link |= {f"in.{each}": text for each, text in inputs.items()}
        link |= {f"unit.{name}": unit} if unit else {}
        st.switch_page("calculator/page.py", query_params=link)
