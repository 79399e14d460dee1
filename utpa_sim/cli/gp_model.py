"""The model of `utpa-sim gp`: a table's columns and the settings to fit, or a saved model."""

import argparse
import re
from dataclasses import replace
from pathlib import Path
from typing import NamedTuple

from tqdm import tqdm

from utpa_sim.cli.output import finite, new_file
from utpa_sim.cli.table import open_table
from utpa_sim.errors import UncertaintyError
from utpa_sim.gp import storage
from utpa_sim.gp.model import DEFAULT_INDUCING, MOST_EXACT_ROWS, MOST_INDUCING
from utpa_sim.studies import Observations, Study, Term
from utpa_sim.tables import Table, error_bar_columns
from utpa_sim.tables.table import place_of

_SUFFIX = ".json"
_FOR_TABLES = ("x", "y", "x_sd", "y_sd", "kernel", "noise", "inducing")


class Opened(NamedTuple):
    """`table` is None for a saved model."""

    study: Study
    table: Table | None
    notices: list[str]


def _model_file(text: str) -> Path:
    if not is_saved_model(text):
        raise argparse.ArgumentTypeError(f"the name must end in {_SUFFIX}")
    return new_file(text)


def is_saved_model(path: str) -> bool:
    return Path(path).suffix.lower() == _SUFFIX


def add_arguments(parser: argparse.ArgumentParser) -> None:
    add = parser.add_argument_group("columns").add_argument
    add("--x", action="append", metavar="COLUMN", help="an input column; may be repeated")
    add("--y", metavar="COLUMN", help="the output column")
    add("--y-sd", metavar="COLUMN", help="the output's error bars, as sds: a column, or one number for all")
    add("--x-sd", action="append", metavar="COLUMN", help="the same for each --x, in order; or X=COLUMN")
    add = parser.add_argument_group("model").add_argument
    add("--kernel", help=f"{', '.join(Term.FAMILIES)}, joined by + and * (default: se)")
    add("--noise", type=finite, metavar="SHARE", help="fix the noise variance, as a share of the output's")
    add("--no-fit", action="store_true", help="keep the settings given, as in --kernel 'se(lengthscale=2)'")
    add(
        "--inducing",
        type=int,
        metavar="M",
        help=f"approximate by up to {MOST_INDUCING:,} inducing points "
        f"(default: exact up to {MOST_EXACT_ROWS:,} rows, then {DEFAULT_INDUCING})",
    )
    add(
        "--save",
        type=_model_file,
        metavar="FILE",
        help="write the model as .json, to give in the table's place",
    )


def by_column(flag: str, texts: list[str], names: tuple[str, ...], table: Table | None) -> dict[str, str]:
    """Values that are given one for each input column, or each as COLUMN=VALUE."""
    named = [re.fullmatch(r"([^(=]+(?:\([^()=]*\))?\s*)=(.*)", text) for text in texts]
    if not any(named):
        if len(texts) not in (0, len(names)):
            raise UncertaintyError(
                f"Give one {flag} for each of the {len(names)} --x, or write COLUMN=VALUE."
            )
        return dict(zip(names, texts, strict=False))
    found = {}
    for match in named:
        if match is None:
            raise UncertaintyError(f"Name the column in every {flag} or in none.")
        label = match[1].strip()
        place = place_of(label if table is None else table.select(label).names[0], names)
        name = None if place is None else names[place]
        if name is None or name in found:
            listed = ", ".join(map(repr, names))
            raise UncertaintyError(
                f"{flag} names {label!r}, which is given twice or is not an input: {listed}."
            )
        found[name] = match[2]
    return found


def _error_bar(table: Table, text: str) -> str | float:
    try:
        return text if text in table.names else float(text)
    except ValueError:
        return text.strip()


def _of_table(args: argparse.Namespace) -> Opened:
    table = open_table(args)
    # A comma separates columns, unless it is part of a name.
    whole = [name.casefold() for name in table.names]
    columns = [part for x in args.x for part in ([x] if x.casefold() in whole else x.split(","))]
    names = table.select(*columns, args.y).names
    bars = by_column("--x-sd", args.x_sd or [], names[:-1], table) | (
        {names[-1]: args.y_sd} if args.y_sd else {}
    )
    data, notices = Observations.of_table(
        table, names, {name: _error_bar(table, bars[name]) for name in bars}
    )
    for name, column in error_bar_columns(table).items():
        if name in names and name not in bars and column not in names:
            flag = "--y-sd" if name == names[-1] else "--x-sd"
            notices.append(f"If {column!r} holds the error bars of {name!r}, give it to {flag}.")
    study = replace(
        Study.suited_to(data, "se" if args.kernel is None else args.kernel), inducing=args.inducing
    )
    return Opened(study if args.noise is None else replace(study, noise_variance=args.noise), table, notices)


def opened(args: argparse.Namespace) -> Opened:
    """Nothing is fitted yet, so that a wrong question can be refused first."""
    if not is_saved_model(args.table):
        return _of_table(args)
    if given := [name for name in _FOR_TABLES if getattr(args, name) is not None]:
        raise UncertaintyError(
            f"A saved model has its columns and settings: leave out --{given[0].replace('_', '-')}."
        )
    return Opened(Study.from_json(storage.read(args.table)), None, [])


def fitted(args: argparse.Namespace, study: Study) -> Study:
    with tqdm(total=1.0, bar_format="fitting {percentage:.0f} %", disable=None, leave=False, delay=1) as bar:
        return study.optimized(lambda done: bar.update(done - bar.n), fit_noise=args.noise is None)
