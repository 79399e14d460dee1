"""Sliders that the figure follows while they move, with ranges that fit the data and their value."""

import math
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import Any

import streamlit as st

from uncertainty_lab.gp.state import GpState
from uncertainty_lab.runtime import live
from uncertainty_lab.ui.messages import css_class
from uncertainty_lab.ui.widgets import control

# Called with the visitor's state when the slider is released, and with a copy of it during the drag.
Change = Callable[[GpState, Any], object]


@dataclass(frozen=True)
class LiveSlider:
    """A position is what the slider's element holds: the value, or its index where there are `options`."""

    position: float
    low: float
    high: float
    change: Change
    options: Sequence[Any] = ()

    def move(self, state: GpState, position: object) -> None:
        value = live.number(position, self.low, self.high)
        self.change(state, self.options[round(value)] if self.options else value)


def stepped(
    state: GpState,
    label: str,
    value: float,
    ends: tuple[float, float],
    step: float,
    change: Change,
    **more: Any,
) -> None:
    """A linear slider between `ends`. Other arguments are those of `st.slider`."""

    def rounded(target: GpState, new: float) -> None:
        change(target, type(step)(float(f"{new:.14g}")))

    low, high = ends
    key = control(
        st.slider,
        label,
        value,
        lambda new: rounded(state, new),
        min_value=low,
        max_value=high,
        step=step,
        **more,
    )
    state.sliders[css_class(key)] = LiveSlider(value, low, high, rounded)


def select_slider(
    state: GpState,
    label: str,
    value: Any,
    options: Sequence[Any],
    change: Change,
    form: str = "{:,}",
    **more: Any,
) -> None:
    """A slider over `options`, each shown in the format `form`."""
    key = control(
        st.select_slider,
        label,
        value,
        lambda new: change(state, new),
        options=options,
        format_func=form.format,
        **more,
    )
    state.sliders[css_class(key)] = LiveSlider(options.index(value), 0, len(options) - 1, change, options)


def _round_step(size: float) -> float:
    power = 10.0 ** math.floor(math.log10(size))
    return power * max(factor for factor in (1, 2, 5) if factor * power <= size * 1.000001)


def slider(
    state: GpState,
    label: str,
    value: float,
    span: tuple[float, float],
    change: Change,
    *,
    key: str,
    help: str,
    positive: bool = False,
) -> None:
    """A linear slider over `span`, widened to hold `value`, in about 200 round steps."""
    low, high, step = state.ranges.get(key, (1, 0, 0))
    if not low <= value <= high:
        low, high = min(span[0], value), max(span[1], 1.5 * value if positive else value)
        step = _round_step(max(high - low, 1e-9 * abs(high), 1e-100) / 150)
        if positive and value < 3 * step:
            step = _round_step(value / 3)
            high = min(high, 1000 * step)
        low = step if positive else min(value, float(f"{math.floor(low / step) * step:.14g}"))
        high = max(value, low + step, float(f"{math.ceil(high / step) * step:.14g}"))
        state.ranges[key] = low, high, step
    places = -math.floor(math.log10(step) + 1e-9)
    form = f"%.{max(places, 0)}f" if -7 < places < 7 else "%.4g"
    ends = float(low), float(high)
    stepped(state, label, float(value), ends, float(step), change, format=form, key=key, help=help)


def log_slider(
    state: GpState,
    label: str,
    value: float,
    span: tuple[float, float],
    change: Change,
    *,
    key: str,
    help: str,
) -> None:
    """A slider over several decades, with a stop at `value` too."""
    options = state.ranges.get(key, [])
    if value not in options:
        low, high = (math.log10(end) for end in (min(span[0], value or 1), max(span[1], value)))
        decades = range(math.floor(low), math.ceil(high) + 1)
        grid = [float(f"{digits}e{decade}") for decade in decades for digits in (1, 1.5, 2, 3, 5, 7)][:-5]
        options = state.ranges[key] = sorted(
            [stop for stop in grid if f"{stop:.3g}" != f"{value:.3g}"] + [value]
        )
    select_slider(state, label, value, options, change, "{:.3g}", key=key, help=help)
