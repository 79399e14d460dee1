"""A mistake in a formula, with a pointer to its place."""

import difflib
from collections.abc import Iterable

from utpa_sim.errors import UncertaintyError

_SHOWN_BEFORE, _SHOWN_AFTER = 50, 30  # characters of a long line, on each side of the mistake


class FormulaError(UncertaintyError):
    """A mistake in a formula or a distribution. `pointer` shows its line with carets under the place."""

    def __init__(self, cause: str, text: str = "", start: int = 0, end: int = 0) -> None:
        self.cause, self.pointer = cause, ""
        if text.strip():
            lines_before = text[:start].split("\n")
            number, column = len(lines_before), len(lines_before[-1])
            self.pointer = _pointer(text.split("\n")[number - 1], column, end - start)
            place = f"line {number}, column {column + 1}" if "\n" in text.strip() else f"column {column + 1}"
            cause = f"{cause} ({place})" if cause.endswith("?") else f"{cause.removesuffix('.')} ({place})."
        super().__init__(cause)


def _pointer(line: str, column: int, length: int) -> str:
    left = max(0, column - _SHOWN_BEFORE)
    shown = "".join(char if char.isprintable() else " " for char in line[left : column + _SHOWN_AFTER])
    indent = column - left
    return f"{shown}\n{' ' * indent}{'^' * max(1, min(length, len(shown) - indent))}"


def near_matches(word: str, known: Iterable[str]) -> list[str]:
    """What `word` may be a slip for, the likeliest first. A change of letter case alone comes before all."""
    spellings: dict[str, list[str]] = {}
    for each in known:
        if each != word:
            spellings.setdefault(each.casefold(), []).append(each)
    close = difflib.get_close_matches(word.casefold(), spellings, n=3)
    return [spelling for match in close for spelling in spellings[match]]


def did_you_mean(word: str, known: Iterable[str]) -> str:
    """A sentence to append to a message, or nothing."""
    matches = near_matches(word, known)
    return f" Did you mean {matches[0]}?" if matches else ""
