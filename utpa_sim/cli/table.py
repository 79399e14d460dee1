"""`utpa-sim table`: how a table is read. Every subcommand that reads one takes its options from here."""

import argparse
import sys
from contextlib import suppress
from typing import Any

from utpa_sim.cli.output import InputFile, new_file, print_notices
from utpa_sim.files import write_atomically
from utpa_sim.tables import Table, TableError, read_table
from utpa_sim.tables.numbers import DecimalMark
from utpa_sim.tables.table import doubt_about
from utpa_sim.tables.text import csv_text

_MARKS: dict[str, DecimalMark] = {"point": ".", "comma": ","}


def add_table_options(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("table", type=InputFile, help="delimited text or a workbook; - reads standard input")
    add_reading_options(parser)


def add_reading_options(parser: argparse.ArgumentParser) -> None:
    group = parser.add_argument_group("reading the table (by default, each is found from the file)")
    add = group.add_argument
    add("--header", type=int, metavar="LINE", help="the line with the names, counted from 1; 0 for none")
    add("--skip", action="append", default=[], metavar="LINES", help="lines to leave out, as in 1-3,17")
    add("--separator", help="comma, semicolon, tab, bar, space, none, or any one character")
    add("--encoding", help="such as utf-16-le, cp1251 or shift_jis")
    add("--decimal", choices=list(_MARKS), help="the decimal mark")
    add("--date-order", choices=["day-first", "month-first"], help="for dates such as 01/02/2024")
    add("--sheet", help="a workbook's sheet")
    add("--missing", action="append", default=[], metavar="VALUE", help="marks a gap; may be repeated")
    add("--keep", action="append", default=[], metavar="VALUE", help="is no gap; may be repeated")


def cell_options(args: argparse.Namespace) -> dict[str, Any]:
    """How cells are written. Unlike a file's layout, that holds for every table of one command."""
    return {
        "decimal": _MARKS.get(args.decimal),
        "date_order": args.date_order,
        "missing": args.missing,
        "keep": args.keep,
    }


def open_table(args: argparse.Namespace, path: str | None = None) -> Table:
    path = path or args.table
    return read_table(
        sys.stdin.buffer if path.strip() == "-" else path,
        header=args.header,
        skip=",".join(args.skip),
        separator="tab" if args.separator == r"\t" else args.separator,
        encoding=args.encoding,
        sheet=args.sheet,
        **cell_options(args),
    )


def print_summary(args: argparse.Namespace, table: Table) -> None:
    """Say what was read, after the result. A program that asks for JSON gets the notices alone."""
    if not args.json:
        print(table.summary(), file=sys.stderr)


def add_to(subcommands: Any) -> None:
    parser = subcommands.add_parser(
        "table",
        help="show how a table is read",
        description="Show how a table is read: its header, the lines left out, and each column's range.",
        epilog="example: utpa-sim table station.txt --missing -99.99",
        allow_abbrev=False,
    )
    add_table_options(parser)
    parser.add_argument("--csv", type=new_file, metavar="FILE", help="write the numeric columns as plain CSV")
    parser.set_defaults(run=_run)


def _run(args: argparse.Namespace) -> None:
    table = open_table(args)
    if args.csv:
        write_atomically(args.csv, csv_text({name: table.read(name).values for name in table.numeric_names}))
    print(table.summary(), flush=True)
    notices = list(table.notices)
    for name in table.numeric_names:
        with suppress(TableError):  # The summary has said why.
            column = table.read(name)
            notices += [
                *column.notices,
                *(doubt_about(name, column.values, code) for code in column.suspects),
            ]
    print_notices(notices)
