"""Finds the columns whose names say that they hold another column's error bars."""

import re

from utpa_sim.tables.table import Table, TableError

_WORD = r"(?:sd|std|stdev|stderr|sem|err|error|sigma|σ|unc|uncertainty|±)"
_GAP = r"[ _.-]?"
_UNIT = re.compile(r"\s+[(\[][^()\[\]]*[)\]]$")


def error_bar_columns(table: Table, check_values: bool = True) -> dict[str, str]:
    """By the column that they belong to: y_sd, y err, dy or u(y) to y, and a bare sd to the one before it.

    With `check_values`, a column that holds dates or a negative number is passed over.
    """
    plain = {name: _UNIT.sub("", name).strip().casefold() for name in table.numeric_names}
    found: dict[str, str] = {}
    for before, name in zip([None, *plain], plain, strict=False):
        if before and re.fullmatch(_WORD, plain[name]):
            owner: str | None = before
        else:
            stems = _stems(plain[name])
            owner = next((other for other in plain if plain[other] in stems), None)
        # A share of the value is no sd in the value's own units.
        is_relative = "%" in name and "%" not in (owner or "")
        is_sound = owner and (not check_values or _can_be_sds(table, name))
        if owner and owner not in (*found, *found.values()) and not is_relative and is_sound:
            found[owner] = name
    return found


def _stems(name: str) -> list[str]:
    """The names that this one could be the error bars of."""
    forms = (
        rf"(.+?){_GAP}{_WORD}",
        rf"{_WORD}{_GAP}(.+)",
        rf"(?:{_WORD}|u|s)\((.+)\)",
        r"(?:[dδ]_?|[ue]_)(.+)",
    )
    return [match[1] for form in forms if (match := re.fullmatch(form, name))]


def _can_be_sds(table: Table, name: str) -> bool:
    try:
        column = table.read(name)
    except TableError:
        return False
    return not column.holds_dates and not (column.values < 0).any()
