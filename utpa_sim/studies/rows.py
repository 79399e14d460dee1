"""A formula applied to each row of a table, and the table given back with the results."""

import math
from collections.abc import Mapping, Sequence
from contextlib import suppress
from typing import Any, NamedTuple

import numpy as np

import utpa_sim as ut
from utpa_sim.formula import Calculation, FormulaError
from utpa_sim.formula.calculation import named_quantity
from utpa_sim.formula.formula import Formula, Quantity
from utpa_sim.support import Floats
from utpa_sim.tables import Table, TableError
from utpa_sim.tables.cells import counted, quoted
from utpa_sim.tables.header import unique_names
from utpa_sim.tables.table import doubt_about, error_bar_columns, name_and_unit, place_of

MOST_ROWS, _MOST_SOLVED_ROWS = 100_000, 2000
_FIGURES = ("mean", "sd", "median", "low", "high")
_MUCH_UNDEFINED = 1e-3


class Column(NamedTuple):
    """An input that a table gives: exact, or normal with the sds in its column of error bars."""

    title: str
    values: Floats
    bar_title: str | None = None
    sds: Floats | None = None
    notices: Sequence[str] = ()

    def description(self) -> str:
        bar = f"with the sds in {quoted(self.bar_title)}" if self.bar_title else "taken as exact"
        return f"the column {quoted(self.title)}, {bar}"


class RowResults(NamedTuple):
    """For each output, the mean, sd, median, low and high of each row; the outputs' units; and notices."""

    figures: dict[str, dict[str, Floats]]
    units: dict[str, str]
    notices: list[str]


def read_columns(table: Table, names: Sequence[str]) -> dict[str, Column]:
    """The columns that have these names. A column such as x_sd holds the error bars of x."""
    if len(table) > MOST_ROWS:
        raise ut.TooLargeError(f"A formula applies to at most {MOST_ROWS:,} rows, not {len(table):,}.")
    titles = {name: table.names[at] for name in names if (at := place_of(name, table.names)) is not None}
    # Of r and R, only the one that is spelled as the column means it.
    titles = {
        name: title
        for name, title in titles.items()
        if title.startswith(name) or [*titles.values()].count(title) == 1
    }
    bars, columns = error_bar_columns(table, check_values=False), {}
    for name, title in titles.items():
        bar = None if bars.get(title) in titles.values() else bars.get(title)
        sds = _numbers(table, bar) if bar else None
        if bar and sds is not None and (sds < 0).any():
            raise TableError(f"{quoted(bar)} gives the sds of {quoted(title)}, but holds {np.nanmin(sds):g}.")
        if bar and name_and_unit(bar)[1] not in ("", name_and_unit(title)[1]):
            raise TableError(f"{quoted(bar)} gives the sds of {quoted(title)}, so it needs the same unit.")
        columns[name] = Column(title, _numbers(table, title), bar, sds, table.read(title).notices)
    return columns


def _numbers(table: Table, title: str) -> Floats:
    column = table.read(title)
    if column.suspects:
        raise TableError(doubt_about(title, column.values, column.suspects[0]))
    return column.values


def typed_units(
    formula: str, titles: Mapping[str, str], inputs: Mapping[str, str], wants_unit: bool = False
) -> dict[str, str]:
    """For each name in `titles`, the unit of its column's title, as text to put after a typed value.

    Titles count only if the formula, the other `inputs` or the result has a unit.
    """
    units = dict.fromkeys(titles, "")
    typed = [named_quantity(name, text).unit for name, text in inputs.items() if name not in titles]
    if wants_unit or Formula(formula).has_units or any(typed):
        for name, title in titles.items():
            unit = name_and_unit(title)[1]
            with suppress(FormulaError):
                if (one := Quantity(f"1 {unit}")).unit and one.constant == 1:
                    units[name] = f" {unit}"
    return units


def stand_ins(
    formula: str, columns: Mapping[str, Column], inputs: Mapping[str, str], wants_unit: bool = False
) -> dict[str, str]:
    """A typed input for each column, for a Calculation: a standard normal that each row shifts and scales."""
    units = typed_units(formula, {name: column.title for name, column in columns.items()}, inputs, wants_unit)
    return {name: ("normal(0, 1)" if each.bar_title else "1") + units[name] for name, each in columns.items()}


