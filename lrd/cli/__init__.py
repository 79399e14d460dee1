"""The `lrd` command."""

import argparse
import sys
from collections.abc import Sequence
from typing import NoReturn

from lrd.cli import evaluate, fetch, predict, reproduce, train
from lrd.errors import LrdError

__all__ = ["main"]

_COMMANDS = {"train": train, "evaluate": evaluate, "predict": predict, "reproduce": reproduce, "fetch": fetch}


class _Parser(argparse.ArgumentParser):
    def error(self, message: str) -> NoReturn:
        self.exit(2, f"{self.prog}: {message} (see {self.prog} --help)\n")


def main(argv: Sequence[str] | None = None) -> int:
    arguments = list(sys.argv[1:] if argv is None else argv)
    for stream in (sys.stdout, sys.stderr):
        if hasattr(stream, "reconfigure"):
            stream.reconfigure(errors="backslashreplace")  # some consoles cannot show − or Greek
    parser = _Parser(prog="lrd", description="Low-rank plus diagonal uncertainty for image-sized outputs.")
    commands = parser.add_subparsers(dest="command", required=True)
    for name, command in _COMMANDS.items():
        commands.add_parser(name, help=command.__doc__)
    name = parser.parse_args(arguments[:1]).command

    # A parser of its own, because subparsers refuse file names that follow an option.
    parser = _Parser(prog=f"lrd {name}", description=_COMMANDS[name].__doc__, allow_abbrev=False)
    _COMMANDS[name].add_arguments(parser)
    args = parser.parse_intermixed_args(arguments[1:], argparse.Namespace(arguments=arguments))
    try:
        return _COMMANDS[name].run(args) or 0
    except LrdError as error:
        print(f"lrd {name}: {' '.join(str(error).splitlines())}", file=sys.stderr)
        return 1
    except (MemoryError, RuntimeError) as error:
        if isinstance(error, RuntimeError) and "allocate" not in str(error):  # torch's way to say it
            raise
        print(f"lrd {name}: there is not enough memory for these sizes", file=sys.stderr)
        return 1
    except KeyboardInterrupt:
        print(f"lrd {name}: interrupted", file=sys.stderr)
        return 130
