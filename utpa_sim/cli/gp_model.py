"""The tables of `utpa-sim gp`: the one to fit or a saved model in its place, and a `--batch` of inputs."""

import argparse
import re
from dataclasses import replace
from functools import partial
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np
from tqdm import tqdm

import utpa_sim as ut
from utpa_sim import gp
from utpa_sim.cli.output import deliver_table, finite, new_file
from utpa_sim.cli.table import cell_options, open_table
from utpa_sim.errors import UncertaintyError
from utpa_sim.files import read_bytes
from utpa_sim.gp import storage
from utpa_sim.gp.kernels.base import FAMILIES
from utpa_sim.gp.model import DEFAULT_INDUCING, MOST_EXACT_ROWS, MOST_INDUCING
from utpa_sim.gp.propagation.marginals import MUCH_OUTSIDE
from utpa_sim.studies import Observations, Study
from utpa_sim.studies.study import observations_in
from utpa_sim.support import Floats
from utpa_sim.tables import Table, read_table
from utpa_sim.tables.table import error_bar_columns, place_of

_SUFFIX = ".json"
_FOR_TABLES = ("x", "y", "x_sd", "y_sd", "kernel", "noise", "inducing")

MOST_BATCH_ROWS = 20_000
_ROWS_AT_ONCE = 1000
_FIGURES = ("mean", "sd", "median", "low", "high", "share_outside")


def is_saved_model(path: str) -> bool:
    return Path(path).suffix.lower() == _SUFFIX


def add_column_arguments(parser: argparse.ArgumentParser, required: bool = False) -> None:
    add = parser.add_argument_group("columns").add_argument
    add("--x", action="append", required=required, metavar="COLUMN", help="an input column; may be repeated")
    add("--y", required=required, metavar="COLUMN", help="the output column")
    add("--y-sd", metavar="COLUMN", help="the output's error bars, as sds: a column, or one number for all")
    add("--x-sd", action="append", metavar="COLUMN", help="the same for each --x, in order; or X=COLUMN")


def add_arguments(parser: argparse.ArgumentParser) -> None:
    add_column_arguments(parser)
    add = parser.add_argument_group("model").add_argument
    add("--kernel", help=f"{', '.join(FAMILIES)}, joined by + and * (default: se)")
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
        type=partial(new_file, suffixes=[_SUFFIX]),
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


def observations(args: argparse.Namespace, table: Table) -> tuple[Observations, list[str]]:
    """The columns that the arguments name, with their error bars, and the notices."""
    # A comma separates columns, unless it is part of a name.
    whole = [name.casefold() for name in table.names]
    columns = [part for x in args.x for part in ([x] if x.casefold() in whole else x.split(","))]
    names = table.select(*columns, args.y).names
    bars = by_column("--x-sd", args.x_sd or [], names[:-1], table)
    bars |= {names[-1]: args.y_sd} if args.y_sd else {}
    found = {
        name: column
        for name, column in error_bar_columns(table).items()
        if name in names and name not in bars and column not in names
    }
    stated = {name: _error_bar(table, bars[name]) for name in bars}
    data, notices = observations_in(table, names, stated | found)
    for name, column in found.items():
        flag = "--y-sd" if name == names[-1] else "--x-sd"
        notices.append(f"The column {column!r} holds the error bars of {name!r} ({flag} 0 ignores it).")
    return data, notices


def opened(args: argparse.Namespace) -> tuple[Study, Table | None, list[str]]:
    """The study, its table unless it is a saved model, and the notices. Nothing is fitted yet."""
    if not is_saved_model(args.table):
        data, notices = observations(args, table := open_table(args))
        study = Study.suited_to(data, "se" if args.kernel is None else args.kernel)
        noise = study.noise_variance if args.noise is None else args.noise
        return replace(study, inducing=args.inducing, noise_variance=noise), table, notices
    if given := [name for name in _FOR_TABLES if getattr(args, name) is not None]:
        raise UncertaintyError(
            f"A saved model has its columns and settings: leave out --{given[0].replace('_', '-')}."
        )
    return Study.from_json(read_bytes(args.table, storage.MOST_BYTES)), None, []


def fitted(args: argparse.Namespace, study: Study) -> Study:
    with tqdm(total=1.0, bar_format="fitting {percentage:.0f} %", disable=None, leave=False, delay=1) as bar:
        return study.optimized(lambda done: bar.update(done - bar.n), fit_noise=args.noise is None)


class InputBatch(NamedTuple):
    """A row for each question, and a column for each of the model's inputs."""

    means: Floats
    sds: Floats
    notices: list[str]


def read_batch(args: argparse.Namespace, names: tuple[str, ...]) -> InputBatch:
    """Each input is normal, with the sd in a column such as x_sd, or exact if it has none."""
    table = read_table(args.batch, **cell_options(args))
    if len(table) > MOST_BATCH_ROWS:
        raise ut.TooLargeError(f"--batch takes at most {MOST_BATCH_ROWS:,} rows, not {len(table):,}.")
    columns, bars = table.select(*names).names, error_bar_columns(table, check_values=False)
    with_bars = [k for k, column in enumerate(columns) if column in bars and bars[column] not in columns]
    _, values, notices = table.select(*columns, *(bars[columns[k]] for k in with_bars))
    means, sds = values[:, : len(names)], np.zeros((len(values), len(names)))
    sds[:, with_bars] = values[:, len(names) :]
    if (sds < 0).any():
        raise ut.UncertaintyError(f"In --batch, an sd is negative: {sds.min():g}.")
    exact = [
        f"{name!r} is taken as exact: no column gives its sd."
        for k, name in enumerate(names)
        if k not in with_bars
    ]
    return InputBatch(means, sds, [*notices, *exact])


def answer_batch(
    args: argparse.Namespace, study: Study, batch: InputBatch, model: dict[str, Any]
) -> list[str]:
    """Print or write the table. Returns the notices."""
    rows, questions = [], [*zip(batch.means, batch.sds, strict=True)]
    for start in range(0, len(questions), _ROWS_AT_ONCE):
        block = questions[start : start + _ROWS_AT_ONCE]
        points = [[ut.normal(m, sd) if sd else m for m, sd in zip(*row, strict=True)] for row in block]
        found = gp.propagate(study.model, points, r=args.r, warn=False, **study.noise_options())
        for point, each in zip(points, found if isinstance(found, list) else [found], strict=True):
            outside = gp.share_outside(study.model, point)
            rows.append([each.mean(), each.std(), each.median(), *each.interval(args.level), outside])
    figures = dict(zip(_FIGURES, np.array(rows).T, strict=True))
    columns: dict[str, np.ndarray] = {}
    for name, means, sds in zip(study.data.names, batch.means.T, batch.sds.T, strict=False):
        columns |= {name: means, f"{name}_sd": sds}
    columns |= {f"{study.data.names[-1]}_{name}": values for name, values in figures.items()}
    deliver_table(args, columns, model | {"level": args.level, "batch": figures})
    if count := np.count_nonzero(figures["share_outside"] > MUCH_OUTSIDE):
        return [*batch.notices, f"{count:,} of the {len(rows):,} inputs lie over 5 % outside the data."]
    return batch.notices
