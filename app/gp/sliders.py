"""Sliders that the figure follows while they move, with ranges that fit the data and their value."""

import math
from collections.abc import Callable, Sequence
from typing import Any, NamedTuple

import streamlit as st

from uncertainty_lab.gp.state import GpState
from uncertainty_lab.runtime import live
from uncertainty_lab.ui.messages import css_class
from uncertainty_lab.ui.widgets import control

# Called with the visitor's state when the slider is released, and with a copy of it during the drag.
Change = Callable[[GpState, Any], object]


class Track(NamedTuple):
    """A slider's positions. Each is a value, or where there are `options` an index into them."""

    low: float
    high: float
    step: float = 1
    format: Any = None  # As Streamlit takes it: a function for options, and else a text.
    options: Sequence[Any] = ()

    def holds(self, value: float) -> bool:
        return value in self.options if self.options else self.low <= value <= self.high

    def value_at(self, position: float) -> Any:
        return self.options[round(position)] if self.options else type(self.step)(float(f"{position:.14g}"))


class LiveSlider(NamedTuple):
    position: float
    track: Track
    change: Change

    def move(self, state: GpState, position: object) -> None:
        self.change(state, self.track.value_at(live.number(position, self.track.low, self.track.high)))


def slider(state: GpState, label: str, value: Any, track: Track, change: Change, key: str, help: str) -> None:
    """It keeps its earlier track while that holds `value`, so that it never rescales under the pointer."""
    if key not in state.tracks or not state.tracks[key].holds(value):
        state.tracks[key] = track
    track = state.tracks[key]

    def on_release(new: Any) -> None:
        change(state, new if track.options else track.value_at(new))

    widget: Callable[..., Any]
    if track.options:
        widget, position = st.select_slider, track.options.index(value)
        stops = {"options": track.options, "format_func": track.format}
    else:
        widget, position = st.slider, (value := type(track.step)(value))
        stops = {"min_value": track.low, "max_value": track.high, "step": track.step, "format": track.format}
    shown = control(widget, label, value, on_release, key=key, help=help, **stops)
    state.sliders[css_class(shown)] = LiveSlider(position, track, change)


def set_field(name: str, state: GpState, value: Any) -> None:
    setattr(state, name, value)


def among(options: Sequence[Any], form: str = "{:,}") -> Track:
    return Track(0, len(options) - 1, format=form.format, options=options)


def _round_step(size: float) -> float:
    power = 10.0 ** math.floor(math.log10(size))
    return power * max(factor for factor in (1, 2, 5) if factor * power <= size * 1.000001)


def linear(value: float, low: float, high: float, positive: bool = False) -> Track:
    """From `low` to `high`, widened to hold `value`, in about 200 round steps."""
    low, high = min(low, value), max(high, 1.5 * value if positive else value)
    step = _round_step(max(high - low, 1e-9 * abs(high), 1e-100) / 150)
    if positive and value < 3 * step:
        step = _round_step(value / 3)
        high = min(high, 1000 * step)
    low = step if positive else min(value, float(f"{math.floor(low / step) * step:.14g}"))
    high = max(value, low + step, float(f"{math.ceil(high / step) * step:.14g}"))
    places = -math.floor(math.log10(step) + 1e-9)
    return Track(float(low), float(high), step, f"%.{max(places, 0)}f" if -7 < places < 7 else "%.4g")


def logarithmic(value: float, low: float, high: float) -> Track:
    """Over several decades, with a stop at `value` too."""
    first, last = math.floor(math.log10(min(low, value or 1))), math.ceil(math.log10(max(high, value)))
    decades = range(first, last + 1)
    grid = [float(f"{digits}e{decade}") for decade in decades for digits in (1, 1.5, 2, 3, 5, 7)][:-5]
    return among(sorted([stop for stop in grid if f"{stop:.3g}" != f"{value:.3g}"] + [value]), "{:.3g}")
