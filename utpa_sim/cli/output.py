"""The options and the output that all subcommands share."""

import argparse
import json
import math
import sys
from collections.abc import Callable, Mapping, Sequence
from dataclasses import asdict, dataclass, field
from functools import partial
from pathlib import Path
from types import ModuleType
from typing import Any

import numpy as np

import utpa_sim as ut
from utpa_sim.arithmetic.uncertain import Operand
from utpa_sim.distributions.drawing import figure_bytes
from utpa_sim.files import require_separate, write_atomically
from utpa_sim.studies import report
from utpa_sim.studies.exceedance import Exceedance, is_upper_tail
from utpa_sim.tables.text import csv_text

_JSON_VERSION = 1
_MOST_DESIGN_POINTS, _MOST_INPUTS = 3, 8  # in the table


def finite(text: str) -> float:
    try:
        if math.isfinite(value := float(text)):
            return value
    except ValueError:
        pass
    raise argparse.ArgumentTypeError(f"{text.strip()!r} is not a finite number")


def probability(text: str) -> float:
    if not 0 < (value := finite(text)) < 1:
        raise argparse.ArgumentTypeError("give a probability between 0 and 1, such as 0.95")
    return value


class InputFile(str):
    """The type of an argument that names a file to read, or - for standard input."""


def new_file(text: str, suffixes: Sequence[str] = ()) -> Path:
    if suffixes and Path(text).suffix.lower() not in suffixes:
        raise argparse.ArgumentTypeError(f"the name must end in {' or '.join(suffixes)}")
    if not Path(text).parent.is_dir():
        raise argparse.ArgumentTypeError(f"there is no folder {str(Path(text).parent)!r}")
    if Path(text).is_dir():
        raise argparse.ArgumentTypeError(f"{text!r} is a folder; name a file")
    return Path(text)


plot_file = partial(new_file, suffixes=(".png", ".pdf", ".svg"))


def add_options(parser: argparse.ArgumentParser) -> None:
    add = parser.add_argument_group("result").add_argument
    add("--r", type=int, help="number of atoms, a power of two (default: chosen by cost)")
    add("--level", type=probability, default=0.95, help="probability of the intervals (default: %(default)s)")
    add("--above", type=finite, metavar="T", help="also give the probability of exceeding T, however small")
    add("--json", action="store_true", help="print JSON instead of a table")
    add("--ux", action="store_true", help="also give the result as a Ux string")
    add("--plot", type=plot_file, metavar="FILE", help="draw the result in a .png, .pdf or .svg file")
    add("--csv", type=new_file, metavar="FILE", help="write the result's density and CDF")
    add("--script", type=new_file, metavar="FILE", help="write a Python script that reproduces the result")


def check_files(args: argparse.Namespace) -> None:
    """Refuse, before any work, a `new_file` that is an `InputFile` or another `new_file`."""
    inputs: dict[str, Path | int] = {}
    outputs = {}
    for name, given in vars(args).items():
        for value in given if isinstance(given, list) else [given]:
            if isinstance(value, InputFile):
                inputs[f"the input {value.strip()!r}"] = 0 if value.strip() == "-" else Path(value)
            elif isinstance(value, Path):
                option = f"--{name.replace('_', '-')}"
                outputs[f"{option} {value}" if isinstance(given, list) else option] = value
    require_separate(inputs, outputs)


def plots() -> ModuleType:
    from utpa_sim.studies import plots  # Matplotlib takes half a second to import.

    return plots


def write_figure(path: Path, figure: Any) -> None:
    write_atomically(path, figure_bytes(figure, path.suffix[1:].lower()))


def _for_json(value: Any) -> Any:
    """Arrays become lists, and numbers that are not finite None."""
    if isinstance(value, dict):
        return {key: _for_json(item) for key, item in value.items()}
    if isinstance(value, list | tuple | np.ndarray):
        return [_for_json(item) for item in value]
    return None if isinstance(value, float) and not math.isfinite(value) else value


def _exceedance_record(exceedance: Exceedance) -> dict[str, Any]:
    above = exceedance.above
    return {
        "threshold": exceedance.threshold,
        "probability": above.value,
        "error": above.error,
        "is_bound": above.is_bound,
        "method": above.method,
        "rarer_side": "above" if exceedance.is_above else "below",
        "design_points": [asdict(point) for point in exceedance.design_points],
    }