def apply_to_rows(
    calculation: Calculation, columns: Mapping[str, Column], level: float = 0.95, r: int | None = None
) -> RowResults:
    """The calculation has `stand_ins` for the columns. A row with a gap in any of them gets NaN."""
    numbers = [
        each for column in columns.values() for each in (column.values, column.sds) if each is not None
    ]
    is_complete = np.asarray(~np.isnan(numbers).any(axis=0))
    if not is_complete.any():
        raise TableError("No row has a value in all of the formula's columns.")
    figures, notices = {}, list(calculation.notices)
    if gaps := int(np.count_nonzero(~is_complete)):
        notices.append(f"There is no result for {counted(gaps, 'row')} with missing values.")
    for output, values in _results(calculation, columns, np.flatnonzero(is_complete)).items():
        found = ut.evaluate(values, r, warn=False)
        table = np.full((len(_FIGURES), len(is_complete)), np.nan)
        table[:, is_complete] = found.mean(), found.std(), found.median(), *found.interval(level)
        figures[output] = dict(zip(_FIGURES, table, strict=True))
        notices += _cautions(output, found)
    return RowResults(figures, {name: calculation.formula.units.get(name, "") for name in figures}, notices)


def _results(calculation: Calculation, columns: Mapping[str, Column], rows: Any) -> dict[str, Any]:
    inputs = calculation.inputs()

    def at(rows: Any) -> dict[str, Any]:
        own = {
            name: column.values[rows] + (0.0 if column.sds is None else inputs[name] * column.sds[rows])
            for name, column in columns.items()
        }
        return calculation.formula.results(inputs | own)

    with suppress(FormulaError):
        return {name: ut.array(value) + np.zeros(len(rows)) for name, value in at(rows).items()}
    # An equation, or a distribution with a column as a parameter, takes single values only.
    if len(rows) > _MOST_SOLVED_ROWS:
        at(rows[0])  # any other mistake shows here
        raise ut.TooLargeError(f"This formula goes row by row, so it takes at most {_MOST_SOLVED_ROWS:,}.")
    solved, failure = [], None
    for row in rows:
        try:
            solved.append(at(row))
        except FormulaError as error:
            solved.append({})
            failure = error
    if failure and not any(solved):
        raise failure
    return {name: [each.get(name, math.nan) for each in solved] for name in calculation.formula.outputs}


def _cautions(output: str, found: ut.Distributions) -> list[str]:
    is_never = found.undefined == 1
    is_partly = (found.undefined > _MUCH_UNDEFINED) & ~is_never
    cases = {
        "is never defined": is_never,
        "is undefined for some of its inputs' values, and describes the rest,": is_partly,
        "has tails too heavy for an sd, so use its median and interval,": np.isinf(found.std()),
    }
    return [
        f"{output} {what} in {counted(int(rows.sum()), 'row')}." for what, rows in cases.items() if rows.any()
    ]


def with_results(table: Table, results: RowResults) -> dict[str, list[str | float]]:
    """The table's columns as they are written, then the results' as y_mean, y_sd and so on."""
    titles = [
        f"{output}_{name} ({unit})" if unit else f"{output}_{name}"
        for output, unit in results.units.items()
        for name in _FIGURES
    ]
    titles = unique_names([*table.names, *titles], len(table.names) + len(titles))[len(table.names) :]
    numbers = [values.tolist() for figures in results.figures.values() for values in figures.values()]
    added = [["" if math.isnan(value) else value for value in values] for values in numbers]
    return {name: _cells(table, name) for name in table.names} | dict(zip(titles, added, strict=True))


def _cells(table: Table, name: str) -> list[str | float]:
    """Numbers with a comma are given as they were read, since the results have a decimal point."""
    cells: list[str | float] = [*table.cells(name)]
    with suppress(TableError):
        if any("," in str(cell) for cell in cells) and not (column := table.read(name)).holds_dates:
            pairs = zip(cells, column.values.tolist(), strict=True)
            return [cell if math.isnan(value) else value for cell, value in pairs]
    return cells
