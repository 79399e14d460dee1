"""The model of `utpa-sim eval`: a formula, and inputs that are typed, in a table or computed earlier."""

import argparse
import json
import re
import sys
from pathlib import Path

from utpa_sim.cli.output import InputFile, finite
from utpa_sim.cli.table import add_reading_options, open_table
from utpa_sim.formula import Calculation, Formula, FormulaError
from utpa_sim.formula.sources import python_number
from utpa_sim.formula.tokens import MAX_CHARACTERS, canonical_name

_MOST_JSON_BYTES = 10_000_000


def _correlation(text: str) -> tuple[tuple[str, str], float]:
    match = re.fullmatch(r"(\w+),(\w+)[=,](.+)", "".join(text.split()))
    if match is None:
        raise argparse.ArgumentTypeError("write two names and a number, as in a,b=0.9")
    return (match[1], match[2]), finite(match[3])


def add_arguments(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("formula", help="^ is a power; separate named lines with ; and end with a, b for two")
    parser.add_argument(
        "definitions", nargs="*", default=[], metavar="NAME=DISTRIBUTION", help="one for each input"
    )
    add = parser.add_argument_group("inputs").add_argument
    add(
        "--correlation",
        type=_correlation,
        action="append",
        default=[],
        metavar="A,B=RHO",
        help="correlate two inputs of any shape, by a Gaussian copula; may be repeated",
    )
    add(
        "--after",
        type=InputFile,
        metavar="FILE",
        help="use the outputs of the calculation that --json wrote to FILE, with their correlations",
    )
    add(
        "--readings",
        dest="table",
        type=InputFile,
        metavar="TABLE",
        help="take the inputs that are not given from the columns of a table of repeated readings",
    )
    add_reading_options(parser)


def _definitions(texts: list[str]) -> dict[str, str]:
    inputs = {}
    for text in texts:
        match = re.fullmatch(r"\s*(\w+)\s*[=~](.*)", text, re.DOTALL)
        if match is None:
            raise FormulaError(f'{text[:40]!r} is not NAME=DISTRIBUTION; quote each, as in "a=10 +- 0.5".')
        if (name := canonical_name(match[1])) in inputs:
            raise FormulaError(f"{name} is given twice.")
        inputs[name] = match[2].strip()
    return inputs


def _earlier(path: str) -> Calculation:
    try:
        with sys.stdin.buffer if path.strip() == "-" else Path(path).open("rb") as file:
            record = json.loads(file.read(_MOST_JSON_BYTES))["model"]
    except OSError as error:
        raise FormulaError(f"Cannot read {path!r}: {error.strerror}.") from None
    except (KeyError, RecursionError, TypeError, ValueError):
        raise FormulaError(f"{path!r} holds no model: write it with utpa-sim eval --json.") from None
    return Calculation.from_record(record)


def _readings(
    args: argparse.Namespace, names: list[str], set_number: int
) -> tuple[dict[str, str], list[str]]:
    """Each name's column as typed readings, and the notices. A table's rows were taken together."""
    if not names:
        return {}, ["Every input is given, so the table of readings was not used."]
    columns, values, notices = open_table(args).select(*names)
    if len(set(columns)) < len(columns):
        raise FormulaError(f"Two of {', '.join(names)} match the same column: give one its own distribution.")
    family = "paired" if len(names) > 1 else "readings"
    own_set = f", set={set_number}" if family == "paired" and set_number > 1 else ""
    texts = {
        name: f"{family}({', '.join(map(python_number, column))}{own_set})"
        for name, column in zip(names, values.T, strict=True)
    }
    if max(map(len, texts.values())) > MAX_CHARACTERS:
        raise FormulaError(
            f"{len(values):,} readings do not fit an input's {MAX_CHARACTERS:,} characters: "
            "use utpa_sim.from_readings in Python."
        )
    return texts, [f"Took {len(values)} readings of {', '.join(map(repr, columns))}.", *notices]


def calculation_of(args: argparse.Namespace) -> Calculation:
    if len(dict(args.correlation)) < len(set(args.correlation)):
        raise FormulaError("A correlation is given twice.")
    inputs, notices = _definitions(args.definitions), list[str]()
    earlier = _earlier(args.after) if args.after else None
    if args.table:
        known = {*inputs, "e", *(earlier.known_names if earlier else ())}
        missing = [name for name in Formula(args.formula).names if name not in known]
        tabled, notices = _readings(args, missing, earlier.free_set if earlier else 1)
        inputs |= tabled
    calculation = (earlier.then if earlier else Calculation)(args.formula, inputs, dict(args.correlation))
    calculation.notices += notices
    return calculation
