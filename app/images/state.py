"""Everything that a visitor has chosen, kept in the session and mirrored in the URL."""

import base64
import zlib
from collections.abc import Callable, Collection, Mapping
from dataclasses import dataclass, fields
from typing import Any

import streamlit as st
from streamlit.runtime.scriptrunner import get_script_run_ctx

from lrd.scoring.evaluation import LEVELS
from uncertainty_lab.images import catalogue
from uncertainty_lab.shared.widgets import tied

_DRAWING_BYTES = 28 * 28
_LONGEST_PARAMETER = 8000


@dataclass
class State:
    """Each field is a URL parameter, so its name and meaning are public."""

    task: str = "mnist-inpainting"
    method: str = "dropout"
    source: str = "gallery"
    image: str = ""
    drawing: bytes = b""
    samples: int = 64
    rank: int | str = 64
    seed: int = 0
    part: str = "joint"
    view: str = "overview"
    channel: int = 0
    walk: tuple[float, ...] = ()
    pixel: tuple[float, ...] = ()
    reveal: tuple[tuple[float, ...], ...] = ()
    """Row and column, then the value of each channel unless it is the truth."""
    draw: int = 0
    noise: bool = True
    box: tuple[float, ...] = ()
    level: float = 0.95
    compare: str = "parts"
    other_method: str = ""
    other_rank: int | str = 2


# The fields that make sense only for one picture, and only for one task, with their defaults.
NEW_IMAGE: dict[str, Any] = {"walk": (), "reveal": ()}
NEW_TASK: dict[str, Any] = NEW_IMAGE | {"pixel": (), "box": (), "channel": 0, "source": "gallery"}


def _one_of(options: Collection[Any]) -> Callable[[str], Any]:
    return {str(option): option for option in options}.__getitem__


def _seed(text: str) -> int:
    return range(catalogue.MAX_SEED + 1).index(int(text))


def _numbers(counts: Collection[int], limit: float = 1e30) -> Callable[[str], tuple[float, ...]]:
    def parse(text: str) -> tuple[float, ...]:
        values = tuple(map(float, text.split("_")))
        if len(values) not in counts or not all(abs(value) <= limit for value in values):
            raise ValueError(text)
        return values

    return parse


def _revealed(text: str) -> tuple[tuple[float, ...], ...]:
    return tuple(map(_numbers(range(2, 6), catalogue.MAX_VALUE), text.split("~")[: catalogue.MAX_REVEALED]))


def _drawing(text: str) -> bytes:
    pixels = zlib.decompressobj().decompress(base64.urlsafe_b64decode(text + "=="), _DRAWING_BYTES + 1)
    if len(pixels) != _DRAWING_BYTES:
        raise ValueError(text)
    return pixels


_PARSERS: dict[str, Callable[[str], Any]] = {
    "task": _one_of(catalogue.TASKS),
    "method": _one_of(catalogue.METHODS),
    "source": _one_of(catalogue.SOURCES),
    "image": str,
    "drawing": _drawing,
    "samples": _one_of(catalogue.SAMPLE_COUNTS),
    "rank": _one_of(catalogue.RANKS),
    "seed": _seed,
    "part": _one_of(catalogue.PARTS),
    "view": _one_of(catalogue.VIEWS),
    "channel": _one_of(range(3)),
    "walk": _numbers(range(1, catalogue.DIRECTIONS + 1), 3),
    "pixel": _numbers([2], 1e6),
    "reveal": _revealed,
    "draw": _seed,
    "noise": _one_of([True, False]),
    "box": _numbers([4], 1e6),
    "level": _one_of(LEVELS),
    "compare": _one_of(catalogue.COMPARISONS),
    "other_method": _one_of(catalogue.METHODS),
    "other_rank": _one_of(catalogue.RANKS),
}


def _text(value: Any) -> str:
    if isinstance(value, bytes):
        return base64.urlsafe_b64encode(zlib.compress(value, 9)).decode().rstrip("=")
    if isinstance(value, tuple):  # joined by characters that a URL need not escape
        return ("~" if isinstance(value[0], tuple) else "_").join(map(_text, value))
    return f"{value:.7g}" if isinstance(value, float) else str(value)


def to_parameters(state: State) -> dict[str, str]:
    """The fields that differ from their defaults."""
    return {f.name: _text(value) for f in fields(state) if (value := getattr(state, f.name)) != f.default}


def from_parameters(parameters: Mapping[str, str]) -> tuple[State, list[str]]:
    """The state that a URL describes, and the names of the parameters that could not be used."""
    state, refused = State(), []
    for name in (name for name in _PARSERS if name in parameters):
        try:
            setattr(state, name, _PARSERS[name](parameters[name][:_LONGEST_PARAMETER]))
        except (KeyError, ValueError, zlib.error):
            refused.append(name)
    return state, refused


def current() -> State:
    """This visitor's state. It is read from the URL on arrival, and after the back or forward button."""
    session = st.session_state
    # Any other run may carry an outdated URL: one that the browser sent before our last change reached it.
    if "explorer" not in session or getattr(get_script_run_ctx(), "is_history_navigation", False):
        session["explorer"], refused = from_parameters(st.query_params.to_dict())
        if refused:
            st.toast(f"The link's {', '.join(refused)} could not be used, so the default is shown.")
    return session["explorer"]


def publish(state: State) -> None:
    """Write the state to the address bar."""
    parameters = to_parameters(state)
    if parameters != st.query_params.to_dict():
        st.query_params.from_dict(parameters)


def edit(**changes: Any) -> None:
    """Change the state, from a callback or while the page runs."""
    for name, value in changes.items():
        setattr(st.session_state["explorer"], name, value)


def receive(name: str, text: object) -> None:
    """Change a field to what the browser sent, which is trusted no more than a URL."""
    state, refused = from_parameters({name: str(text)} if text else {})
    if not refused:
        edit(**{name: getattr(state, name)})


def bound(name: str, **also: Any) -> dict[str, Any]:
    """The arguments that tie a Streamlit widget to a field. A change sets the fields in `also` too."""
    value = getattr(st.session_state["explorer"], name)
    return tied(f"explorer_{name}", value, lambda new: edit(**{name: new}, **also))
