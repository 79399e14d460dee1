"""A measured value in the visitor's own units, and its way into the calculator."""

import math
from typing import Any, NamedTuple

import streamlit as st

from uncertainty_lab.images.state import ImagesState
from uncertainty_lab.runtime.compute import compute
from uncertainty_lab.ui.widgets import bound, button

_DIGITS = 7


class Measured(NamedTuple):
    name: str
    """That of the calculator's result."""
    power: int
    """Of a pixel's side in its unit: 2 for an area, 1 for a motion, and 0 if it is no length."""
    values: list[float]
    probabilities: list[float]

    def unit(self, side: str) -> str:
        return f"{side}²" if self.power == 2 else side


def size_controls(state: ImagesState) -> None:
    more: dict[str, Any] = {"format": "%g", "step": 0.01, "width": 110}
    help = "The side of one pixel of your picture. With 0, the result stays in pixels."
    bound(st.number_input, "Pixel size", state, "pixel_size", help=help, **more)
    bound(st.number_input, "± its sd", state, "pixel_sd", help="The size's standard uncertainty.", **more)
    bound(st.selectbox, "Unit", state, "unit", help="That of the size.", filter_mode=None, width=90)


def _problem(measured: Measured, state: ImagesState) -> tuple[str, dict[str, str]]:
    """The calculator's formula and inputs."""
    table = (
        ", ".join(f"{value:.{_DIGITS}g}" for value in column)
        for column in (measured.values, measured.probabilities)
    )
    cdf = "cdf([{}], [{}])".format(*table)
    if not measured.power:
        return f"{measured.name} = measured", {"measured": cdf}
    if not state.pixel_size:
        return f"{measured.name} = pixels", {"pixels": cdf}
    size = f"{state.pixel_size!r} ± {state.pixel_sd!r}" if state.pixel_sd else repr(state.pixel_size)
    return f"{measured.name} = pixels * size{'^2' if measured.power == 2 else ''}", {
        "pixels": cdf,
        "size": size,
    }


def _interval(formula: str, inputs: dict[str, str], level: float) -> tuple[float, float]:
    import utpa_sim as ut  # slow, and the first page does without it
    from utpa_sim.formula.calculation import Calculation

    low, high = ut.evaluate(Calculation(formula, inputs).uncertain()).interval(level)
    return float(low), float(high)


def decimals(low: float, high: float) -> int:
    """Enough for two digits of an interval's half width."""
    return max(0, 1 - math.floor(math.log10((high - low) / 2))) if high > low else 3


def show(measured: Measured, state: ImagesState) -> None:
    """The value in the visitor's unit if they gave a pixel's size, and the button to the calculator."""
    (formula, inputs), unit = _problem(measured, state), measured.unit(state.unit)
    if "size" in inputs:
        key = "in units", formula, *inputs.values(), state.level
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
        link |= {f"in.{name}": text for name, text in inputs.items()}
        if measured.power:
            link[f"unit.{measured.name}"] = unit if "size" in inputs else "pixels"
        st.switch_page("calculator/page.py", query_params=link)
