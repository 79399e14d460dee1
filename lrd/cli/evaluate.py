"""Measure a model's NLL, error and interval coverage on held-out data."""

import argparse
import shlex
from pathlib import Path
from typing import Any

from lrd.cli import options, outputs
from lrd.data import files
from lrd.errors import LrdError
from lrd.scoring import evaluation
from lrd.tasks import Task
from lrd.tasks.opening import open_data

_ROW_NAMES = {"joint": "LR+D", "independent": "correlations dropped", "diagonal": "diagonal head"}


def add_arguments(parser: argparse.ArgumentParser) -> None:
    options.add_prediction_arguments(parser)
    options.add_data_arguments(parser, required=True)
    add = parser.add_argument
    add("--limit", type=options.positive, metavar="N", help="use only the first N examples")
    add("--digits", type=options.wholes, metavar="D1,D2,...", help="use only these labels of an idx data set")
    add(
        "--size",
        type=options.wholes,
        metavar="HxW",
        help="crop a photo model's pictures (default: their own)",
    )
    add("--out", type=Path, metavar="FILE", help="also write the full result as JSON")
    add("--json", action="store_true", help="print JSON instead of the table")


def _table_for_masks(report: dict[str, Any]) -> str:
    at_90 = report["coverage"]["levels"].index(0.9)
    lines = [
        f"{report['examples']} examples ({report['split']}); mean Dice {report['dice']['mean']:.3f}",
        "",
        f"{'90 % interval of area':22}{'held':>9}{'median width':>14}",
    ]
    for variant, name in _ROW_NAMES.items():
        held, width = report["coverage"]["areas"][variant][at_90], report["relative_width"][variant]
        lines.append(f"{name:22}{held:9.1%}{width:14.1%}")
    if classes := report.get("classes"):
        lines += ["", f"{'class':22}{'held':>9}{'truth below':>14}{'truth above':>14}{'mean / true':>14}"]
        for label, (below, above, ratio) in enumerate(zip(*classes.values(), strict=True)):
            size = "" if ratio is None else f"{ratio:.2f}"
            lines.append(f"{label:<22}{1 - below - above:9.1%}{below:14.1%}{above:14.1%}{size:>14}")
    return "\n".join(lines)


def _table(report: dict[str, Any]) -> str:
    if "dice" in report:
        return _table_for_masks(report)
    at_90 = report["coverage"]["levels"].index(0.9)
    lines = [
        f"{report['examples']} examples ({report['split']}); NLL in nats; coverage of 90 % intervals",
        "",
    ]
    lines.append(f"{'':22}{'mean NLL':>12}{'median NLL':>12}{'pixels':>9}{'regions':>9}")
    for variant, name in _ROW_NAMES.items():
        nll = report["nll"][variant]
        covered = "".join(
            f"{report['coverage'][kind][variant][at_90]:9.1%}" for kind in ("pixels", "regions")
        )
        lines.append(f"{name:22}{nll['mean']:12.1f}{nll['median']:12.1f}{covered}")
    lines += ["", f"{'':22}" + "".join(f"{key:>12}" for key in report["error"]["model"])]
    lines += [
        f"{name:22}" + "".join(f"{v:12.4f}" for v in row.values()) for name, row in report["error"].items()
    ]
    if unknown := report.get("unknown_share"):
        lines += ["", f"{unknown:.1%} of the true values are unknown, and were left out"]
    return "\n".join(lines)


def _task_of_examples(task: Task, args: argparse.Namespace) -> Task:
    task = options.with_mask(task, args)
    if args.size is None:
        return task
    if len(args.size) > 2:
        raise LrdError("--size takes one number, or a height and a width")
    return task.cropping_to(args.size[0], args.size[-1])


def run(args: argparse.Namespace) -> None:
    outputs.require_safe({"--out": args.out}, args)
    model = options.model_from(args)
    settings = options.settings_from(args, model)
    splits = open_data(
        args.data, _task_of_examples(model.task, args), args.digits, options.read_options(args)
    )
    splits[args.split] = options.chosen_split(splits, args)
    command = shlex.join(["lrd", *args.arguments])
    report = evaluation.report(model, splits, args.split, args.limit, settings, command)
    text = files.json_lines(report)
    try:
        if args.out:
            files.write_atomically(args.out, text.encode())
    finally:  # neither a full disk nor a closed pipe loses the other copy
        print(text if args.json else _table(report))
