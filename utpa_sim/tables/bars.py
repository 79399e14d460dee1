"""Cells such as 1.23 ± 0.05 or 1.23(5) hold two columns: the values, and their error bars."""

import re

from utpa_sim.tables.cells import MISSING, VALUE, WITH_BAR, Cell, Row
from utpa_sim.tables.header import unique_names
from utpa_sim.tables.layout import TableLayout

_WITH_BAR = re.compile(WITH_BAR)
_SAMPLE_ROWS = 1000


def _value_and_bar(cell: Cell) -> tuple[Cell, Cell]:
    match = _WITH_BAR.fullmatch(cell) if isinstance(cell, str) else None
    if match is None:
        return cell, ""
    if match[1]:
        return match[1], match[2]
    decimals = len(re.split("[.,]", match[3])[1])
    return match[3], float(f"{match[4]}e-{decimals}")


def with_bars_apart(layout: TableLayout) -> TableLayout:
    """The error bars of a column y become a last column, "± y"."""
    sample, width = layout.rows[:_SAMPLE_ROWS], len(layout.names)
    barred = [
        at
        for at in range(width)
        if any(_value_and_bar(row.cells[at])[1] != "" for row in sample if row.kinds[at : at + 1] == VALUE)
    ]
    if not barred:
        return layout
    rows = []
    for line, cells, kinds in layout.rows:
        cells, kinds = [*cells, *[""] * width][:width], kinds.ljust(width, MISSING)[:width]
        for at in barred:
            cells[at], bar = _value_and_bar(cells[at])
            cells.append(bar)
            kinds += MISSING if bar == "" else VALUE
        rows.append(Row(line, cells, kinds))
    names: list[Cell] = [*layout.names, *(f"± {layout.names[at]}" for at in barred)]
    return layout._replace(names=unique_names(names, len(names)), rows=rows)
