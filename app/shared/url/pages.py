"""Keeps each page's state in the visitor's session, and the address bar in step with it."""

from collections.abc import Callable, Iterator, Mapping
from contextlib import contextmanager
from dataclasses import dataclass, field
from functools import wraps
from pathlib import Path
from typing import Any, ParamSpec, TypeVar
from urllib.parse import urlencode

import streamlit as st
from streamlit.runtime.scriptrunner import get_script_run_ctx

from uncertainty_lab.shared.theme import markdown_text
from uncertainty_lab.shared.url.fields import State
from uncertainty_lab.shared.url.link import VERSION, Link

_S = TypeVar("_S", bound=State)
_P = ParamSpec("_P")

_HISTORY_SCRIPT = f"<script>{Path(__file__).with_name('history.js').read_text('utf-8')}</script>"


@dataclass
class _Page:
    landing: dict[str, str]
    link: Link = field(default_factory=lambda: Link({}))
    states: dict[type[State], State] = field(default_factory=dict)
    # What each state gave when the address bar was last read or written.
    published: dict[type[State], dict[str, str]] = field(default_factory=dict)
    arrivals: int = 0
    memory: dict[Any, Any] = field(default_factory=dict)

    def arrive(self, parameters: Mapping[str, str]) -> None:
        self.link = Link(parameters or self.landing)
        self.arrivals += 1
        for each in self.states.values():
            self.read(each)

    def read(self, state: State) -> None:
        state.read(self.link)
        self.published[type(state)] = state.parameters()

    def parameters(self) -> dict[str, str]:
        # Unread parameters may belong to a part of the page that has not been opened yet.
        found = dict(self.link.unread)
        for each in self.states.values():
            found |= each.parameters()
        return {} if found == self.landing else found | {"v": VERSION}

    def publish(self, always: bool = False) -> None:
        """The address that a visitor arrived with stays as they gave it, until something changes."""
        current = {kind: each.parameters() for kind, each in self.states.items()}
        if current != self.published:
            self.link.notices.clear()
        elif not always:
            return
        st.query_params.from_dict(self.parameters())
        self.published = current


def _current() -> _Page:
    return st.session_state["pages"][st.session_state["page"]]


@contextmanager
def page(name: str, landing: Mapping[str, str] | None = None) -> Iterator[None]:
    """Surrounds a page's script. `landing` holds the parameters that an address without any stands for."""
    session, parameters = st.session_state, st.query_params.to_dict()
    pages: dict[str, _Page] = session.setdefault("pages", {})
    entered = session.get("page") != name
    went_back = getattr(get_script_run_ctx(), "is_history_navigation", False)
    # Any other run may carry an outdated URL: one that the browser sent before our last change reached it.
    arrived = name not in pages or went_back or (entered and bool(parameters))
    shown = pages.setdefault(name, _Page(dict(landing or {})))
    if arrived:
        shown.arrive(parameters)
    # The menu's links have no parameters, so the state that the page was left in is written again.
    by_menu = entered and "page" in session and not went_back and not parameters
    session["page"] = name
    shown.publish(always=by_menu)

    st.html(_HISTORY_SCRIPT, unsafe_allow_javascript=True)
    notices = st.empty()
    yield
    if shown.link.notices:
        notices.info("  \n".join(map(markdown_text, shown.link.notices)), icon=":material/link:")
    shown.publish()


def state(kind: type[_S]) -> _S:
    """This visitor's `kind` on this page: the same object from run to run."""
    shown = _current()
    if kind not in shown.states:
        fresh = kind()
        shown.read(fresh)
        shown.states[kind] = fresh
    found = shown.states[kind]
    assert isinstance(found, kind)
    return found


def fragment(draw: Callable[_P, None]) -> Callable[_P, None]:
    """`st.fragment`, for a part of a page that changes state."""

    @wraps(draw)
    def publishing(*args: _P.args, **options: _P.kwargs) -> None:
        _current().publish()
        draw(*args, **options)
        _current().publish()

    return st.fragment(publishing)


def address() -> str:
    """The link to this view."""
    query = urlencode(_current().parameters())
    return (st.context.url or "") + (f"?{query}" if query else "")


def arrivals() -> int:
    """Grows whenever the state is read from the URL, so that a browser component can drop its own."""
    return _current().arrivals


def memory() -> dict[Any, Any]:
    """A place for what this page keeps for this visitor outside the URL."""
    return _current().memory
