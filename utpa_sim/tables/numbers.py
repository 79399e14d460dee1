"""Turns one column into floats, and refuses it if the evidence does not decide its notation."""

from collections.abc import Callable, Sequence
from typing import Any, Literal, NamedTuple, NoReturn

import numpy as np
from numpy.typing import NDArray

from utpa_sim.support import Floats
from utpa_sim.tables.cells import FLAG, SIGNS, Cell, TableError, number_pattern, quoted

DecimalMark = Literal[".", ","]
_OTHER: dict[DecimalMark, DecimalMark] = {".": ",", ",": "."}


class RawColumn(NamedTuple):
    """The cells of a column that are not missing, with their lines."""

    name: str
    lines: list[int]
    cells: list[Cell]

    def refuse(self, faulty: NDArray[np.bool_], cause: str) -> None:
        if faulty.any():
            self.fail(int(faulty.argmax()), cause)

    def fail(self, index: int, cause: str) -> NoReturn:
        where = f"Line {self.lines[index]}, column {quoted(self.name)}"
        raise TableError(f"{where}: {quoted(self.cells[index])} {cause}.")


def strings(cells: Sequence[Cell]) -> Any:
    import pandas as pd  # It is slow to import, and formulas never need it.

    return pd.Series([cell if isinstance(cell, str) else "" for cell in cells], dtype="str")


def interpretations(cells: Sequence[Cell]) -> dict[DecimalMark, Floats]:
    """The cells under either decimal mark, with NaN where that mark does not fit."""
    text = strings(cells).str.replace(f"(?:{FLAG})$", "", regex=True)
    text = text.str.replace(rf" ?[{SIGNS}] ?", "", regex=True)
    # Accountants write (12) for -12, and $- for zero.
    text = text.str.replace(r"^\((.*)\)$", r"-\1", regex=True).str.replace(r"^-+$", "0", regex=True)
    typed = np.array([cell if isinstance(cell, float) else np.nan for cell in cells])
    found = {}
    for mark, other in _OTHER.items():
        plain = text.where(text.str.fullmatch(number_pattern(mark)))
        plain = plain.str.replace(f"[{other} ']", "", regex=True)
        plain = plain.str.replace(",", ".").str.replace("[dD]", "e", regex=True)
        found[mark] = np.where(np.isnan(typed), plain.astype(float), typed)
    return found


def proven_mark(found: dict[DecimalMark, Floats]) -> DecimalMark | None:
    """The decimal mark of the first cell that can be read in only one way."""
    decisive = np.flatnonzero(np.isnan(found["."]) != np.isnan(found[","]))
    return None if not len(decisive) else "," if np.isnan(found["."][decisive[0]]) else "."


def _customary_mark(
    texts: list[str], seen: DecimalMark, separator: str | None
) -> tuple[DecimalMark | None, bool]:
    """For a column like 1,120: the decimal mark if there is a good guess, and whether it needs a notice."""
    bare = [text for text in texts if text.isdecimal()]
    if any(len(text) > 3 for text in bare):
        return seen, False  # This file does not group thousands.
    # A program that writes 963 for 963.000 would write 1.12, not 1.120.
    if any(seen in text and text.endswith("0") for text in texts) and any(len(text) == 3 for text in bare):
        return None if (seen, separator) == (".", ",") else _OTHER[seen], True
    return seen if seen == ("," if separator == ";" else ".") else None, separator != ","


def read_numbers(
    column: RawColumn,
    stated: DecimalMark | None,
    elsewhere: Callable[[], DecimalMark | None],
    separator: str | None,
) -> tuple[Floats, list[str]]:
    """`elsewhere` gives the mark that the table's other columns prove, if they agree."""
    found, notices, name = interpretations(column.cells), [], quoted(column.name)
    column.refuse(
        np.isnan(found["."]) & np.isnan(found[","]), "is not a number (--missing names what marks a gap)"
    )
    texts = [cell.lstrip("+-") for cell in column.cells if isinstance(cell, str)]
    mark = stated or proven_mark(found)
    if mark is None and len(differ := np.flatnonzero(found["."] != found[","])):
        at, example = differ[0], str(column.cells[differ[0]])
        seen: DecimalMark = "," if "," in example else "."
        mark = elsewhere()
        mark, needs_notice = (mark, mark != seen) if mark else _customary_mark(texts, seen, separator)
        if mark is None:
            small, large = sorted(values[at] for values in found.values())
            column.fail(
                at, f"could be {small:g} or {large:g}. State the decimal mark (--decimal point or comma)"
            )
        if needs_notice:
            notices.append(f"In {name}, {quoted(example)} was read as {found[mark][at]:g} (see --decimal).")
    values = found[mark or "."]
    remedy = " (see --decimal)" if stated else ", as others do. Mend it, or omit its line (see --skip)"
    column.refuse(np.isnan(values), f"does not use {mark!r} as its decimal mark{remedy}")
    column.refuse(np.isinf(values), "is not a finite number (--missing names what marks a gap)")

    joined = "".join(texts)
    signs = [sign for sign in SIGNS if sign in joined]
    if len(signs) > 1 or joined.count("%") not in (0, len(texts)):
        raise TableError(f"The numbers in {name} do not all have the same unit sign.")
    notices += [f"{name} was read without its {sign} sign." for sign in signs]
    return values, notices + _flags(column)


def _flags(column: RawColumn) -> list[str]:
    text = strings(column.cells)
    flagged = text[text.str.contains(f"(?:{FLAG})$")]
    flags = sorted(set(flagged.str.extract(f"({FLAG})$")[0].str.strip()))
    if len(flags) > 1 and len(flagged) == len(text) and any(flag.endswith(("s", "u")) for flag in flags):
        raise TableError(f"The numbers in {quoted(column.name)} do not all have the same unit.")
    if not flags:
        return []
    return [f"Values in {quoted(column.name)} that are flagged with {', '.join(flags[:6])} were kept."]
