"""Split a formula into tokens, and point at a mistake in it."""

import re
from typing import NamedTuple

from utpa_sim.errors import UncertaintyError

MAX_CHARACTERS = 2_000


class FormulaError(UncertaintyError):
    """A mistake in a formula or a distribution. `pointer` shows its line with carets under the place."""

    def __init__(self, cause: str, text: str = "", start: int = 0, end: int = 0) -> None:
        self.cause, self.pointer = cause, ""
        if text.strip():
            before = text[:start].split("\n")
            line, column = text.split("\n")[len(before) - 1], len(before[-1])
            left = max(0, column - 50)
            shown = "".join(char if char.isprintable() else " " for char in line[left : column + 30])
            width = max(1, min(end - start, len(shown) - (column - left)))
            self.pointer = f"{shown}\n{' ' * (column - left)}{'^' * width}"
            place = f"line {len(before)}, " * ("\n" in text.strip()) + f"column {column + 1}"
            cause = f"{cause.removesuffix('.')} ({place}){'' if cause.endswith('?') else '.'}"
        super().__init__(cause)


class Token(NamedTuple):
    kind: str  # "number", "date", "name", "newline", "end", or the operator itself
    text: str
    start: int
    end: int


_SUPERSCRIPTS = "⁰¹²³⁴⁵⁶⁷⁸⁹"
_FROM_SUPERSCRIPT = str.maketrans(_SUPERSCRIPTS + "⁻", "0123456789-")
_SPELLINGS = {"**": "^", "×": "*", "·": "*", "⋅": "*", "÷": "/", "−": "-", "–": "-", "+/-": "±", "+-": "±"}
_SPELLINGS |= {"≤": "<=", "≥": ">=", "~": "="}
_DIGITS = "[0-9]+(?:_[0-9]+)*"


def _pattern(for_distribution: bool) -> re.Pattern[str]:
    # In a formula, a+-1 and 1990-10-20 are arithmetic; where a distribution is expected, they are not.
    date = r"(?P<date>[0-9]{4}-[0-9]{2}-[0-9]{2}(?![0-9.]))|" * for_distribution
    plus_minus = r"\+-|" * for_distribution
    return re.compile(
        rf"(?P<skip>[^\S\n]+|#.*)|(?P<newline>[\n;])|{date}"
        rf"(?P<number>(?:{_DIGITS}(?:\.[0-9]*)?|\.[0-9]+)(?:[eE][-+−]?[0-9]+)?)"
        rf"|(?P<power>⁻?[{_SUPERSCRIPTS}]+)|(?P<name>[^\W\d{_SUPERSCRIPTS}½¼¾][^\W{_SUPERSCRIPTS}]*)"
        rf"|(?P<operator>\*\*|\+/-|{plus_minus}<=|>=|[-+*/^(),=<>±%×·⋅÷−–≤≥~])"
    )


_PATTERNS = {flag: _pattern(flag) for flag in (False, True)}
_HINTS = {
    ".": " Write functions without a prefix, as in sin(x).",
    "[": " Use round brackets.",
    "{": " Use round brackets.",
    "|": " Write abs(x).",
    "√": " Write sqrt(x).",
}
_CONTINUING = frozenset(["+", "-", "*", "/", "^", "±", "=", "newline"])


def canonical_name(name: str) -> str:
    """The micro and ohm signs look exactly like the Greek letters."""
    return name.replace("\u00b5", "μ").replace("\u2126", "Ω")


def tokenize(text: str, for_distribution: bool) -> list[Token]:
    if len(text) > MAX_CHARACTERS:
        raise FormulaError(f"The formula has {len(text):,} characters; the limit is {MAX_CHARACTERS:,}.")
    tokens: list[Token] = []
    at = open_brackets = 0
    while at < len(text):
        match = _PATTERNS[for_distribution].match(text, at)
        if match is None:
            raise FormulaError(f"Unexpected {text[at]!r}.{_HINTS.get(text[at], '')}", text, at, at + 1)
        kind, word, (start, at) = str(match.lastgroup), match.group(), match.span()
        if kind == "operator":
            kind = _SPELLINGS.get(word, word)
            open_brackets += (kind == "(") - (kind == ")")
        if kind == "power":
            tokens.append(Token("^", word, start, at))
            kind, word = "number", word.translate(_FROM_SUPERSCRIPT)
        continues = not tokens or (open_brackets > 0 and word == "\n") or tokens[-1].kind in _CONTINUING
        if kind != "skip" and not (kind == "newline" and continues):
            tokens.append(Token(kind, canonical_name(word).replace("−", "-"), start, at))
    if tokens and tokens[-1].kind == "newline":
        tokens.pop()
    end = tokens[-1].end if tokens else 0
    return [*tokens, Token("end", "", end, end + 1)]
