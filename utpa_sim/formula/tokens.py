"""Splits a formula into tokens, and points at a mistake's place in the text.

The notations that depend on spacing are told from arithmetic here.
"""

import difflib
import re
from collections.abc import Iterable
from typing import NamedTuple

from utpa_sim.errors import UncertaintyError

_SHOWN_BEFORE, _SHOWN_AFTER = 50, 30  # characters of a long line, on each side of the mistake

MAX_CHARACTERS = 2_000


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
    """What `word` may be a typo for, the likeliest first. A change of letter case alone comes before all."""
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


class Token(NamedTuple):
    """`kind` is an operator or bracket in its usual spelling, or one of these.

    number, date, name, newline, end: what they say.
    digits: the `(2)` of `9.81(2)`.
    exponent: the `e-3` of `(1.2 ± 0.1)e-3`.
    bars: the `+0.2 -0.1` of `5 +0.2 -0.1`.
    unit, in: the `mg/L` of `5 mg/L`, and of `x in mg/L`.
    """

    kind: str
    text: str
    start: int
    end: int


_SUPERSCRIPTS = "⁰¹²³⁴⁵⁶⁷⁸⁹"
_FROM_SUPERSCRIPT = str.maketrans(_SUPERSCRIPTS + "⁻", "0123456789-")
_DIGITS = "[0-9]+(?:_[0-9]+)*"
_EXPONENT = "[eE][-+]?[0-9]+"
_NUMBER = rf"(?:{_DIGITS}(?:\.(?!\.)[0-9]*)?|\.[0-9]+)(?:{_EXPONENT})?"
_SPACE = r"[^\S\n]"

_TOKEN = re.compile(
    rf"(?P<skip>{_SPACE}+|#.*)|(?P<newline>[\n;])|(?P<number>{_NUMBER})|(?P<power>⁻?[{_SUPERSCRIPTS}]+)"
    rf"|(?P<name>[^\W\d{_SUPERSCRIPTS}½¼¾][^\W{_SUPERSCRIPTS}]*)"
    rf"|(?P<plus_minus>[±∓]|\\pm\b|\+{_SPACE}*/{_SPACE}*-|-{_SPACE}*/{_SPACE}*\+|\+{_SPACE}+-(?=\s))"
    r"|(?P<two_signs>\+-|-\+)|(?P<operator>\*\*|<=|>=|\.\.\.?|[-+*/^()\[\],=<>%×·⋅÷≤≥~…])"
)
_SPELLINGS = {"**": "^", "×": "*", "·": "*", "⋅": "*", "÷": "/", "≤": "<=", "≥": ">=", "~": "="}
_SPELLINGS |= dict.fromkeys(["..", "...", "…"], "to")
_DATE = re.compile(r"[0-9]{4}-[0-9]{2}-[0-9]{2}(?![0-9.])")
_CONCISE_DIGITS = re.compile(rf"{_SPACE}?\([0-9]+(?:\.[0-9]+)?\)")
_BRACKET_EXPONENT = re.compile(rf"{_SPACE}?{_EXPONENT}(?![\w.])")
ERROR_BAR = re.compile(rf"([-+]){_SPACE}*({_NUMBER}){_SPACE}*(%?)")
_BAR = rf"[-+]{_NUMBER}(?:{_SPACE}?%)?"
_TWO_BARS = re.compile(
    rf"(?:{_SPACE}*\({_BAR}[ ,/]*{_BAR}\)|[\^_]\{{{_BAR}\}}[\^_]\{{{_BAR}\}}"
    rf"|{_SPACE}*{_BAR}{_SPACE}*/?{_SPACE}*{_BAR})"
    rf"(?={_SPACE}*(?:$|[\n;#,)\]])|{_SPACE}+(?!to\b)(?:°|[^\W\d]))"
)
_UNIT_WORD = (
    rf"(?!(?:to|at)\b|in{_SPACE}+[^\W\d])(?:Δ?°[CF]?|[^\W\d{_SUPERSCRIPTS}][^\W{_SUPERSCRIPTS}]{{0,39}}+)"
)
_UNIT_FACTOR = rf"{_UNIT_WORD}(?:(?:\^|\*\*)-?[0-9](?:\.5)?|⁻?[{_SUPERSCRIPTS}])?(?![\w(])"
_UNIT_PRODUCT = rf"{_UNIT_FACTOR}(?:[*· ]{_UNIT_FACTOR}){{0,4}}+"
# Nothing multiplies after a slash, since W/m K is read in two ways.
_UNIT_DIVISOR = rf"/{_UNIT_FACTOR}|/\({_UNIT_PRODUCT}\)"
UNIT = rf"(?:{_UNIT_PRODUCT}|1(?=/[^\W\d]|/[°(]))(?:{_UNIT_DIVISOR}){{0,3}}+"
_UNIT_END = rf"(?={_SPACE}*(?:$|[-+±\n;#,)\]<>≤≥=(]|\.\.|\\pm|(?:to|at|in)\b))"
_STATED_UNIT = rf"(?!pp[mb]\b(?!/))(?:{UNIT}){_UNIT_END}"
# In an input that has no names to divide by, a slash may have spaces, or come first.
_SPACED_UNIT = rf"(?:{_UNIT_PRODUCT})?(?: ?/ ?(?:{_UNIT_FACTOR}|\({_UNIT_PRODUCT}\))){{1,3}}+{_UNIT_END}"
_HAS_NAMES = re.compile(r"[;\n]|root|solve|(?:pi|π)\b", re.IGNORECASE)
_WANTED_UNIT = rf"in{_SPACE}+(%|{UNIT}){_UNIT_END}"
# Readings pasted from a spreadsheet's row or column have no commas between them.
_SIGNED = re.compile(rf"([-+]?)((?>{_NUMBER}))")
_PASTED = re.compile(rf"\s*{_SIGNED.pattern}(?:[\s;]+{_SIGNED.pattern})+[\s;]*(?=\)|,\s*set\b)")
_WHOLE_NUMBERS = re.compile(r"[-+0-9,;\s]*(?=\)|set\b)")
_HINTS = {
    ".": " Write functions without a prefix, as in sin(x).",
    "{": " Use round brackets.",
    "|": " Write abs(x).",
    "√": " Write sqrt(x).",
    "°": " Put a value with its unit in brackets, as in (30°).",
}
_OPENERS = frozenset(["(", "[", ",", "=", "newline"])
_NUMBER_ENDS = ("number", ")", "digits", "exponent", "bars", "%")
_VALUE_ENDS = frozenset([*_NUMBER_ENDS, "name", "unit"])
_BEFORE_A_VALUE = frozenset(["(", "[", ",", "=", "±", "+-", "to"])
_AFTER_A_VALUE = frozenset([")", "]", ",", "newline", "end", "%", "(", "name", "unit", "+-"])
_CONTINUING = frozenset(["+", "-", "*", "/", "^", "±", "+-", "=", "newline"])


