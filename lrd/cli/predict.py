"""Predict one input's distribution, and write it as a file, a figure or both."""

import argparse
from dataclasses import asdict
from pathlib import Path
from typing import NamedTuple

import torch
from torch import Tensor

from lrd.cli import options, outputs
from lrd.data import encoding, files, masks
from lrd.data.decoding import StoredPicture, decode
from lrd.data.flows import flo_bytes
from lrd.data.pictures import as_seen, in_one_range
from lrd.data.preparing import prepare_digit
from lrd.distributions.upsampling import require_factor_fits
from lrd.errors import LrdError
from lrd.model import HEADS, Model
from lrd.posterior.combining import part_ranks
from lrd.storage.predictions import Prediction, load_prediction
from lrd.tasks import Task
from lrd.tasks.opening import example_from, open_data
from lrd.uncertainty import Uncertainty

_DIGIT_MODELS = ("mnist-inpainting", "mnist-inpainting-no-2")


class _Example(NamedTuple):
    input: Tensor
    truth: Tensor | None
    original: StoredPicture | None = None
    """The file's own samples, which a predicted picture is written into."""


def add_arguments(parser: argparse.ArgumentParser) -> None:
    options.add_prediction_arguments(parser)
    add = parser.add_argument
    add("pictures", type=Path, nargs="*", metavar="PICTURE", help="one picture, or two frames for flow")
    options.add_data_arguments(parser, required=False)
    add("--index", type=options.whole, default=0, help="which example of --data (default: 0)")
    add(
        "--digit",
        action=argparse.BooleanOptionalAction,
        help="make the picture look like MNIST's (default: for the shipped digit models)",
    )
    add("--head", choices=HEADS, default=HEADS[0])
    add("--out", type=Path, metavar="FILE.safetensors", help="the distribution")
    add("--figure", type=Path, metavar="FILE.png|pdf", help="the mean, the diagonal and ten directions")
    add("--mean", type=Path, metavar="FILE", help="the mean at the input's full size: a picture, or .flo")
    add("--sample", type=Path, metavar="FILE", help="the same for one sample, which follows from --seed")
    add(
        "--max-pixels",
        type=int,
        metavar="N",
        help="a photo model's working area (default: 786432, as 1024×768)",
    )


def _example(args: argparse.Namespace, task: Task) -> _Example:
    if bool(args.pictures) == bool(args.data):
        raise LrdError("give either a picture or --data")
    if args.pictures:
        return _example_in_pictures(args, task)
    splits = open_data(args.data, options.with_mask(task, args), options=options.read_options(args))
    examples = options.chosen_split(splits, args)
    if args.index >= len(examples):
        raise LrdError(f"--index {args.index} is past the last of {len(examples)} examples")
    return _Example(*examples[args.index])


def _example_in_pictures(args: argparse.Namespace, task: Task) -> _Example:
    stored = in_one_range([decode(path, value_range=args.value_range) for path in args.pictures])
    pictures = [as_seen(each, None if task.takes_any_size else task.detail_needed) for each in stored]
    if is_digit := args.model in _DIGIT_MODELS if args.digit is None else args.digit:
        pictures = [prepare_digit(picture) for picture in pictures]
    truth, x = example_from(task, *pictures)[1], task.input_of(*pictures)
    if args.mask is not None:
        with files.reading(args.mask, "mask"):
            is_own = args.mask.samefile(args.pictures[0])
            mask = torch.from_numpy(masks.erased(stored[0])) if is_own else masks.read_mask(args.mask)
            x = task.masked(x, mask)
    return _Example(x, truth, None if is_digit else stored[0])


def _require_picture_names(args: argparse.Namespace, task: Task, size: tuple[int, ...]) -> None:
    for path in filter(None, (args.mean, args.sample)):
        if task.output_is_picture:
            encoding.format_for(path, size)
        elif task.style != "flow":
            raise LrdError(f"--mean and --sample write a picture or flow, which {task.kind} does not predict")
        elif path.suffix.lower() != ".flo":
            raise LrdError(f"{path}: the file name must end in .flo")


def _require_room(args: argparse.Namespace, model: Model, x: Tensor) -> None:
    """A sample and a figure need the factor in the working size's own pixels."""
    if model.task.has_working_size and (args.sample or args.figure) and args.head != "diagonal":
        rank = model.posterior.chosen_rank(args.rank)
        aleatoric, epistemic = part_ranks(rank)
        columns = min(aleatoric, model.card["architecture"]["rank"]) + min(epistemic, args.samples)
        columns = min(columns, rank) if isinstance(rank, int) else columns
        require_factor_fits(model.task.at_working_size(x, args.max_pixels).size, int(columns))


def _write_picture(path: Path, u: Uncertainty, values: Tensor, original: StoredPicture | None) -> None:
    if path.suffix.lower() == ".flo":
        files.write_atomically(path, flo_bytes(u.full_size(values)))
    else:
        u.save_picture(path, values, like=original)


def run(args: argparse.Namespace) -> None:
    paths = {"--out": args.out, "--figure": args.figure, "--mean": args.mean, "--sample": args.sample}
    if not any(paths.values()):
        raise LrdError("give one or more of --out, --figure, --mean and --sample")
    if args.out and args.out.suffix != ".safetensors":
        raise LrdError(f"{args.out}: the distribution's file name must end in .safetensors")
    if args.figure and args.figure.suffix.lower() not in (".png", ".pdf"):
        raise LrdError(f"{args.figure}: the figure's file name must end in .png or .pdf")
    outputs.require_safe(paths, args)
    model = options.model_from(args)
    settings = options.settings_from(args, model)
    x, truth, original = _example(args, model.task)
    _require_picture_names(args, model.task, x.shape[-2:])
    _require_room(args, model, x)
    u = model.predict(x, head=args.head, max_pixels=args.max_pixels, **asdict(settings))
    if args.mean:
        _write_picture(args.mean, u, u.mean, original)
    if args.sample:
        _write_picture(args.sample, u, u.distribution.sample(generator=settings.generator()), original)
    # Through the file's own bytes, the figure shows exactly what was saved, and from the CPU.
    content = Prediction.of(u, x, truth).to_bytes()
    if args.out:
        files.write_atomically(args.out, content)
    if args.figure:
        from lrd.figure import overview_bytes  # Matplotlib is slow to import

        files.write_atomically(
            args.figure, overview_bytes(load_prediction(content), args.figure.suffix[1:].lower())
        )
    print("Wrote", " and ".join(str(path) for path in paths.values() if path))