def _exceedance_rows(exceedance: Exceedance) -> list[tuple[str, str]]:
    limit = f"{exceedance.threshold:.12g}"
    rows = [(f"P(> {limit})", str(exceedance.above))]
    if not exceedance.is_above:
        rows.append((f"P(<= {limit})", str(exceedance.probability)))
    for point in exceedance.design_points[:_MOST_DESIGN_POINTS]:
        values = [f"{name} = {exceedance.value_text(point, name)}" for name in exceedance.by_importance()]
        values[_MOST_INPUTS:] = (
            [f"the model's own uncertainty at {point.unnamed:.1f} sd"] if point.unnamed else []
        )
        label = "  most likely at" if point is exceedance.design_points[0] else "  or at"
        rows.append((label, ", ".join(values)))
    return rows


def _table(result: dict[str, Any], figures: dict[str, str], extra_rows: Sequence[tuple[str, str]]) -> str:
    percent = f"{100 * result['level']:g} %"
    rows = [("output", result["output"])] if "outputs" in result else []
    rows += [("unit", result["unit"])] if "unit" in result else []
    rows += [(name, figures[name]) for name in ("mean", "sd", "median")]
    rows.append((f"{percent} interval", figures["interval"]))
    rows.append((f"shortest {percent}", figures["shortest_interval"]))
    rows += [*extra_rows, ("error (W1)", f"about {result['error']:.1g}"), ("method", result["method"])]
    rows += [("Ux", result["ux"])] if "ux" in result else []
    return aligned(rows)


def aligned(rows: Sequence[Sequence[str]]) -> str:
    widths = [max(map(len, column)) for column in zip(*rows, strict=True)]
    return "\n".join("  ".join(map(str.ljust, row, widths)).rstrip() for row in rows)


def print_json(record: dict[str, Any]) -> None:
    print(json.dumps(_for_json({"version": _JSON_VERSION, **record})), flush=True)


def deliver_table(args: argparse.Namespace, columns: Mapping[str, Any], record: dict[str, Any]) -> None:
    """A batch's results go to --csv or else to standard output, where --json puts `record` instead."""
    if args.csv:
        write_atomically(args.csv, csv_text(columns))
    if args.json:
        print_json(record)
    elif not args.csv:
        print(csv_text(columns), end="", flush=True)


def print_notices(notices: Sequence[str]) -> None:
    for notice in notices:
        print(f"utpa-sim: note: {notice}", file=sys.stderr)


@dataclass
class Printout:
    """What is said beside the result: in notices, in JSON, in the table, and in paragraphs below it."""

    notices: list[str]
    record: dict[str, Any] = field(default_factory=dict)
    rows: list[tuple[str, str]] = field(default_factory=list)
    paragraphs: list[str] = field(default_factory=list)

    def deliver(
        self,
        args: argparse.Namespace,
        distribution: ut.Distribution,
        *,
        figure: Callable[[], Any],
        script: Callable[[], str],
        expression: Callable[[], tuple[Operand, Mapping[str, Operand]]],
    ) -> None:
        """Write the files first and the notices last, so that a failure is the only thing printed.

        `expression` gives the result as an uncertain value, and its inputs by name.
        """
        result, rows = report.summary(distribution, args.level) | self.record, self.rows
        if args.above is not None:
            exceedance = Exceedance.of(*expression(), args.above, is_upper_tail(distribution, args.above))
            result["above"], rows = _exceedance_record(exceedance), _exceedance_rows(exceedance) + rows
        if args.ux:
            result["ux"] = distribution.to_ux()
        if args.plot:
            write_figure(args.plot, figure())
        if args.csv:
            write_atomically(args.csv, report.curves_csv({"utpa": distribution}))
        if args.script:
            write_atomically(args.script, script())
        if args.json:
            print_json(result)
        else:
            table = _table(result, report.figures(distribution, args.level), rows)
            print("\n".join([table, "", *self.paragraphs]).rstrip(), flush=True)
        print_notices([*self.notices, *report.cautions(distribution)])