def canonical_name(name: str) -> str:
    """The micro and ohm signs look exactly like the Greek letters."""
    return name.replace("\u00b5", "μ").replace("\u2126", "Ω")


def tokenize(text: str, for_distribution: bool = False) -> list[Token]:
    """`for_distribution` marks the text of one input, where 1990-10-20 is a date and not a subtraction."""
    if len(text) > MAX_CHARACTERS:
        raise FormulaError(f"The formula has {len(text):,} characters; the limit is {MAX_CHARACTERS:,}.")
    plain = canonical_name(text).replace("−", "-").replace("–", "-")
    tokens: list[Token] = []
    at = open_brackets = 0
    while at < len(text):
        if [token.text for token in tokens[-2:]] in (["readings", "("], ["paired", "("]):
            _refuse_decimal_commas(plain, at)
            if pasted := _PASTED.match(plain, at):
                tokens += _listed(pasted)
                at = pasted.end()
        token = _notation(plain, at, tokens, for_distribution) or _ordinary(plain, at, text)
        at = token.end
        open_brackets += (token.kind in ("(", "[")) - (token.kind in (")", "]"))
        if token.kind == "power":
            digits = token.text.translate(_FROM_SUPERSCRIPT)
            tokens += [token._replace(kind="^"), token._replace(kind="number", text=digits)]
        elif token.kind == "newline":
            in_brackets = open_brackets > 0 and token.text == "\n"
            if tokens and tokens[-1].kind not in _CONTINUING and not in_brackets:
                tokens.append(token)
        elif token.kind != "skip":
            tokens.append(token)
    if tokens and tokens[-1].kind == "newline":
        tokens.pop()
    end = tokens[-1].end if tokens else 0
    tokens.append(Token("end", "", end, end + 1))
    return _resolve_two_signs(text, tokens, for_distribution)


def _refuse_decimal_commas(text: str, at: int) -> None:
    """In `10,1, 10,3` the commas of one kind separate the readings, and those of the other do not."""
    listed = _WHOLE_NUMBERS.match(text, at)
    if listed and re.search(r"\d,?[\s;]+[-+\d]", listed[0]) and (tight := re.search(r"\d,\d", listed[0])):
        cause = "This comma may be a decimal mark. Write decimals with a point, or a space after every comma."
        raise FormulaError(cause, text, at + tight.start() + 1, at + tight.start() + 2)


def _listed(pasted: re.Match[str]) -> list[Token]:
    """The pasted numbers, as if commas stood between them."""
    tokens = []
    for number in _SIGNED.finditer(pasted.string, *pasted.span()):
        tokens += [Token(number[1], number[1], *number.span(1))] if number[1] else []
        tokens += [Token("number", number[2], *number.span(2)), Token(",", ",", number.end(), number.end())]
    return tokens[:-1]


def _ordinary(plain: str, at: int, text: str) -> Token:
    match = _TOKEN.match(plain, at)
    if match is None:
        raise FormulaError(f"Unexpected {text[at]!r}.{_HINTS.get(text[at], '')}", text, at, at + 1)
    word = match.group()
    kinds = {"operator": _SPELLINGS.get(word, word), "plus_minus": "±", "two_signs": "+-"}
    return Token(kinds.get(str(match.lastgroup), str(match.lastgroup)), word, *match.span())


