"""Dataclasses whose fields are URL parameters."""

from collections.abc import Callable, Collection
from dataclasses import Field, dataclass, field, fields
from typing import Any, NamedTuple, TypeVar

from uncertainty_lab.shared.url.link import Link, parse_choice, parse_number, text_of

T = TypeVar("T")


class _Codec(NamedTuple):
    parse: Callable[[str], Any]
    write: Callable[[Any], str]


@dataclass
class State:
    """Fields made by this module's functions are in the URL. Plain fields last only as long as the tab.

    Override `default` where a field's default depends on an earlier field, such as a preset. Extend `read`
    and `parameters` for what is not one field to one parameter.
    """

    def _linked(self) -> dict[str, Field[Any]]:
        return {each.name: each for each in fields(self) if "url" in each.metadata}

    def default(self, name: str) -> Any:
        return self._linked()[name].default

    def read(self, link: Link) -> None:
        """Become the state that `link` describes."""
        for name, each in self._linked().items():
            setattr(self, name, link.read(name, each.metadata["url"].parse, self.default(name)))

    def parameters(self) -> dict[str, str]:
        """What differs from the defaults."""
        return {
            name: each.metadata["url"].write(getattr(self, name))
            for name, each in self._linked().items()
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
        value = link.read(name, self._linked()[name].metadata["url"].parse, self.default(name))
        if not link.notices:
            setattr(self, name, value)


def custom(default: T, parse: Callable[[str], T], write: Callable[[Any], str] = text_of) -> T:
    """A field of any immutable type. `parse` refuses a text by raising a ValueError that says why."""
    return field(default=default, metadata={"url": _Codec(parse, write)})


def choice(default: T, options: Collection[T]) -> T:
    return custom(default, lambda text: parse_choice(text, options))


def number(default: float | None, low: float = -1e50, high: float = 1e50) -> Any:
    return custom(default, lambda text: parse_number(text, low, high))


def integer(default: int, low: int, high: int) -> int:
    def parse(text: str) -> int:
        if not (value := parse_number(text, low, high)).is_integer():
            raise ValueError("it must be a whole number")
        return int(value)

    return custom(default, parse)


def flag(default: bool) -> bool:
    spellings = {"0": False, "1": True, "False": False, "True": True}
    return custom(default, lambda text: spellings[parse_choice(text, spellings)], lambda on: str(int(on)))


def text(default: str = "") -> str:
    return custom(default, str)
