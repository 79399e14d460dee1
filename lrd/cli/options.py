"""Arguments that the commands share."""

import argparse
from pathlib import Path

import torch

from lrd.data import files
from lrd.data.examples import SPLITS, Examples, Splits
from lrd.data.masks import read_mask
from lrd.data.options import ReadOptions
from lrd.errors import LrdError
from lrd.model import Model, load
from lrd.posterior.methods import PredictOptions, method_names
from lrd.tasks import Task


def positive(text: str) -> int:
    if not text.isdecimal() or int(text) < 1:
        raise argparse.ArgumentTypeError(f"{text!r} is not a whole number of at least 1")
    return int(text)


def whole(text: str) -> int:
    if not text.isdecimal():
        raise argparse.ArgumentTypeError(f"{text!r} is not a whole number")
    return int(text)


def wholes(text: str) -> tuple[int, ...]:
    """Numbers separated by commas or by an x."""
    return tuple(whole(part.strip()) for part in text.lower().replace("×", "x").replace("x", ",").split(","))


def _rank(text: str) -> int | tuple[int, ...] | str | None:
    if text == "auto":
        return text
    return None if text == "all" else wholes(text) if "," in text else whole(text)


def add_prediction_arguments(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("model", metavar="MODEL", help="a shipped model's name, or a folder from `lrd train`")
    add = parser.add_argument_group("how to predict").add_argument
    add("--method", choices=method_names(), help="the kind of weight uncertainty")
    add("--samples", type=positive, default=64, metavar="T", help="weight samples (default: 64)")
    add(
        "--rank",
        type=_rank,
        default="auto",
        help="columns kept: R, A,E for separate SVDs, or all (default: 64, or 256 if wide)",
    )
    add(
        "--no-diagonal-update",
        dest="update_diagonal",
        action="store_false",
        help="discard the other columns' variance",
    )
    add("--expected-weights", action="store_true", help="take the aleatoric part from the expected weights")
    add("--seed", type=whole, default=0)
    add_device_argument(parser)
    add_photo_arguments(parser)


def add_photo_arguments(parser: argparse.ArgumentParser) -> None:
    add = parser.add_argument
    add("--mask", type=Path, metavar="PICTURE", help="for photo-inpainting: white where pixels are hidden")
    add("--trunk", type=Path, metavar="FOLDER", help="a photo model's pretrained trunk (default: fetched)")


def with_mask(task: Task, args: argparse.Namespace) -> Task:
    if args.mask is None:
        return task
    with files.reading(args.mask, "mask"):
        return task.with_mask(read_mask(args.mask))


def add_device_argument(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("--device", help="such as cpu or cuda:1 (default: a CUDA GPU if there is one)")


def device_from(args: argparse.Namespace) -> torch.device:
    name = args.device or ("cuda" if torch.cuda.is_available() else "cpu")
    try:
        probe = torch.ones(1, device=name)
        probe.item()
    except (RuntimeError, AssertionError, ImportError) as error:  # each backend fails in its own way
        cause = str(error).partition("\n")[0].partition(". ")[0]
        raise LrdError(f"cannot use the device {name}: {cause}") from None
    return probe.device


def model_from(args: argparse.Namespace) -> Model:
    return load(args.model, args.method, trunk=args.trunk).to(device_from(args))


def settings_from(args: argparse.Namespace, model: Model) -> PredictOptions:
    rank = model.posterior.chosen_rank(args.rank)
    return PredictOptions(args.samples, rank, args.seed, args.update_diagonal, args.expected_weights)


def add_data_arguments(parser: argparse.ArgumentParser, required: bool, split: str = "test") -> None:
    add = parser.add_argument
    add("--data", type=Path, nargs="+", required=required, metavar="PATH", help="as for `lrd train`")
    add(
        "--split",
        choices=(*SPLITS, "all"),
        default=split,
        help=f"the part of --data to use (default: {split})",
    )
    add_reading_arguments(parser)


def _value_range(text: str) -> tuple[float, float]:
    try:
        black, white = map(float, text.split(","))
    except ValueError:
        raise argparse.ArgumentTypeError(f"{text!r} is not two numbers, as in 0,4095") from None
    return black, white


def add_reading_arguments(parser: argparse.ArgumentParser) -> None:
    add = parser.add_argument_group("reading the data (by default, found from the files)").add_argument
    add("--layout", metavar="AXES", help="the order of an array's axes, such as NCHW or NHWC")
    add(
        "--range",
        dest="value_range",
        type=_value_range,
        metavar="BLACK,WHITE",
        help="the stored values of black and white, such as 0,4095; or --range=-1,1",
    )


def read_options(args: argparse.Namespace) -> ReadOptions:
    return ReadOptions(args.layout, args.value_range)


def chosen_split(splits: Splits, args: argparse.Namespace) -> Examples:
    examples = sum(splits.values(), Examples()) if args.split == "all" else splits[args.split]
    if not any(map(len, splits.values())):
        raise LrdError(f"{args.data[0]}: has no examples with the labels asked for")
    if not len(examples):
        counts = ", ".join(f"{len(held)} {name}" for name, held in splits.items())
        raise LrdError(
            f"{args.data[0]}: has no examples for --split {args.split} ({counts}); try --split all"
        )
    return examples
