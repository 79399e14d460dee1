"""Widgets that show a value kept elsewhere and report changes to it.

A page's settings also change through presets, links, fitting and dragging, so no widget owns its value.
"""

import math
from collections.abc import Callable, Iterator, Mapping, Sequence
from contextlib import contextmanager
from pathlib import Path
from typing import Any

import streamlit as st

from uncertainty_lab.theme import markdown_text
from utpa_sim import UncertaintyError, warm_up

Change = Callable[[Any], object]


def control(
    widget: Callable[..., Any], label: str, value: Any, change: Change, *, key: str, **more: Any
) -> None:
    # Streamlit resets a widget whose range changes. Setting it at other times would fight the pointer.
    shape = repr([more.get(name) for name in ("options", "min_value", "max_value", "step")])
    if st.session_state.get(key) != value or st.session_state.get(f"{key}.shape") != shape:
        st.session_state[key], st.session_state[f"{key}.shape"] = value, shape
    widget(label, key=key, on_change=lambda: change(st.session_state[key]), **more)


def choice(label: str, value: Any, titles: Mapping[Any, str], change: Change, **more: Any) -> None:
    control(st.selectbox, label, value, change, options=list(titles), format_func=titles.__getitem__, **more)


def stops(label: str, value: int, options: Sequence[int], change: Change, **more: Any) -> None:
    control(st.select_slider, label, value, change, options=options, format_func="{:,}".format, **more)


def forget_ranges() -> None:
    """Let every slider fit itself to the data and its value again."""
    st.session_state["slider_ranges"] = {}


def _ranges() -> dict[str, Any]:
    """Ranges stay put while they hold their value, so that a track never rescales under the pointer."""
    return st.session_state.setdefault("slider_ranges", {})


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


def show_error(error: UncertaintyError) -> None:
    st.error(markdown_text(error), icon=":material/error:")
    if pointer := getattr(error, "pointer", ""):
        st.code(pointer, language=None)


@contextmanager
def explained() -> Iterator[None]:
    """Show the libraries' refusals as a message, and carry on with the rest of the page."""
    try:
        yield
    except UncertaintyError as error:
        show_error(error)


def show_notices(notices: Sequence[str]) -> None:
    if notices:
        st.info("  \n".join(map(markdown_text, notices)), icon=":material/info:")


@st.cache_resource(
    max_entries=1, show_spinner="Starting the engine. After an install, this takes half a minute."
)
def start_engine() -> None:
    warm_up()


def tighten_page() -> None:
    st.html(Path(__file__).with_name("page.css"))
