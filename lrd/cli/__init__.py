"""The `lrd` command."""

import argparse
import sys
from collections.abc import Sequence
from typing import NoReturn

from lrd.cli import evaluate, predict, train
from lrd.errors import LrdError

__all__ = ["main"]


class _Parser(argparse.ArgumentParser):
    def error(self, message: str) -> NoReturn:
        self.exit(2, f"{self.prog}: {message} (see {self.prog} --help)\n")


def main(argv: Sequence[str] | None = None) -> int:
    arguments = list(sys.argv[1:] if argv is None else argv)
    parser = _Parser(prog="lrd", description="Low-rank plus diagonal uncertainty for image-sized outputs.")
    commands = parser.add_subparsers(dest="command", required=True)
    for name, command in {"train": train, "evaluate": evaluate, "predict": predict}.items():
        subparser = commands.add_parser(
            name, help=command.__doc__, description=command.__doc__, allow_abbrev=False
        )
        command.add_arguments(subparser)
        subparser.set_defaults(run=command.run, arguments=arguments)
    args = parser.parse_args(arguments)
    try:
        args.run(args)
    except LrdError as error:
        print(f"lrd {args.command}: {' '.join(str(error).splitlines())}", file=sys.stderr)
        return 1
    except KeyboardInterrupt:
        print(f"lrd {args.command}: interrupted", file=sys.stderr)
        return 130
    return 0
