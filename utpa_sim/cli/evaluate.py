"""`utpa-sim eval`: the distribution of a formula, with its budget and its report."""

import argparse
from pathlib import Path
from typing import Any

import utpa_sim as ut
from utpa_sim import formula
from utpa_sim.analysis import report_files
from utpa_sim.analysis.report import SUFFIXES, joint_sections
from utpa_sim.cli import model
from utpa_sim.cli.output import add_options, deliver, new_file
from utpa_sim.formula import Calculation, FormulaError, Ranking
from utpa_sim.studies.report import number, spread, summary

_MOST_RANKED = 5


def _report_file(text: str) -> Path:
    if Path(text).suffix.lower() not in SUFFIXES:
        raise argparse.ArgumentTypeError(f"the name must end in {' or '.join(SUFFIXES)}")
    return new_file(text)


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
        type=_report_file,
        action="append",
        default=[],
        metavar="FILE",
        help="write them to an .html or .xlsx file; may be repeated",
    )
    add("--title", default=ut.Report.title, help="the report's title")
    add("--unit", action="append", default=[], help="the result's unit; NAME=UNIT for one of several outputs")
    add("--digits", type=int, choices=[1, 2, 3], default=2, help="of the stated uncertainty (default: 2)")
    model.add_arguments(parser)
    parser.set_defaults(run=_run)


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
        "first": dict(zip(names, ranking.first.tolist(), strict=True)),
        "total": dict(zip(names, ranking.total.tolist(), strict=True)),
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
        "covariance": joint.covariance.tolist(),
        "correlation": joint.correlation.tolist(),
        "region": {
            "centre": region.centre.tolist(),
            "matrix": region.matrix.tolist(),
            "k": region.k,
            "box": region.box.tolist(),
        },
    }


def _measurement(args: argparse.Namespace, calculation: Calculation) -> tuple[dict[str, Any], str]:
    """Write the reports. Returns what budgets and several outputs add to the JSON, and to the text."""
    outputs, extras, text = calculation.formula.outputs, {}, ""
    units, report = _units(args.unit, outputs), None
    if args.budget or args.report:
        report = formula.report(
            calculation, args.level, args.r, digits=args.digits, title=args.title, unit=units
        )
    if len(outputs) > 1:
        joint = report.joint if report and report.joint else formula.joint(calculation, args.r)
        extras, text = _joint_record(joint, args.level), report_files.text(joint_sections(joint, args.level))
    if report:
        extras["budgets"] = {name: _budget_record(report[name], units.get(name, "")) for name in outputs}
        for path in args.report:
            report.save(path)
    return extras, str(report) if args.budget else text


def _run(args: argparse.Namespace) -> None:
    calculation = model.calculation_of(args)
    output = args.output or calculation.formula.output
    chosen = calculation.only(output)
    distribution = ut.evaluate(calculation.value_of(output), args.r, warn=False)
    linear, ranking, sd = formula.first_order(chosen), formula.sensitivity(chosen), spread(distribution)

    def figure() -> Any:
        from utpa_sim.studies.plots import distribution_figure

        return distribution_figure({"utpa": distribution, **linear.drawable(sd)}, output)

    rows = [("first order", f"mean {number(linear.mean, sd)}, sd {number(linear.sd, sd)}")]
    rows += _ranking_rows(ranking) if sd else []
    extras, appendix = _measurement(args, calculation)
    if args.json:
        extras |= {
            "first_order": {"mean": linear.mean, "sd": linear.sd},
            "sensitivity": _ranking_record(ranking),
            "variance_shares": {",".join(g): share for g, share in formula.variance_shares(chosen).items()},
            "model": calculation.record(),
        }
    deliver(
        args,
        distribution,
        extras={"output": output, **extras},
        extra_rows=rows,
        notices=calculation.notices,
        figure=figure,
        expression=lambda: (chosen.formula(inputs := chosen.inputs()), inputs),
        script=lambda: calculation.script(args.r, args.level),
        appendix=appendix,
    )
