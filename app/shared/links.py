"""Read and write a page's URL. A parameter edited by hand can only be ignored, with a notice."""

import math
from collections.abc import Callable, Collection, Mapping
from typing import Any, TypeVar

import streamlit as st

T = TypeVar("T")

_VERSION = "1"
_LONGEST = 6_000
# The open tab is bound to the URL by Streamlit itself.
TAB = "view"

# Streamlit adds a history entry for each new query string, so that Back would never leave the page.
_REPLACE_HISTORY = """<script>
history.pushState = (state, title, url) => {
  const samePage = new URL(url, location).pathname === location.pathname;
  History.prototype[samePage ? "replaceState" : "pushState"].call(history, state, title, url);
};
</script>"""


class Link:
    """The parameters that a visitor arrived with."""

    def __init__(self) -> None:
        self.notices: list[str] = []
        self._known = st.query_params.get("v", _VERSION) == _VERSION
        if not self._known:
            self.notices.append(
                "This link was made by a newer version of the app, so its settings were ignored."
            )

    def read(self, name: str, parse: Callable[[str], T], default: T) -> T:
        if not self._known or name not in st.query_params:
            return default
        try:
            if len(st.query_params[name]) > _LONGEST:
                raise ValueError("it is too long")
            return parse(st.query_params[name])
        except ValueError as error:
            self.notices.append(f"The link's {name!r} was ignored: {str(error)[:200].removesuffix('.')}.")
            return default

    def one_of(self, name: str, options: Collection[T], default: T) -> T:
        by_text = {str(option): option for option in options}

        def parse(text: str) -> T:
            if text not in by_text:
                listed = list(by_text) if len(by_text) < 13 else [*list(by_text)[:2], "…", list(by_text)[-1]]
                raise ValueError(f"it must be one of {', '.join(listed)}")
            return by_text[text]

        return self.read(name, parse, default)


def number(text: str, low: float = -1e50, high: float = 1e50) -> float:
    try:
        value = float(text)
    except ValueError:
        value = math.nan
    if not low <= value <= high:
        raise ValueError(f"{text[:20]!r} is not a number from {low:g} to {high:g}")
    return value


def text_of(value: Any) -> str:
    return repr(float(value)).removesuffix(".0") if isinstance(value, float) else str(value)


def write(settings: Mapping[str, Any], defaults: Mapping[str, Any]) -> None:
    """Put the settings that differ from their defaults in the address bar."""
    st.html(_REPLACE_HISTORY, unsafe_allow_javascript=True)
    wanted = {name: text_of(value) for name, value in settings.items() if value != defaults.get(name)}
    if wanted:
        wanted["v"] = _VERSION
    if wanted != {name: value for name, value in st.query_params.to_dict().items() if name != TAB}:
        st.query_params.from_dict(wanted)
