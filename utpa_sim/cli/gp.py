"""`utpa-sim gp`: fit a Gaussian process to a table, and pass uncertain inputs through it."""

import argparse
import re
from dataclasses import replace
from typing import Any

import numpy as np
from tqdm import tqdm

import utpa_sim as ut
from utpa_sim.cli.output import add_options, deliver, finite
from utpa_sim.cli.table import add_table_options, open_table, tell_summary
from utpa_sim.formula import FormulaError, Quantity
from utpa_sim.studies import Observations, Study, Term, format_kernel
from utpa_sim.tables import Table


def add_to(subcommands: Any) -> None:
    parser = subcommands.add_parser(
        "gp",
        help="an uncertain input through a Gaussian process fitted to a table",
        description="Fit a Gaussian process to a table, and pass uncertain inputs through it.",
        epilog='example: utpa-sim gp nile.csv --x year --y volume --input "normal(1900, 10)"',
        allow_abbrev=False,
    )
    add = parser.add_argument
    add("--x", action="append", required=True, metavar="COLUMN", help="an input column; may be repeated")
    add("--y", required=True, metavar="COLUMN", help="the output column")
    add(
        "--input",
        action="append",
        required=True,
        metavar="DISTRIBUTION",
        help="one for each --x, in order; or COLUMN=DISTRIBUTION, with the rest held at their medians",
    )
    add = parser.add_argument_group("model").add_argument
    add("--kernel", default="se", help=f"{', '.join(Term.FAMILIES)}, joined by + and * (default: se)")
    add("--noise", type=finite, metavar="SHARE", help="fix the noise variance, as a share of the output's")
    add("--no-fit", action="store_true", help="keep the settings given, as in --kernel 'se(lengthscale=2)'")
    add("--noisy", action="store_true", help="predict a new observation instead of the underlying curve")
    add_table_options(parser)
    add_options(parser)
    parser.set_defaults(run=_run)


def _inputs(texts: list[str], table: Table, columns: tuple[str, ...]) -> dict[str, Quantity]:
    named = [re.fullmatch(r"([^(=]+(?:\([^()=]*\))?\s*)=(.*)", text) for text in texts]
    if any(named) and not all(named):
        raise FormulaError("Name the column in every --input or in none.")
    if not any(named) and len(texts) != len(columns):
        raise FormulaError(
            f"Give one --input for each of the {len(columns)} --x, or write COLUMN=DISTRIBUTION."
        )
    inputs = {}
    for index, (text, match) in enumerate(zip(texts, named, strict=True)):
        column = table.select(match[1].strip()).names[0] if match else columns[index]
        if column not in columns or column in inputs:
            raise FormulaError(f"--input names {column!r}, which is not an --x or is given twice.")
        try:
            inputs[column] = Quantity(match[2] if match else text)
        except FormulaError as error:
            raise FormulaError(f"In --input: {error}") from None
    return inputs


def _run(args: argparse.Namespace) -> None:
    table = open_table(args)
    # A comma separates columns, unless it is part of a name.
    whole = [name.casefold() for name in table.names]
    columns = [part for x in args.x for part in ([x] if x.casefold() in whole else x.split(","))]
    names, values, told = table.select(*columns, args.y)
    study = Study.suited_to(Observations(names, values), args.kernel)
    given, notices = _inputs(args.input, table, names[:-1]), list(told)
    inputs = []
    for name, median in zip(names[:-1], np.median(study.data.inputs, axis=0).tolist(), strict=True):
        inputs.append(given.get(name) or Quantity(repr(median)))
        if name not in given:
            notices.append(f"{name!r} is held at its median, {median:g}.")
    study = replace(study, inputs=tuple(inputs), noisy=args.noisy)
    if args.noise is not None:
        study = replace(study, noise_variance=args.noise)
    ut.evaluate(0.0, args.r)  # Refuse a bad --r before the fit, not after it.

    if not args.no_fit:
        with tqdm(
            total=1.0, bar_format="fitting {percentage:.0f} %", disable=None, leave=False, delay=1
        ) as bar:
            study = study.optimized(lambda done: bar.update(done - bar.n), fit_noise=args.noise is None)
    distribution = study.propagate(r=args.r)
    for axis, name in enumerate(names[:-1]):
        if (share := study.share_outside_data(axis)) > 0.05:
            notices.append(
                f"{100 * share:.0f} % of {name!r} lies outside the data, so that part is extrapolated."
            )

    def figure() -> Any:
        from utpa_sim.studies.plots import study_figure

        axis = next((i for i, each in enumerate(inputs) if each.constant is None), 0)
        return study_figure(study, {"utpa": distribution}, axis)

    model = {
        "rows": len(study.data),
        "kernel": format_kernel(study.kernel),
        "noise_variance": study.noise_variance,
        "log_marginal_likelihood": float(study.model.log_marginal_likelihood()),
    }
    rows = [("rows", f"{len(study.data):,}"), ("kernel", str(model["kernel"]))]
    deliver(
        args,
        distribution,
        extras=model,
        extra_rows=[*rows, ("noise variance", f"{study.noise_variance:g}")],
        notices=notices,
        figure=figure,
        expression=study.prediction,
        script=lambda: study.script(args.r, args.level),
    )
    tell_summary(args, table)
