"""`utpa-sim gp`: fit a Gaussian process to a table, and ask it questions."""

import argparse
from dataclasses import asdict, replace
from functools import partial
from typing import Any

import numpy as np

import utpa_sim as ut
from utpa_sim.cli import gp_model
from utpa_sim.cli.output import (
    InputFile,
    Printout,
    add_options,
    aligned,
    plot_file,
    plots,
    print_json,
    print_notices,
    write_figure,
)
from utpa_sim.cli.table import add_table_options, print_summary
from utpa_sim.formula import FormulaError, Quantity
from utpa_sim.formula.calculation import named_quantity
from utpa_sim.studies import Study, findings, format_kernel
from utpa_sim.studies.study import InversePrediction

_MOST_PEAKS = 12  # in the table
_OF_ONE_RESULT = ("above", "ux", "plot", "script")


def add_to(subcommands: Any) -> None:
    parser = subcommands.add_parser(
        "gp",
        help="an uncertain input through a Gaussian process fitted to a table",
        description="Fit a Gaussian process to a table, and pass uncertain inputs through it or read it "
        "backwards. A model that --save wrote can stand in the table's place.",
        epilog='example: utpa-sim gp nile.csv --x year --y volume --input "normal(1900, 10)"',
        allow_abbrev=False,
    )
    gp_model.add_arguments(parser)
    add = parser.add_argument_group("questions").add_argument
    add(
        "--input",
        action="append",
        default=[],
        metavar="DISTRIBUTION",
        help="one for each --x, in order; or COLUMN=DISTRIBUTION, with the rest held at their medians",
    )
    add("--noisy", action="store_true", help="predict a new observation instead of the underlying curve")
    add(
        "--split",
        action="store_true",
        help="also say where the variance comes from, and where to observe next",
    )
    add("--reading", metavar="DISTRIBUTION", help="a reading of the output: find the input that gave it")
    add(
        "--no-scatter",
        action="store_true",
        help="the reading's uncertainty includes the data's scatter already",
    )
    add(
        "--batch",
        type=InputFile,
        metavar="TABLE",
        help="answer each row of inputs, with sds in columns like x_sd",
    )
    add("--check", action="store_true", help="predict each row from the others, and give a verdict")
    add("--check-plot", type=plot_file, metavar="FILE", help="draw those predictions and their misses")
    add_table_options(parser)
    add_options(parser)
    parser.set_defaults(run=partial(_run, parser))


def _misuse(parser: argparse.ArgumentParser, args: argparse.Namespace) -> str | None:
    def given(*names: str) -> str | None:
        found = (name for name in names if getattr(args, name) is not parser.get_default(name))
        return next((f"--{name.replace('_', '-')}" for name in found), None)

    if not gp_model.is_saved_model(args.table) and not (args.x and args.y):
        return "a table needs --x and --y"
    if args.no_scatter and args.reading is None:
        return "--no-scatter needs --reading"
    if args.batch:
        flag = "--input" if args.input else given("reading", "split", *_OF_ONE_RESULT)
        return flag and f"--batch cannot be combined with {flag}"
    if args.reading is not None:
        return (flag := given("split", "noisy", "r")) and f"--reading cannot be combined with {flag}"
    if args.input:
        return None
    if flag := given("split", "noisy", "csv", *_OF_ONE_RESULT):
        return f"{flag} needs --input"
    if not given("check", "check_plot", "save"):
        return "give --input, --reading, --batch, --check or --save"
    return None


def _unknown(names: tuple[str, ...], given: dict[str, Quantity]) -> int:
    """The input that a reading is to find: the one that is not given a number."""
    unknown = [axis for axis, name in enumerate(names) if name not in given or given[name].constant is None]
    if len(unknown) != 1:
        listed = ", ".join(repr(names[axis]) for axis in unknown) or "none"
        raise FormulaError(
            f"--reading finds one input, so give --input a number for all but one. Not given: {listed}."
        )
    return unknown[0]


def _run(parser: argparse.ArgumentParser, args: argparse.Namespace) -> None:
    if misuse := _misuse(parser, args):
        parser.error(misuse)
    study, table, notices = gp_model.opened(args)
    names, output = study.data.names[:-1], Printout(notices)

    # Every question is read before the fit, so that a typo costs no time.
    texts = gp_model.by_column("--input", args.input, names, table)
    given = {name: named_quantity("--input", text).plain() for name, text in texts.items()}
    reading = None if args.reading is None else named_quantity("--reading", args.reading).plain()
    axis = _unknown(names, given) if reading else 0
    batch = gp_model.read_batch(args, names) if args.batch else None
    ut.evaluate(0.0, args.r)  # refuses a bad r
    medians = dict(zip(names, np.median(study.data.inputs, axis=0).tolist(), strict=True))
    inputs = tuple(given.get(name) or Quantity(repr(medians[name])) for name in names)
    study = replace(study, inputs=inputs, noisy=args.noisy)

    if table is not None and not args.no_fit:
        study = gp_model.fitted(args, study)
    if args.save:
        study.model.save(args.save)
    _describe(study, output)
    _check(args, study, output)
    if reading:
        question = InversePrediction(study, axis, reading, names[axis] in given, not args.no_scatter)
        _invert(args, question, output)
    elif given:
        notices += [
            f"{name!r} is held at its median, {medians[name]:g}." for name in names if name not in given
        ]
        _propagate(args, study, output)
    elif batch:
        notices += [*output.paragraphs, *gp_model.answer_batch(args, study, batch, output.record)]
        print_notices(notices)
    else:
        _model_alone(args, output)
    if table is not None:
        print_summary(args, table)


