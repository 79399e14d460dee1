"""`utpa-sim reproduce`: the GP paper's Table 2 and Figure 1."""

import argparse
from typing import Any

from tqdm import tqdm

from utpa_sim.cli.output import aligned, new_file, plot_file, plots, write_figure
from utpa_sim.files import write_atomically
from utpa_sim.reproduction.record import claims, table, to_json


def add_to(subcommands: Any) -> None:
    parser = subcommands.add_parser(
        "reproduce",
        help="measure the GP paper's Table 2 and Figure 1 on this machine",
        description="Measure the GP paper's Table 2 and Figure 1, with Sobol and moment matching added. "
        "It takes about a minute, and needs an idle machine.",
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
    from utpa_sim.reproduction.experiment import measure  # SciPy's statistics are slow to import

    with tqdm(total=1.0, bar_format="measuring {percentage:.0f} %", disable=None, leave=False) as bar:
        record = measure(
            args.repetitions, args.truth_samples, args.seed, lambda done: bar.update(done - bar.n)
        )
    # The files come first, so that a closed pipe does not lose the measurements.
    if args.out:
        write_atomically(args.out, to_json(record))
    if args.plot:
        write_figure(args.plot, plots().pareto_figure(record))
    rows = table(record)
    print(aligned([list(rows[0]), *(list(row.values()) for row in rows)]))
    for claim in claims(record):
        print(f"\n{claim.verdict}: {claim.claim}\n  {claim.evidence}")
