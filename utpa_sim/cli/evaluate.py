"""`utpa-sim eval`: the distribution of a formula, with its budget and its report."""

import argparse
import json
import re
import sys
from functools import partial
from math import isclose, isnan
from typing import Any

import utpa_sim as ut
from utpa_sim import formula
from utpa_sim.cli.output import (
    InputFile,
    Printout,
    add_options,
    deliver_table,
    finite,
    new_file,
    plots,
    print_notices,
)
from utpa_sim.cli.table import add_reading_options, open_table
from utpa_sim.files import read_bytes
from utpa_sim.formula import Calculation, FormulaError, Ranking
from utpa_sim.formula.formula import Formula
from utpa_sim.formula.tokens import MAX_CHARACTERS, canonical_name
from utpa_sim.formula.vocabulary import python_number
from utpa_sim.metrology import report_files
from utpa_sim.metrology.report import SUFFIXES, joint_sections
from utpa_sim.studies import rows
from utpa_sim.studies.report import number, spread, summary

_MOST_RANKED = 5

_MOST_JSON_BYTES = 10_000_000


def add_to(subcommands: Any) -> None:
    parser = subcommands.add_parser(
        "eval",
        help="the distribution of a formula, with its uncertainty budget",
        description="The distribution of a formula whose inputs are uncertain.",
        epilog='example: utpa-sim eval "a*b/(a+b)" "a=uniform(0.5, 1.5)" "b=2 +- 0.3" --budget',
        allow_abbrev=False,
    )
    add_options(parser)
    parser.add_argument("--output", metavar="NAME", help="of several outputs, the one to describe")
    add = parser.add_argument_group("budget and report").add_argument
    add("--budget", action="store_true", help="also give the uncertainty budget and the rounded result")
    add(
        "--report",
        type=partial(new_file, suffixes=SUFFIXES),
        action="append",
        default=[],
        metavar="FILE",
        help="write them to an .html or .xlsx file; may be repeated",
    )
    add("--title", default=ut.Report.title, help="the report's title")
    add("--unit", action="append", default=[], help="the result's unit, or NAME=UNIT; converts to it")
    add("--digits", type=int, choices=[1, 2, 3], default=2, help="of the stated uncertainty (default: 2)")
    _add_model_arguments(parser)
    parser.set_defaults(run=lambda args: _run_batch(parser, args) if args.batch else _run(args))


def _units(texts: list[str], outputs: tuple[str, ...]) -> dict[str, str]:
    units: dict[str, str] = {}
    for text in sorted(texts, key=lambda text: "=" in text):  # A named unit overrides one for all.
        name, is_named, unit = (part.strip() for part in text.partition("="))
        if is_named and name not in outputs:
            raise FormulaError(f"--unit names {name!r}, but the outputs are {', '.join(outputs)}.")
        units |= {name: unit} if is_named else dict.fromkeys(outputs, name)
    return units


def _ranking_rows(ranking: Ranking) -> list[tuple[str, str]]:
    if len(ranking.groups) < 2:
        return []
    if not ranking.is_resolved:
        return [("variance shares", ranking.method)]

    def listed(shares: Any) -> str:
        leading = list(zip(ranking.groups, shares, strict=True))[:_MOST_RANKED]
        return ", ".join(f"{' & '.join(group)} {100 * share:.0f} %" for group, share in leading)

    return [
        ("Sobol first", f"{listed(ranking.first)} (variance removed by knowing that input)"),
        ("Sobol total", f"{listed(ranking.total)} (variance left by knowing all the others)"),
    ]


def _ranking_record(ranking: Ranking) -> dict[str, Any]:
    names = [",".join(group) for group in ranking.groups]
    return {
        "first": dict(zip(names, ranking.first, strict=True)),
        "total": dict(zip(names, ranking.total, strict=True)),
        "error": ranking.error,
        "method": ranking.method,
    }


def _budget_record(budget: ut.Budget, unit: str) -> dict[str, Any]:
    figures = ("value", "standard_uncertainty", "dof", "coverage_factor", "expanded_uncertainty")
    return {
        "statement": budget.statement(unit),
        **{name: getattr(budget, name) for name in figures},
        "verdict": budget.verdict._asdict(),
        "inputs": [row._asdict() for row in budget.rows],
    }


