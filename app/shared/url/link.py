"""A URL's parameters. One that was edited by hand can only be ignored, with a notice."""

import hashlib
import math
from collections.abc import Callable, Collection, Mapping
from typing import Any, TypeVar

T = TypeVar("T")

VERSION = "1"
_LONGEST = 8_000


class Link:
    """The parameters that a visitor arrived with, and what to tell them about those."""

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
        """`parse` refuses a text by raising a ValueError that says why."""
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


def text_of(value: Any) -> str:
    return repr(float(value)).removesuffix(".0") if isinstance(value, float) else str(value)


def digest(content: bytes) -> str:
    """Stands in a link for content that the link cannot hold, so that it is known when it is seen again."""
    return hashlib.sha256(content).hexdigest()[:10]
