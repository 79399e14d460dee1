"""`utpa-sim fit`: fit a formula to a table of standards, and read it backwards."""

import argparse
from functools import partial
from typing import Any

from utpa_sim.cli import gp_model
from utpa_sim.cli.output import new_file, plot_file, print_json, print_notices, probability, write_figure
from utpa_sim.cli.table import add_table_options, open_table, print_summary
from utpa_sim.metrology.report import SUFFIXES, fit_figure
from utpa_sim.studies.calibration import LINE, Calibration, starting_values
from utpa_sim.studies.report import summary


def add_to(subcommands: Any) -> None:
    parser = subcommands.add_parser(
        "fit",
        help="a line or a formula fitted to standards, and the input that gave a reading",
        description="Fit a formula to a table by least squares, and read it backwards.",
        epilog='example: utpa-sim fit standards.csv --x lead --y absorbance --reading "0.301, 0.304"',
        allow_abbrev=False,
    )
    gp_model.add_column_arguments(parser, required=True)
    add = parser.add_argument_group("model and result").add_argument
    add("--model", default=LINE, metavar="FORMULA", help="of x and parameters (default: %(default)s)")
    add("--start", default="", metavar="VALUES", help='starting values, as in "a=1, k=0.5"')
    add("--absolute", action="store_true", help="take the error bars as known, not as weights")
    add("--reading", default="", help='replicates, as in "3.0, 3.04", or a distribution: find the input')
    add("--within", default="", metavar='"LOW, HIGH"', help="where to look for that input")
    add("--level", type=probability, default=0.95, help="probability of the interval (default: %(default)s)")
    add("--report", type=partial(new_file, suffixes=SUFFIXES), metavar="FILE", help="write .html or .xlsx")
    add("--title", default="", help="the report's title")
    add("--plot", type=plot_file, metavar="FILE", help="draw the curve and its residuals")
    add("--json", action="store_true", help="print JSON instead of tables")
    add_table_options(parser)
    parser.set_defaults(run=_run)


def _run(args: argparse.Namespace) -> None:
    data, notices = gp_model.observations(args, table := open_table(args))
    calibration = Calibration(data, args.model, starting_values(args.start), args.absolute)
    fit, report = calibration.fit, calibration.report(args.reading, args.level, args.within, args.title)
    if args.report:
        report.save(args.report)
    if args.plot:
        write_figure(args.plot, fit_figure(fit))
    if args.json:
        figures = {"covariance": fit.covariance, "dof": fit.dof, "chi_squared": fit.chi_squared}
        record = {"parameters": dict(zip(fit.names, fit.values, strict=True)), **figures}
        for budget in report.all_budgets:
            record |= summary(budget.distribution, args.level)
            record["statement"] = budget.statement(report.unit_of(budget))
        print_json(record)
    else:
        print(report, flush=True)
    print_notices([*notices, *(report.notes if args.json else ())])
    print_summary(args, table)
