"""Widgets that show a value kept elsewhere and report changes to it.

A page's settings also change through presets, links, Back, fitting and dragging, so no widget owns its value.
"""

import inspect
import math
import mimetypes
import re
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass
from functools import cache
from typing import Any

import streamlit as st
from streamlit.runtime.scriptrunner import get_script_run_ctx

from uncertainty_lab.ui import messages, url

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


def inherited_generation(key: str) -> int | None:
    """The N of a widget `key~N` that the browser has from an earlier session, if it has one."""
    context = get_script_run_ctx()
    assert context
    if (ids := url.memory().get("inherited")) is None:
        ids = url.memory()["inherited"] = [each.id for each in context.session_state.get_widget_states()]
    matches = (re.fullmatch(rf"\$\$ID-\w+-{re.escape(key)}(?:~(\d+))?", each) for each in ids)
    return max((int(match[1] or 0) for match in matches if match), default=None)


def _mount(key: str, value: Any, shape: str, change: Change) -> _Mounted:
    """If the value changed elsewhere, replace the widget by a new one with the key `key~N`.

    Setting the old one would not reach it inside a closed popover, and it would send its old value back.
    """
    mounted: _Mounted | None = url.memory().get(("widget", key))
    if mounted is None or not _same(mounted.value, value) or mounted.shape != shape:
        # A new session takes over the browser's widget, since it may hold an edit that the address lacks.
        generation = mounted.generation + 1 if mounted else inherited_generation(key) or 0
        mounted = _Mounted(f"{key}~{generation}" if generation else key, value, shape, value, generation)
    elif mounted.key not in st.session_state:
        mounted.first_value = value
    url.memory()["widget", key] = mounted

    def apply_change() -> bool:
        shown = st.session_state.get(mounted.key, mounted.value)
        if _same(shown, mounted.value):
            return False
        change(shown)
        mounted.value = shown
        return True

    messages.watch(mounted.key, apply_change)
    return mounted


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
    argument, options = _value_argument(getattr(widget, "__func__", widget)), list(more.get("options", ()))
    if argument == "index" and value not in options:
        value = None
    mounted = _mount(key, value, shape, change)
    if argument == "index":
        value = options.index(value) if value in options else None
    widget(label, **{argument: value}, key=mounted.key, **more)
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
    """A widget for the field `name`, with its options or range. A change sets the fields in `also` too.

    Given narrower `options` than the field's own, a value that is not among them becomes the first.
    """
    if "options" in more and getattr(state, name) not in more["options"]:
        setattr(state, name, more["options"][0])
    more = {"key": state.KEY_PREFIX + name, **({} if "options" in more else state.limits(name)), **more}
    control(widget, label, getattr(state, name), lambda new: state.set(**{name: new}, **also or {}), **more)


def segmented(label: str, state: url.State, name: str, **more: Any) -> None:
    bound(st.segmented_control, label, state, name, required=True, **more)


def choice(label: str, value: Any, titles: Mapping[Any, str], change: Change, **more: Any) -> None:
    control(st.selectbox, label, value, change, options=list(titles), format_func=titles.__getitem__, **more)


def button(label: str, press: Callable[[], Any], *, key: str = "", **more: Any) -> None:
    """`st.button`, whose every press calls `press`, in its turn. Buttons that share a label need a `key`."""
    key = "press-" + url.digest((key or label).encode())
    messages.listen(key, lambda body: press())
    st.button(label, key, on_click=press, **more)  # In a browser, web/presses.js takes the click first.


def download(label: str, make: Callable[[], Any], file_name: str, help: str) -> None:
    """A press waits for the page to answer all that came before it, and then saves that run's `make()`.

    The file is made in another thread, so `make` cannot use Streamlit or `url`.
    """
    key = "download-" + url.digest(f"{label} {file_name}".encode())
    mime, _ = mimetypes.guess_type(file_name)
    st.download_button(label, make, file_name, mime, key, help, "ignore", icon=":material/download:")


@dataclass
class _OpenTab(url.State):
    view: str = url.text()


def tabs(labels: Sequence[str]) -> tuple[str, Any]:
    """A page's tabs, kept in the URL as `view`. Returns the open one's label and its container."""
    state = url.state(_OpenTab)
    label = state.view if state.view in labels else labels[0]
    mounted = _mount("view", label, repr(labels), lambda new: state.set(view="" if new == labels[0] else new))
    # New tabs change places with an empty element. In the old ones' place they would open the wrong tab.
    if mounted.generation % 2:
        st.empty()
    # The default is part of the tabs' identity, so it must not follow a click.
    panels = st.tabs(labels, default=mounted.first_value, key=mounted.key, on_change="rerun")
    if not mounted.generation % 2:
        st.empty()
    return label, panels[labels.index(label)]
