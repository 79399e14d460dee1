"""Download the pretrained trunk that the photo models need, and check it."""

import argparse
from pathlib import Path

from lrd.nn.pretrained import FOLDER_VARIABLE, TrunkSource


def add_arguments(parser: argparse.ArgumentParser) -> None:
    parser.add_argument(
        "--to",
        type=Path,
        metavar="FOLDER",
        help=f"for --trunk or {FOLDER_VARIABLE} (default: Hugging Face's cache)",
    )


def run(args: argparse.Namespace) -> None:
    trunk = TrunkSource()
    folder = trunk.fetch(args.to)
    trunk.check(folder)
    print(f"{trunk.name} is in {folder}")
