"""`utpa-sim eval`: the distribution of a formula."""

import argparse
import re
from typing import Any

import utpa_sim as ut
from utpa_sim.cli.output import add_options, deliver, finite
from utpa_sim.formula import Calculation, FormulaError, first_order, variance_shares
from utpa_sim.studies.report import number, spread


def _correlation(text: str) -> tuple[tuple[str, str], float]:
    match = re.fullmatch(r"(\w+),(\w+)[=,](.+)", "".join(text.split()))
    if match is None:
        raise argparse.ArgumentTypeError("write two names and a number, as in a,b=0.9")
    return (match[1], match[2]), finite(match[3])


def add_to(subcommands: Any) -> None:
    parser = subcommands.add_parser(
        "eval",
        help="the distribution of a formula",
        description="The distribution of a formula whose inputs are uncertain.",
        epilog='example: utpa-sim eval "a*b/(a+b)" "a=uniform(0.5, 1.5)" "b=2 +- 0.3"',
        allow_abbrev=False,
    )
    parser.add_argument("formula", help="^ is a power; separate named lines with ;")
    parser.add_argument(
        "definitions", nargs="*", default=[], metavar="NAME=DISTRIBUTION", help="one for each input"
    )
    parser.add_argument(
        "--correlation",
        type=_correlation,
        action="append",
        default=[],
        metavar="A,B=RHO",
        help="correlate two normal inputs; may be repeated",
    )
    add_options(parser)
    parser.set_defaults(run=_run)


def _definitions(texts: list[str]) -> dict[str, str]:
    inputs = {}
    for text in texts:
        match = re.fullmatch(r"\s*(\w+)\s*[=~](.*)", text, re.DOTALL)
        if match is None:
            raise FormulaError(f'{text[:40]!r} is not NAME=DISTRIBUTION; quote each, as in "a=10 +- 0.5".')
        if match[1] in inputs:
            raise FormulaError(f"{match[1]} is given twice.")
        inputs[match[1]] = match[2]
    return inputs


def _run(args: argparse.Namespace) -> None:
    if len(dict(args.correlation)) < len(set(args.correlation)):
        raise FormulaError("A correlation is given twice.")
    calculation = Calculation(args.formula, _definitions(args.definitions), dict(args.correlation))
    distribution = ut.evaluate(calculation.uncertain(), args.r, warn=False)
    linear = first_order(calculation)
    shares = {",".join(group): share for group, share in variance_shares(calculation).items()}

    def figure() -> Any:
        from utpa_sim.studies.plots import distribution_figure

        return distribution_figure({"utpa": distribution, **linear.drawable(sd)}, calculation.formula.output)

    sd = spread(distribution)
    rows = [("first order", f"mean {number(linear.mean, sd)}, sd {number(linear.sd, sd)}")]
    if len(shares) > 1:
        leading = [f"{name} {100 * share:.0f} %" for name, share in list(shares.items())[:5]]
        rows.append(("variance from", ", ".join(leading)))
    deliver(
        args,
        distribution,
        extras={"first_order": {"mean": linear.mean, "sd": linear.sd}, "variance_shares": shares},
        extra_rows=rows,
        notices=calculation.notices,
        figure=figure,
        script=lambda: calculation.script(args.r, args.level),
    )
