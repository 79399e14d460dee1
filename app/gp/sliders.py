"""Sliders whose ranges fit themselves to the data and to their value."""

import math
from typing import Any

import streamlit as st

from uncertainty_lab.shared import url
from uncertainty_lab.shared.widgets import Change, control


def forget_ranges() -> None:
    """Let every slider fit itself to the data and its value again."""
    url.memory()["slider ranges"] = {}


def _ranges() -> dict[str, Any]:
    """Ranges stay put while they hold their value, so that a track never rescales under the pointer."""
    return url.memory().setdefault("slider ranges", {})


def _round_step(size: float) -> float:
    power = 10.0 ** math.floor(math.log10(size))
    return power * max(factor for factor in (1, 2, 5) if factor * power <= size * 1.000001)


def slider(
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
    low, high, step = _ranges().get(key, (1, 0, 0))
    if not low <= value <= high:
        low, high = min(span[0], value), max(span[1], 1.5 * value if positive else value)
        step = _round_step(max(high - low, 1e-9 * abs(high), 1e-100) / 150)
        if positive and value < 3 * step:
            step = _round_step(value / 3)
            high = min(high, 1000 * step)
        low = step if positive else min(value, float(f"{math.floor(low / step) * step:.14g}"))
        high = max(value, low + step, float(f"{math.ceil(high / step) * step:.14g}"))
        _ranges()[key] = low, high, step
    places = -math.floor(math.log10(step) + 1e-9)
    control(
        st.slider,
        label,
        float(value),
        lambda new: change(float(f"{new:.14g}")),
        min_value=float(low),
        max_value=float(high),
        step=float(step),
        format=f"%.{max(places, 0)}f" if -7 < places < 7 else "%.4g",
        key=key,
        help=help,
    )


def log_slider(
    label: str, value: float, span: tuple[float, float], change: Change, *, key: str, help: str
) -> None:
    """A slider over several decades, with a stop at `value` too."""
    options = _ranges().get(key, [])
    if value not in options:
        low, high = (math.log10(end) for end in (min(span[0], value or 1), max(span[1], value)))
        decades = range(math.floor(low), math.ceil(high) + 1)
        grid = [float(f"{digits}e{decade}") for decade in decades for digits in (1, 1.5, 2, 3, 5, 7)][:-5]
        options = _ranges()[key] = sorted(
            [stop for stop in grid if f"{stop:.3g}" != f"{value:.3g}"] + [value]
        )
    control(
        st.select_slider,
        label,
        value,
        change,
        options=options,
        format_func="{:.3g}".format,
        key=key,
        help=help,
    )
