"""`utpa-sim reproduce`: the GP paper's Table 2 and Figure 1."""

import argparse
from typing import Any

from tqdm import tqdm

from utpa_sim.cli.output import new_file, plot_file, write_figure
from utpa_sim.files import write_atomically


def add_to(subcommands: Any) -> None:
    parser = subcommands.add_parser(
        "reproduce",
        help="measure the GP paper's Table 2 and Figure 1 on this machine",
        description="Measure the GP paper's Table 2 and Figure 1, with Sobol and moment matching added. "
        "It takes about a minute, and wants an idle machine.",
        epilog="example: utpa-sim reproduce --out utpa.json --plot pareto.png",
        allow_abbrev=False,
    )
    add = parser.add_argument
    add("--repetitions", type=int, default=30, metavar="N", help="of each row (default: %(default)s)")
    add(
        "--truth-samples",
        type=int,
        default=10**6,
        metavar="N",
        help="for the paper's protocol (default: 10⁶)",
    )
    add("--seed", type=int, default=0)
    add("--out", type=new_file, metavar="FILE", help="write the result as JSON")
    add("--plot", type=plot_file, metavar="FILE", help="draw the Pareto plot in a .png, .pdf or .svg file")
    parser.set_defaults(run=_run)


def _run(args: argparse.Namespace) -> None:
    from utpa_sim import reproduction  # SciPy's statistics are slow to import

    with tqdm(total=1.0, bar_format="measuring {percentage:.0f} %", disable=None, leave=False) as bar:
        record = reproduction.measure(
            args.repetitions, args.truth_samples, args.seed, lambda done: bar.update(done - bar.n)
        )
    # The files come first, so that a closed pipe does not lose the measurements.
    if args.out:
        write_atomically(args.out, reproduction.to_json(record))
    if args.plot:
        from utpa_sim.studies.plots import pareto_figure

        write_figure(args.plot, pareto_figure(record))
    rows = reproduction.table(record)
    lines = [list(rows[0]), *(list(row.values()) for row in rows)]
    widths = [max(map(len, column)) for column in zip(*lines, strict=True)]
    for line in lines:
        print("  ".join(map(str.ljust, line, widths)).rstrip())
    for claim, holds, evidence in reproduction.claims(record):
        print(f"\n{'Holds' if holds else 'Does not hold'}: {claim}\n  {evidence}")
