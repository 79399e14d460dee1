"""Widgets that show a value kept elsewhere and report changes to it.

A page's settings also change through presets, links, Back, fitting and dragging, so no widget owns its value.
"""

import inspect
import math
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass
from functools import cache
from typing import Any

import streamlit as st

from uncertainty_lab.ui import url

Change = Callable[[Any], object]


@dataclass
class _Mounted:
    """A widget as the browser has it."""

    key: str
    value: Any
    shape: str
    first_value: Any
    generation: int


def _same(shown: Any, value: Any) -> bool:
    if isinstance(shown, float) and isinstance(value, float):
        return math.isclose(shown, value, rel_tol=1e-13)
    return bool(shown == value)


def _mount(key: str, value: Any, shape: str) -> _Mounted:
    """If the value changed elsewhere, replace the widget by a new one with the key `key~N`.

    Setting the old one would not reach it inside a closed popover, and it would send its old value back.
    """
    mounted: _Mounted | None = url.memory().get(("widget", key))
    if mounted is None:
        mounted = _Mounted(key, value, shape, value, 0)
    elif not _same(mounted.value, value) or mounted.shape != shape:
        generation = mounted.generation + 1
        mounted = _Mounted(f"{key}~{generation}", value, shape, value, generation)
    elif mounted.key not in st.session_state:
        mounted.first_value = value
    url.memory()["widget", key] = mounted
    return mounted


def _reporting(mounted: _Mounted, change: Change) -> dict[str, Any]:
    def report() -> None:
        mounted.value = st.session_state.get(mounted.key, mounted.value)
        change(mounted.value)

    return {"key": mounted.key, "on_change": report}


@cache
def _value_argument(widget: Callable[..., Any]) -> str:
    return next(
        name for name in ("value", "default", "index") if name in inspect.signature(widget).parameters
    )


def control(
    widget: Callable[..., Any], label: str, value: Any, change: Change, *, key: str, **more: Any
) -> str:
    """Draw any of Streamlit's input widgets at `value`, with its other arguments given by name.

    Returns the key that it has in the browser.
    """
    shape = repr([more.get(name) for name in ("options", "min_value", "max_value", "step")])
    mounted = _mount(key, value, shape)
    argument = _value_argument(getattr(widget, "__func__", widget))
    if argument == "index":
        options = list(more["options"])
        value = options.index(value) if value in options else None
    widget(label, **{argument: value}, **_reporting(mounted, change), **more)
    return mounted.key


def bound(
    widget: Callable[..., Any],
    label: str,
    state: url.State,
    name: str,
    *,
    also: Mapping[str, Any] | None = None,
    **more: Any,
) -> None:
    """A widget for the field `name`, with its options or range. A change sets the fields in `also` too."""
    more = {"key": state.KEY_PREFIX + name, **({} if "options" in more else state.limits(name)), **more}
    control(widget, label, getattr(state, name), lambda new: state.set(**{name: new}, **also or {}), **more)


def segmented(label: str, state: url.State, name: str, **more: Any) -> None:
    bound(st.segmented_control, label, state, name, required=True, **more)


def choice(label: str, value: Any, titles: Mapping[Any, str], change: Change, **more: Any) -> None:
    control(st.selectbox, label, value, change, options=list(titles), format_func=titles.__getitem__, **more)


def download(label: str, make: Callable[[], Any], file_name: str, help: str, mime: str | None = None) -> None:
    """The file is made at the click, in another thread, so `make` cannot use Streamlit or `url`."""
    st.download_button(label, make, file_name, mime, help=help, on_click="ignore", icon=":material/download:")


@dataclass
class _OpenTab(url.State):
    view: str = url.text()


def tabs(labels: Sequence[str]) -> tuple[str, Any]:
    """A page's tabs, kept in the URL as `view`. Returns the open one's label and its container."""
    state = url.state(_OpenTab)
    label = state.view if state.view in labels else labels[0]
    mounted = _mount("view", label, repr(labels))
    reporting = _reporting(mounted, lambda new: state.set(view="" if new == labels[0] else new))
    # The default is part of the tabs' identity, so it must not follow a click.
    return label, st.tabs(labels, default=mounted.first_value, **reporting)[labels.index(label)]
