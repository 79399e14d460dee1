"""`utpa-sim gp --batch`: a table of uncertain inputs in, and a table of their outputs out."""

import argparse
from typing import Any, NamedTuple

import numpy as np

import utpa_sim as ut
from utpa_sim import gp
from utpa_sim.cli.output import print_json
from utpa_sim.files import write_atomically
from utpa_sim.gp.marginals import MUCH_OUTSIDE
from utpa_sim.studies import Study
from utpa_sim.support import Floats
from utpa_sim.tables import csv_text, error_bar_columns, read_table

MOST_ROWS = 20_000
_AT_ONCE = 1000


class Batch(NamedTuple):
    """A row for each question, and a column for each of the model's inputs."""

    means: Floats
    sds: Floats
    notices: list[str]


def read(path: str, names: tuple[str, ...]) -> Batch:
    """Each input is normal, with the sd in a column such as x_sd, or exact if it has none."""
    table = read_table(path)
    if len(table) > MOST_ROWS:
        raise ut.TooLargeError(f"--batch takes at most {MOST_ROWS:,} rows, not {len(table):,}.")
    columns, bars = table.select(*names).names, error_bar_columns(table, check_values=False)
    with_bars = [k for k, column in enumerate(columns) if column in bars and bars[column] not in columns]
    _, values, told = table.select(*columns, *(bars[columns[k]] for k in with_bars))
    means, sds = values[:, : len(names)], np.zeros((len(values), len(names)))
    sds[:, with_bars] = values[:, len(names) :]
    if (sds < 0).any():
        raise ut.UncertaintyError(f"In --batch, an sd is negative: {sds.min():g}.")
    exact = [
        f"{name!r} is taken as exact: no column gives its sd."
        for k, name in enumerate(names)
        if k not in with_bars
    ]
    return Batch(means, sds, [*told, *exact])


def answer(args: argparse.Namespace, study: Study, batch: Batch, model: dict[str, Any]) -> list[str]:
    """Print or write the table. Returns the notices."""
    rows = []
    for start in range(0, len(batch.means), _AT_ONCE):
        block = zip(batch.means[start : start + _AT_ONCE], batch.sds[start : start + _AT_ONCE], strict=True)
        points = [[ut.normal(m, sd) if sd else m for m, sd in zip(*row, strict=True)] for row in block]
        found = gp.propagate(study.model, points, r=args.r, warn=False, **study.noise_options())
        for point, each in zip(points, found if isinstance(found, list) else [found], strict=True):
            outside = gp.share_outside(study.model, point)
            rows.append([each.mean(), each.std(), each.median(), *each.interval(args.level), outside])
    figures = dict(
        zip(("mean", "sd", "median", "low", "high", "share_outside"), np.array(rows).T, strict=True)
    )
    columns: dict[str, np.ndarray] = {}
    for name, means, sds in zip(study.data.names, batch.means.T, batch.sds.T, strict=False):
        columns |= {name: means, f"{name}_sd": sds}
    text = csv_text(columns | {f"{study.data.names[-1]}_{name}": values for name, values in figures.items()})
    if args.csv:
        write_atomically(args.csv, text)
    if args.json:
        print_json(
            model
            | {"level": args.level, "batch": {name: values.tolist() for name, values in figures.items()}}
        )
    elif not args.csv:
        print(text, end="", flush=True)
    if count := np.count_nonzero(figures["share_outside"] > MUCH_OUTSIDE):
        return [*batch.notices, f"{count:,} of the {len(rows):,} inputs lie over 5 % outside the data."]
    return batch.notices
