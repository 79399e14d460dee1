"""The `lrd` command."""

import argparse
import os
import sys
from collections.abc import Sequence
from functools import cache
from typing import NoReturn

from lrd.cli import calibrate, evaluate, fetch, predict, reproduce, train
from lrd.data.notices import notices_to
from lrd.errors import LrdError

__all__ = ["main"]

_COMMANDS = {
    "train": train,
    "calibrate": calibrate,
    "evaluate": evaluate,
    "predict": predict,
    "reproduce": reproduce,
    "fetch": fetch,
}


class _Parser(argparse.ArgumentParser):
    def error(self, message: str) -> NoReturn:
        self.exit(2, f"{self.prog}: {message} (see {self.prog} --help)\n")


def _flush_output() -> None:
    """Fail here, where it can be told in one line, and not once more when the interpreter exits."""
    try:
        if sys.stdout is not None:
            sys.stdout.flush()
    except OSError as error:
        os.dup2(os.open(os.devnull, os.O_WRONLY), sys.stdout.fileno())
        raise LrdError(f"cannot write to standard output ({error.strerror})") from None


def _run(name: str, args: argparse.Namespace) -> int:
    @cache  # a file may be read many times
    def note(notice: str) -> None:
        print(f"lrd {name}: note: {notice}", file=sys.stderr)

    try:
        with notices_to(note):
            return _COMMANDS[name].run(args) or 0
    finally:
        _flush_output()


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
        return _run(name, args)
    except (LrdError, OSError) as error:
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
