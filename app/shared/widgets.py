"""Widgets that show a value kept elsewhere and report changes to it.

A page's settings also change through presets, links, fitting and dragging, so no widget owns its value.
"""

from collections.abc import Callable, Mapping, Sequence
from typing import Any

import streamlit as st

Change = Callable[[Any], object]


def tied(key: str, value: Any, change: Change, shape: str = "") -> dict[str, Any]:
    """The arguments that make a widget show `value`. `shape` describes its range or its options."""
    session = st.session_state
    # Streamlit resets a widget whose range changes. Setting it at other times would fight the pointer.
    if key not in session or session[key] != value or session.get(f"{key}.shape") != shape:
        session[key], session[f"{key}.shape"] = value, shape
    return {"key": key, "on_change": lambda: change(session.get(key, value))}


def control(
    widget: Callable[..., Any], label: str, value: Any, change: Change, *, key: str, **more: Any
) -> None:
    shape = repr([more.get(name) for name in ("options", "min_value", "max_value", "step")])
    widget(label, **tied(key, value, change, shape), **more)


def choice(label: str, value: Any, titles: Mapping[Any, str], change: Change, **more: Any) -> None:
    control(st.selectbox, label, value, change, options=list(titles), format_func=titles.__getitem__, **more)


def stops(label: str, value: int, options: Sequence[int], change: Change, **more: Any) -> None:
    control(st.select_slider, label, value, change, options=options, format_func="{:,}".format, **more)