def _describe(study: Study, output: Printout) -> None:
    kernel, points = format_kernel(study.kernel), study.model.inducing_points
    output.record |= {
        "rows": len(study.data),
        "kernel": kernel,
        "noise_variance": study.noise_variance,
        "log_marginal_likelihood": float(study.model.log_marginal_likelihood()),
        "inducing": None if points is None else len(points),
    }
    noise = f"{study.noise_variance:g}"
    output.rows += [("rows", f"{len(study.data):,}"), ("kernel", kernel), ("noise variance", noise)]
    output.notices += findings.of_model(study)


def _check(args: argparse.Namespace, study: Study, output: Printout) -> None:
    """A doubtful fit is reported even if nobody asked."""
    check = study.model.validate()
    figures = {
        name: getattr(check, name) for name in ("verdict", "rmse", "r_squared", "miss_ratio", "outliers")
    }
    output.record["check"] = figures | {"coverage": check.coverage(), "log_density": check.log_density}
    if args.check:
        output.rows.append(("leave-one-out RMSE", f"{check.rmse:.3g}"))
        output.paragraphs.append(findings.verdict(study, check))
    elif findings.is_doubtful(check):
        output.notices.append(findings.verdict(study, check))
    if args.check_plot:
        write_figure(args.check_plot, plots().check_figure(study, check))


def _split(study: Study, output: Printout) -> None:
    split, best, names = study.split(), study.next_observation(), study.data.names[:-1]
    output.record["split"] = {
        **{name: getattr(split, name) for name in ("input", "model", "noise")},
        "by_input": dict(zip(names, split.by_input, strict=True)),
        "by_input_total": dict(zip(names, split.by_input_total, strict=True)),
    }
    point = dict(zip(names, best.point, strict=True))
    output.record["next_observation"] = {"point": point, "gain": best.gain, "share": best.share}
    shares = ", ".join(f"{name} {findings.percent(share)}" for name, share in split.shares.items())
    output.rows.append(("an observation's variance", shares))
    if len(axes := study.uncertain_axes()) > 1 and np.isfinite(split.by_input).all():
        parts = (f"{names[k]} {findings.percent(split.by_input[k] / split.total)}" for k in axes)
        output.rows.append(("  each input alone", ", ".join(parts)))
    output.paragraphs += [findings.remedy(study, split), findings.next_step(study, best)]


def _propagate(args: argparse.Namespace, study: Study, output: Printout) -> None:
    distribution, axis = study.propagate(r=args.r), next(iter(study.uncertain_axes()), 0)
    output.notices += findings.extrapolation(study)
    if args.split:
        _split(study, output)
    output.deliver(
        args,
        distribution,
        figure=lambda: plots().study_figure(study, {"utpa": distribution}, axis),
        expression=study.prediction,
        script=lambda: study.script(args.r, args.level),
    )


def _invert(args: argparse.Namespace, question: InversePrediction, output: Printout) -> None:
    answer, name = question.answer(), question.study.data.names[question.axis]
    output.record |= {
        "unknown": name,
        "peaks": [peak._asdict() for peak in answer.peaks],
        **asdict(answer.diagnostics),
    }
    peaks = findings.peak_rows(answer)
    rows = [(f"{name} near {at}", f"{share}, within {ends}") for at, share, ends in peaks[:_MOST_PEAKS]]
    output.rows[:0] = rows
    output.notices += findings.diagnostics(answer)
    if len(peaks) > 1:
        output.notices.append(
            f"The reading fits {len(peaks)} separate values of {name!r}, so their mean may not."
        )
    output.deliver(
        args,
        answer,
        figure=lambda: plots().inversion_figure(question, answer),
        expression=lambda: (value := ut.from_distribution(answer), {name: value}),
        script=lambda: question.script(args.level),
    )


def _model_alone(args: argparse.Namespace, output: Printout) -> None:
    if args.json:
        print_json(output.record)
    else:
        print("\n\n".join([aligned(output.rows), *output.paragraphs]), flush=True)
    print_notices(output.notices)