def _joint_record(joint: ut.Joint, level: float) -> dict[str, Any]:
    region = joint.region(level)
    return {
        "outputs": {name: summary(each, level) for name, each in joint.distributions.items()},
        "covariance": joint.covariance,
        "correlation": joint.correlation,
        "region": {name: getattr(region, name) for name in ("centre", "matrix", "k", "box")},
    }


def _measurement(args: argparse.Namespace, calculation: Calculation, printout: Printout) -> None:
    """Adds the budgets and the joint outputs, and writes the reports."""
    outputs, report = calculation.formula.outputs, None
    if args.budget or args.report:
        report = formula.report(calculation, args.level, args.r, digits=args.digits, title=args.title)
    if len(outputs) > 1:
        joint = report.joint if report and report.joint else formula.joint(calculation, args.r)
        printout.record |= _joint_record(joint, args.level)
        printout.paragraphs = [report_files.text(joint_sections(joint, args.level))]
    if report:
        budgets = {name: _budget_record(report[name], report.unit_of(report[name])) for name in outputs}
        printout.record["budgets"] = budgets
        for path in args.report:
            report.save(path)
    if args.budget:
        printout.paragraphs = [str(report)]


def _run(args: argparse.Namespace) -> None:
    calculation = _calculation_of(args)
    output = args.output or calculation.formula.output
    chosen = calculation.only(output)
    distribution = ut.evaluate(chosen.uncertain(), args.r, warn=False)
    linear, ranking, sd = formula.first_order(chosen), formula.sensitivity(chosen), spread(distribution)

    unit = calculation.formula.units[output]
    printout = Printout(calculation.notices, {"output": output} | ({"unit": unit} if unit else {}))
    printout.rows.append(("first order", f"mean {number(linear.mean, sd)}, sd {number(linear.sd, sd)}"))
    printout.rows += _ranking_rows(ranking) if sd else []
    _measurement(args, calculation, printout)
    printout.record |= {
        "first_order": {"mean": linear.mean, "sd": linear.sd},
        "sensitivity": _ranking_record(ranking),
        "variance_shares": {",".join(group): share for group, share in ranking.variance_shares.items()},
        "model": calculation.record(),
    }
    printout.deliver(
        args,
        distribution,
        figure=lambda: plots().distribution_figure(
            {"utpa": distribution, **linear.drawable(sd)}, f"{output} ({unit})" if unit else output
        ),
        expression=lambda: (chosen.formula(inputs := chosen.inputs()), inputs),
        script=lambda: calculation.script(args.r, args.level),
    )


def _run_batch(parser: argparse.ArgumentParser, args: argparse.Namespace) -> None:
    for name in ("above", "ux", "plot", "script", "budget", "report", "after", "table"):
        if getattr(args, name) != parser.get_default(name):
            parser.error(f"--batch cannot be combined with --{name.replace('table', 'readings')}")
    table, inputs = open_table(args, args.batch), _definitions(args.definitions)
    missing = [name for name in Formula(args.formula).names if name not in inputs]
    columns = rows.read_columns(table, missing)
    if absent := [name for name in missing if name not in (*columns, "e")]:
        table.read(absent[0])  # says which columns there are
    if not columns:
        raise FormulaError("The formula takes none of its inputs from the table.")
    calculation = _calculation_of(args, rows.stand_ins(args.formula, columns, inputs, bool(args.unit)))
    chosen = calculation.only(args.output) if args.output else calculation
    results = rows.apply_to_rows(chosen, columns, args.level, args.r)
    record = {"level": args.level, "units": results.units, "batch": results.figures}
    deliver_table(args, rows.with_results(table, results), record)
    read = [notice for column in columns.values() for notice in column.notices]
    used = [f"{name} is {column.description()}." for name, column in columns.items()]
    print_notices([*table.notices, *read, *used, *results.notices])


