"""The `utpa-sim` command. Each subcommand is a module with `add_to(subcommands)`."""

import argparse
import os
import re
import sys
import warnings
from collections.abc import Sequence
from typing import NoReturn

from utpa_sim.cli import evaluate, fit, gp, reproduce, table
from utpa_sim.cli.output import check_files
from utpa_sim.errors import UncertaintyError


def _fail(message: object, status: int) -> NoReturn:
    print("utpa-sim: error:", *str(message).split(), file=sys.stderr)
    raise SystemExit(status)


class _OneLineErrorParser(argparse.ArgumentParser):
    def error(self, message: str) -> NoReturn:
        _fail(f"{message}. See {self.prog} --help.", 2)


def _arguments(argv: Sequence[str]) -> argparse.Namespace:
    parser = _OneLineErrorParser(
        prog="utpa-sim", description="Propagate whole distributions, deterministically."
    )
    subcommands = parser.add_subparsers(required=True, metavar="COMMAND")
    for module in (evaluate, fit, gp, table, reproduce):
        module.add_to(subcommands)
    # argparse takes -a*b for an option, unless it holds a space.
    args, rest = parser.parse_known_args([f"{arg} " if re.match(r"-(?!-|h$)", arg) else arg for arg in argv])
    if rest and ("definitions" not in args or any(arg.startswith("-") for arg in rest)):
        parser.error(f"unrecognised arguments: {' '.join(rest)}")
    if rest:  # Definitions that came after an option.
        args.definitions += rest
    return args


def _run(argv: Sequence[str]) -> None:
    try:
        args = _arguments(argv)
        check_files(args)
        # Overflow and undefined results are reported as notices, without Python's source lines.
        with warnings.catch_warnings(action="ignore", category=RuntimeWarning):
            args.run(args)
    finally:
        _flush_output()


def _flush_output() -> None:
    """Flushes now, so that a failure is one line of ours and not a traceback when the interpreter exits."""
    try:
        if sys.stdout is not None:
            sys.stdout.flush()
    except OSError as error:
        os.dup2(os.open(os.devnull, os.O_WRONLY), sys.stdout.fileno())
        raise UncertaintyError(f"Cannot write to standard output: {error.strerror}.") from None


def main(argv: Sequence[str] | None = None) -> None:
    # Arrow, which pandas uses for text, would reserve 1 GB that counts against a limit such as ulimit's.
    os.environ.setdefault("ARROW_DEFAULT_MEMORY_POOL", "system")
    for stream in (sys.stdout, sys.stderr):
        if hasattr(stream, "reconfigure"):
            stream.reconfigure(errors="backslashreplace")  # Some consoles cannot show ± or Greek.
    try:
        _run(sys.argv[1:] if argv is None else argv)
    except UncertaintyError as error:
        _fail(error, 1)
    except OSError as error:
        _fail(f"Input or output failed: {error}.", 1)
    except MemoryError:
        _fail("There is not enough memory for this problem.", 1)
    except KeyboardInterrupt:
        _fail("Interrupted.", 130)