def _notation(text: str, at: int, before: list[Token], for_distribution: bool) -> Token | None:
    """A token that is one only after certain others, or only in an input."""
    previous = before[-1].kind if before else ""
    candidates = [("date", _DATE)] if for_distribution else []
    if previous in (")", "digits"):
        candidates.append(("exponent", _BRACKET_EXPONENT))
    if previous == "number" and [token.kind for token in before[-2:-1]] != ["^"]:
        candidates.append(("digits", _CONCISE_DIGITS))
    for kind, pattern in candidates:
        if match := pattern.match(text, at):
            return Token(kind, match.group().strip(), *match.span())
    if previous == "number" and before[-1].end == at and (match := _TWO_BARS.match(text, at)):
        return _error_bars(match, before, for_distribution)
    if previous in _VALUE_ENDS and (text[at].isalpha() or text[at] in ("°1/" if for_distribution else "°1")):
        return None if text.startswith(("to ", "at "), at) else _unit(text, at, before, for_distribution)
    return None


def _unit(text: str, at: int, before: list[Token], for_distribution: bool) -> Token | None:
    """Its patterns are slow to compile, so that waits until something may be a unit."""
    previous = before[-1].kind
    if match := re.compile(_WANTED_UNIT).match(text, at):
        return Token("in", match[1], *match.span())
    is_spaced = for_distribution and previous in _NUMBER_ENDS and not _HAS_NAMES.search(text)
    if is_spaced and (match := re.compile(_SPACED_UNIT).match(text, at)):
        return Token("unit", match[0], *match.span())
    if previous in _NUMBER_ENDS and (match := re.compile(_STATED_UNIT).match(text, at)):
        is_letter = (
            len(match[0]) == 1 and match[0].isalpha() and previous == "number" and not for_distribution
        )
        # 2a and b + 2 a lack a product's sign far more often than they mean years.
        if not is_letter or (before[-1].end < at and _kind_before_number(before) in _BEFORE_A_VALUE):
            return Token("unit", match[0], *match.span())
    return None


def _kind_before_number(before: list[Token]) -> str:
    """The kind of token before the last one and its sign; empty at the start."""
    kinds = [token.kind for token in before[-3:-1]]
    if kinds and kinds[-1] in ("+", "-"):
        kinds.pop()
    return kinds[-1] if kinds else ""


def _error_bars(match: re.Match[str], before: list[Token], for_distribution: bool) -> Token | None:
    """Two signed numbers are error bars if their signs differ and they follow a number that stands alone."""
    opener = _kind_before_number(before)
    stands_alone = not opener or opener in _OPENERS
    signs = {sign for sign, _, _ in ERROR_BAR.findall(match.group())}
    # Without any space, 5+2-1 is a sum, unless it is all that an input says.
    looks_like_a_sum = re.fullmatch(r"[-+0-9._eE]+", match.group()) and (opener or not for_distribution)
    if stands_alone and len(signs) == 2 and not looks_like_a_sum:
        return Token("bars", match.group(), *match.span())
    return None


def _resolve_two_signs(text: str, tokens: list[Token], for_distribution: bool) -> list[Token]:
    """`+-` and `-+` mean ±, or are two signs where no value comes before. In x+-1 they could be either."""
    resolved: list[Token] = []
    for index, token in enumerate(tokens):
        if token.kind != "+-":
            resolved.append(token)
            continue
        follows_a_value = index > 0 and tokens[index - 1].kind in ("number", "name", "date", ")", "%", "unit")
        is_spaced = tokens[index - 1].end < token.start or token.end < tokens[index + 1].start
        if follows_a_value and (for_distribution or is_spaced or _joins_two_numbers(tokens, index)):
            resolved.append(token._replace(kind="±"))
        elif follows_a_value:
            left = tokens[index - 1].text if tokens[index - 1].kind in ("name", "number") else "(…)"
            right = tokens[index + 1].text if tokens[index + 1].kind in ("name", "number") else "(…)"
            cause = (
                f"{left}{token.text}{right} can be read two ways: write {left} - {right} for a difference, "
                f"or {left} + (0 ± {right}) for an uncertainty."
            )
            raise FormulaError(cause, text, token.start, token.end)
        else:
            first, second = token.text[0], token.text[1]
            middle = token.start + 1
            resolved += [Token(first, first, token.start, middle), Token(second, second, middle, token.end)]
    return resolved


def _joins_two_numbers(tokens: list[Token], index: int) -> bool:
    """Whether the token is all that stands between a lone number and another, as in `r = 10+-0.5`."""
    before = ["newline", *(token.kind for token in tokens[max(0, index - 3) : index])]
    after = [token.kind for token in tokens[index + 1 : index + 3]]
    if before.pop() != "number" or after[0] != "number":
        return False
    if before[-1] in ("+", "-"):
        before.pop()
    return before[-1] in _OPENERS and after[1] in _AFTER_A_VALUE
