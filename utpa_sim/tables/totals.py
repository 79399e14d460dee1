"""Tell a row of totals from a row of data that happens to be called Total, Mean or Max."""

import re
from collections.abc import Callable

import numpy as np

from utpa_sim.tables.cells import TEXT, VALUE, Row
from utpa_sim.tables.numbers import readings

_STATISTICS: dict[str, list[Callable[..., float]]] = {
    "totals?|totale|totaal|sum|summe|suma|somme|gesamt": [np.sum],
    "mean|average|avg|mittelwert|moyenne": [np.mean],
    "median": [np.median],
    "min|minimum": [np.min],
    "max|maximum": [np.max],
    "sd|std|stdev": [np.std, lambda values: np.sqrt(np.var(values) * len(values) / max(1, len(values) - 1))],
    "count": [len],
}
_LABEL = re.compile(rf"(?:grand |sub-?)?(?:({')|('.join(_STATISTICS)}))\s*:?", re.IGNORECASE)


def label_of(row: Row) -> re.Match[str] | None:
    return (
        _LABEL.fullmatch(str(next(cell for cell in row.cells if cell != ""))) if TEXT in row.kinds else None
    )


def is_summary(row: Row, above: list[Row], columns: list[int]) -> bool:
    """Whether its label stands where a value should, or its numbers are what the label says."""
    label = label_of(row)
    if row.kinds.index(TEXT) == columns[0] and (label or str(row.cells[columns[0]]).endswith(":")):
        return True
    if label is None or label.lastindex is None:
        return False
    statistics = list(_STATISTICS.values())[label.lastindex - 1]
    rows = [*(each for each in above if not label_of(each)), row]

    def agrees(at: int) -> bool:
        for reading in readings(
            [each.cells[at] for each in rows if each.kinds[at : at + 1] == VALUE]
        ).values():
            values, stated = reading[:-1][np.isfinite(reading[:-1])], reading[-1]
            rounding = min(0.5 / 10 ** len(f"{stated:.15g}".partition(".")[2]), 0.02 * abs(stated))
            if len(values) > 1 and any(np.isclose(f(values), stated, 1e-3, rounding) for f in statistics):
                return True
        return False

    filled = [at for at in columns if row.kinds[at : at + 1] == VALUE][:10]
    return 2 * sum(map(agrees, filled)) >= len(filled)
