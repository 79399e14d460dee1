"""State in the URL: what a visitor has chosen survives reload, Back, Forward and a shared link.

    @dataclass
    class ForecastState(url.State):       # in any module but page.py, which Streamlit runs again each time
        lags: int = url.integer(3, 1, 10)

    with url.page("forecast"):            # once, in page.py
        state = url.state(ForecastState)  # anywhere below it; a page can have any number of such classes
        widgets.bound(st.slider, "Lags", state, "lags")

A field's name, meaning and default are public, since links hold only what differs from the defaults.
"""

import hashlib
import math
from collections.abc import Callable, Collection, Iterator, Mapping
from contextlib import contextmanager
from dataclasses import Field, dataclass, field, fields
from functools import wraps
from typing import Any, ClassVar, NamedTuple, ParamSpec, TypeVar
from urllib.parse import parse_qsl, urlencode

import streamlit as st
from streamlit.runtime.scriptrunner import get_script_run_ctx

from uncertainty_lab.ui import messages, theme

VERSION = "1"
_LONGEST = 8_000
T = TypeVar("T")
_S = TypeVar("_S", bound="State")
_P = ParamSpec("_P")


class Link:
    """The parameters that a visitor arrived with. An invalid one is ignored, with a line in `notices`."""

    def __init__(self, parameters: Mapping[str, str]) -> None:
        self.parameters = dict(parameters)
        self.notices: list[str] = []
        if self.parameters.pop("v", VERSION) != VERSION:
            self.parameters = {}
            self.notices.append(
                "This link was made by a newer version of the app, so its settings were ignored."
            )
        self.unread = dict(self.parameters)

    def read(self, name: str, parse: Callable[[str], T], default: T) -> T:
        """`parse` rejects a text by raising a ValueError that says why."""
        if name not in self.parameters:
            return default
        self.unread.pop(name, None)
        try:
            if len(self.parameters[name]) > _LONGEST:
                raise ValueError("it is too long")
            return parse(self.parameters[name])
        except ValueError as error:
            reason = str(error)[:200].removesuffix(".")
            self.notices.append(f"The link's {name[:40]!r} was ignored: {reason}.")
            return default


def parse_choice(text: str, options: Collection[T]) -> T:
    by_text = {text_of(option): option for option in options}
    if text not in by_text:
        listed = list(by_text) if len(by_text) < 13 else [*list(by_text)[:2], "…", list(by_text)[-1]]
        raise ValueError(f"it must be one of {', '.join(listed)}")
    return by_text[text]


def parse_number(text: str, low: float = -1e50, high: float = 1e50) -> float:
    try:
        value = float(text)
    except ValueError:
        value = math.nan
    if not low <= value <= high:
        raise ValueError(f"{text[:20]!r} is not a number from {low:g} to {high:g}")
    return value


def parse_integer(text: str, low: int, high: int) -> int:
    if not (value := parse_number(text, low, high)).is_integer():
        raise ValueError("it must be a whole number")
    return int(value)


def text_of(value: Any) -> str:
    return repr(float(value)).removesuffix(".0") if isinstance(value, float) else str(value)


def digest(content: bytes) -> str:
    """A short hash, by which a link names content that is too large for it."""
    return hashlib.sha256(content).hexdigest()[:10]


class _Codec(NamedTuple):
    parse: Callable[[str], Any]
    write: Callable[[Any], str]
    limits: dict[str, Any]


@dataclass
class State:
    """Fields made by this module's functions are in the URL. Plain fields last only as long as the tab.

    Override `default` where a field's default depends on an earlier field, such as a preset. Extend `read`
    and `parameters` for what is not one field to one parameter.
    """

    KEY_PREFIX: ClassVar[str] = ""  # of the keys of its widgets

    def _url_fields(self) -> dict[str, Field[Any]]:
        return {each.name: each for each in fields(self) if "url" in each.metadata}

    def default(self, name: str) -> Any:
        return self._url_fields()[name].default

    def limits(self, name: str) -> dict[str, Any]:
        """A field's options or range, as arguments for a Streamlit widget."""
        return self._url_fields()[name].metadata["url"].limits

    def read(self, link: Link) -> None:
        """Set every field from `link`, or to its default."""
        for name, each in self._url_fields().items():
            setattr(self, name, link.read(name, each.metadata["url"].parse, self.default(name)))

    def parameters(self) -> dict[str, str]:
        """The URL parameters of the fields that differ from their defaults."""
        return {
            name: each.metadata["url"].write(getattr(self, name))
            for name, each in self._url_fields().items()
            if getattr(self, name) != self.default(name)
        }

    def set(self, **changes: Any) -> None:
        for name, value in changes.items():
            setattr(self, name, value)

    def setter(self, name: str) -> Callable[[Any], None]:
        return lambda value: setattr(self, name, value)

    def receive(self, name: str, text: object) -> None:
        """Set a field to what a browser component sent, which is trusted no more than a URL."""
        link = Link({name: str(text)} if text else {})
        value = link.read(name, self._url_fields()[name].metadata["url"].parse, self.default(name))
        if not link.notices:
            setattr(self, name, value)


