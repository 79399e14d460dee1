"""Fit a model's spread and intervals to held-out data, and write it to a new folder."""

import argparse
import shlex
from dataclasses import asdict
from pathlib import Path

from lrd.cli import options
from lrd.data import files
from lrd.errors import LrdError
from lrd.scoring.evaluation import first
from lrd.storage.folders import model_files
from lrd.tasks.opening import open_data


def add_arguments(parser: argparse.ArgumentParser) -> None:
    options.add_prediction_arguments(parser)
    options.add_data_arguments(parser, required=True, split="validation")
    parser.add_argument("--limit", type=options.positive, metavar="N", help="use only the first N examples")
    parser.add_argument("--out", type=Path, required=True, metavar="FOLDER", help="for the calibrated model")


def run(args: argparse.Namespace) -> None:
    if args.out.is_file() or model_files(args.out):
        raise LrdError(f"{args.out}: is a file or already holds a model or a run; --out names a new folder")
    files.require_writable(args.out)
    model = options.model_from(args)
    splits = open_data(args.data, options.with_mask(model.task, args), options=options.read_options(args))
    examples = options.chosen_split(splits, args)
    model = model.calibrated(first(examples, args.limit), **asdict(options.settings_from(args, model)))
    model.card = {**model.card, "calibration_command": shlex.join(["lrd", *args.arguments])}
    model.save(args.out)
    found = model.calibration
    print(
        f"On {found.examples} examples, the factor was scaled by {found.factor_scale:.3g} and the diagonal's "
        f"standard deviations by {found.diagonal_scale:.3g}. The model is in {args.out}"
    )
