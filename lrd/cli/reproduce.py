"""Measure the paper's tables and figures. The same command resumes an interrupted run."""

import argparse
import shlex
from pathlib import Path

from lrd import reproduction
from lrd.cli import options
from lrd.data import files
from lrd.errors import LrdError
from lrd.reproduction.lab import Lab
from lrd.reproduction.text import TextTable

_DATA = {
    "mnist": "the folder of MNIST's idx files",
    "fashion": "that of Fashion-MNIST's",
    "faces": "aligned portraits, as for `lrd train`",
    "flowers": "photographs of flowers, which also texture the flow pairs",
    "photos": "the photographs that the photo models were trained on; their test split is used",
    "nuclei": "microscope pictures with their masks",
    "unsplash": "photographs from a source that no model was trained on",
    "chairs": "real pairs of Flying Chairs, with their flow",
}


def add_arguments(parser: argparse.ArgumentParser) -> None:
    add = parser.add_argument
    help = f"{', '.join(reproduction.PARTS)} (default: all whose data is given)"
    add("parts", nargs="*", metavar="PART", help=help)
    add("--out", type=Path, required=True, metavar="FOLDER", help="where results and the models trained go")
    add("--seed", type=options.whole, default=0)
    options.add_device_argument(parser)
    for name, help in _DATA.items():
        add(f"--{name}", type=Path, metavar="PATH", help=help)
    add = parser.add_argument_group("for a quick look").add_argument
    add("--limit", type=options.positive, metavar="N", help="use at most N test images")
    add("--steps", type=options.positive, metavar="N", help="train each network for at most N steps")
    add("--largest", type=options.positive, default=Lab.largest, metavar="S", help="leave out larger outputs")


def _parts(args: argparse.Namespace, data: dict[str, Path]) -> list[str]:
    """All that can be refused is refused here, before hours of work."""
    files.require_writable(args.out)
    for path in data.values():
        if not path.exists():
            raise LrdError(f"{path}: no such file or folder")
    if args.limit == 1:
        raise LrdError("--limit must be at least 2, for a standard error")
    parts = []
    for part in args.parts or reproduction.PARTS:
        missing = " and ".join(f"--{name}" for name in reproduction.needs(part) if name not in data)
        if missing and args.parts:
            raise LrdError(f"{part} needs {missing}")
        if missing:
            print(f"Leaving out {part}, which needs {missing}")
        else:
            parts.append(part)
    return parts


def _show(table: TextTable) -> None:
    lines = [list(table.rows[0]), *(list(row.values()) for row in table.rows)]
    widths = [max(map(len, column)) for column in zip(*lines, strict=True)]
    print(f"\n{table.title}\n{table.note}\n")
    for line in lines:
        print("  ".join(map(str.ljust, line, widths)).rstrip())


def run(args: argparse.Namespace) -> None:
    data = {name: path for name in _DATA if (path := getattr(args, name))}
    command, device = shlex.join(["lrd", *args.arguments]), options.device_from(args)
    lab = Lab(data, args.out, command, device, args.seed, args.limit, args.steps, args.largest)
    for part in _parts(args, data):
        record = reproduction.measure(part, lab)
        for table in reproduction.tables(record):
            _show(table)
        for claim in reproduction.claims(record):
            print(f"\n{claim.verdict}{' (our claim)' * claim.is_ours}: {claim.claim}\n  {claim.evidence}")
        print(f"\nWrote {reproduction.record_path(args.out, part)}", flush=True)