def custom(default: T, parse: Callable[[str], T], write: Callable[[Any], str] = text_of, **limits: Any) -> T:
    """A field of any immutable type. `parse` rejects a text by raising a ValueError that says why."""
    return field(default=default, metadata={"url": _Codec(parse, write, limits)})


def choice(default: T, options: Collection[T]) -> T:
    return custom(default, lambda text: parse_choice(text, options), options=list(options))


def number(default: float | None, low: float = -1e50, high: float = 1e50) -> Any:
    return custom(
        default, lambda text: parse_number(text, low, high), min_value=float(low), max_value=float(high)
    )


def integer(default: int, low: int, high: int) -> int:
    return custom(default, lambda text: parse_integer(text, low, high), min_value=low, max_value=high)


def flag(default: bool) -> bool:
    spellings = {"0": False, "1": True, "False": False, "True": True}
    return custom(default, lambda text: spellings[parse_choice(text, spellings)], lambda on: str(int(on)))


def text(default: str = "") -> str:
    return custom(default, str)


@dataclass
class _Page:
    landing: dict[str, str]
    link: Link = field(default_factory=lambda: Link({}))
    states: dict[type[State], State] = field(default_factory=dict)
    # Each state's parameters when the address bar was last read or written.
    published: dict[type[State], dict[str, str]] = field(default_factory=dict)
    address: dict[str, str] = field(default_factory=dict)  # What the address bar should hold.
    navigations: int = 0
    memory: dict[Any, Any] = field(default_factory=dict)

    def arrive(self, parameters: Mapping[str, str]) -> None:
        self.link, self.address = Link(parameters or self.landing), dict(parameters)
        self.navigations += 1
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

    def publish(self) -> None:
        """Keep the address bar up to date. Until a state changes, it stays as the visitor typed it."""
        current = {kind: each.parameters() for kind, each in self.states.items()}
        if current != self.published:
            self.link.notices.clear()
            self.address, self.published = self.parameters(), current
        # Compared with the browser's, since the menu's links have none, and a connection can lose a change.
        if st.query_params.to_dict() != self.address:
            st.query_params.from_dict(self.address)


def _current() -> _Page:
    return st.session_state["pages"][st.session_state["page"]]


@contextmanager
def page(name: str, landing: Mapping[str, str] | None = None) -> Iterator[None]:
    """Surrounds a page's script. `landing` holds the parameters that an address without any stands for."""
    session, parameters = st.session_state, st.query_params.to_dict()
    pages: dict[str, _Page] = session.setdefault("pages", {})
    entered = session.get("page") != name
    went_back = getattr(get_script_run_ctx(), "is_history_navigation", False)
    if entered:
        messages.reset()
    messages.deliver()
    # After a reload, only the browser knows how the other pages were left. It says so as the menu is used.
    messages.listen("resume", lambda query: session.update(resumed=str(query or "").removeprefix("?")))
    if name not in pages:
        resumed = dict(parse_qsl(session.get("resumed", ""), keep_blank_values=True))
        fresh = _Page(dict(landing or {}))
        fresh.arrive(parameters if parameters or went_back else resumed)
        pages[name] = fresh
    # Any other run may carry an outdated URL: one that the browser sent before our last change reached it.
    elif went_back or (entered and parameters):
        pages[name].arrive(parameters)
    session["page"], shown = name, pages[name]
    shown.publish()
    messages.acknowledge()

    notices = st.empty()
    yield
    if shown.link.notices:
        notices.info(theme.markdown_lines(shown.link.notices), icon=":material/link:")
    shown.publish()
    messages.finish()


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
        messages.deliver()
        _current().publish()
        draw(*args, **options)
        _current().publish()

    return st.fragment(publishing)


def address() -> str:
    """The link to this view."""
    query = urlencode(_current().parameters())
    return (st.context.url or "") + (f"?{query}" if query else "")


def navigation_count() -> int:
    """How often the state has been read from the URL. When it changes, a browser component must reset."""
    return _current().navigations


def memory() -> dict[Any, Any]:
    """This visitor's session storage for this page, for what is not in the URL."""
    return _current().memory