def _correlation(text: str) -> tuple[tuple[str, str], float]:
    match = re.fullmatch(r"(\w+),(\w+)[=,](.+)", "".join(text.split()))
    if match is None:
        raise argparse.ArgumentTypeError("write two names and a number, as in a,b=0.9")
    return (match[1], match[2]), finite(match[3])


def _add_model_arguments(parser: argparse.ArgumentParser) -> None:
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
    add(
        "--batch",
        type=InputFile,
        metavar="TABLE",
        help="apply the formula to each row, with sds in columns like x_sd, and give the table back as CSV",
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
    is_piped = path.strip() == "-"
    content = sys.stdin.buffer.read(_MOST_JSON_BYTES) if is_piped else read_bytes(path, _MOST_JSON_BYTES)
    try:
        record = json.loads(content)["model"]
    except (KeyError, RecursionError, TypeError, ValueError):
        raise FormulaError(f"{path!r} holds no model: write it with utpa-sim eval --json.") from None
    return Calculation.from_record(record)


def _readings(
    args: argparse.Namespace, inputs: dict[str, str], earlier: Calculation | None
) -> tuple[dict[str, str], dict[str, str], list[str]]:
    """For each name with no value yet, its column as typed readings and that column's title; and notices."""
    known = {*inputs, "e", *(earlier.known_names if earlier else ())}
    names = [name for name in Formula(args.formula).names if name not in known]
    if not names:
        return {}, {}, ["Every input is given, so the table of readings was not used."]
    columns, values, notices = open_table(args).select(*names)
    if len(set(columns)) < len(columns):
        raise FormulaError(f"Two of {', '.join(names)} match the same column: give one its own distribution.")
    family = "paired" if len(names) > 1 else "readings"
    own_set = f", set={earlier.free_set}" if family == "paired" and earlier else ""
    texts = {
        name: f"{family}({', '.join(map(python_number, column))}{own_set})"
        for name, column in zip(names, values.T, strict=True)
    }
    if max(map(len, texts.values())) > MAX_CHARACTERS:
        raise FormulaError(
            f"{len(values):,} readings do not fit an input's {MAX_CHARACTERS:,} characters: "
            "use utpa_sim.from_readings in Python."
        )
    took = f"Took {len(values)} readings of {', '.join(map(repr, columns))}."
    return texts, dict(zip(names, columns, strict=True)), [took, *notices]


def _calculation_of(args: argparse.Namespace, stand_ins: dict[str, str] | None = None) -> Calculation:
    if len(dict(args.correlation)) < len(set(args.correlation)):
        raise FormulaError("A correlation is given twice.")
    inputs = _definitions(args.definitions) | (stand_ins or {})
    earlier = _earlier(args.after) if args.after else None
    readings, titles, notices = _readings(args, inputs, earlier) if args.table else ({}, {}, [])

    def calculation(use_titles: bool) -> Calculation:
        units = rows.typed_units(args.formula, titles, inputs, use_titles)
        typed = inputs | {name: text + units[name] for name, text in readings.items()}
        made = (earlier.then if earlier else Calculation)(args.formula, typed, dict(args.correlation))
        made.notices += notices
        return made.in_units(_units(args.unit, made.formula.outputs)) if args.unit else made

    chosen = calculation(use_titles=earlier is not None and earlier.formula.has_units)
    if titles and args.unit:
        try:
            converted = calculation(use_titles=True)
        except FormulaError:  # The formula's plain numbers hide units, so the titles cannot check it.
            return chosen
        if converted.texts != chosen.texts:
            _require_same_values(chosen, converted)
    return chosen


def _require_same_values(labelled: Calculation, converted: Calculation) -> None:
    """Where only the titles have units, a formula may or may not have converted them by hand."""
    for output in converted.formula.outputs:
        unit = converted.formula.units[output]
        as_typed, by_titles = (formula.first_order(each.only(output)).mean for each in (labelled, converted))
        if not isclose(as_typed, by_titles, rel_tol=1e-9) and not isnan(as_typed):
            raise FormulaError(
                f"The table's numbers give {as_typed:.6g}, but with the units in their titles they give "
                f"{by_titles:.6g} {unit}. Leave out any factor that converts those units, and end the "
                f'formula of {output} with "in {unit}".'
            )
