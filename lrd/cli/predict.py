"""Predict one input's distribution, and write it as a file, a figure or both."""

import argparse
from dataclasses import asdict
from pathlib import Path

from torch import Tensor

from lrd.cli import options, outputs, photo
from lrd.data import files
from lrd.data.pictures import read_picture
from lrd.data.preparing import prepare_digit
from lrd.errors import LrdError
from lrd.model import HEADS, Model
from lrd.photos import PhotoModel
from lrd.storage.predictions import Prediction, load_prediction
from lrd.tasks import Task
from lrd.tasks.opening import example_from, open_data
from lrd.tasks.photo.base import WORKING_PIXELS

_DIGIT_MODELS = ("mnist-inpainting", "mnist-inpainting-no-2")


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
    photo.add_full_size_arguments(parser)


def _example(args: argparse.Namespace, task: Task) -> tuple[Tensor, Tensor | None]:
    if bool(args.pictures) == bool(args.data):
        raise LrdError("give either a picture or --data")
    if args.pictures:
        pictures = [
            read_picture(path, longest=task.detail_needed, value_range=args.value_range)
            for path in args.pictures
        ]
        if not task.has_real_targets and len(pictures) == 1:  # its objects must keep their size in pixels
            return pictures[0], None
        is_digit = args.model in _DIGIT_MODELS if args.digit is None else args.digit
        return example_from(task, *(map(prepare_digit, pictures) if is_digit else pictures))
    splits = open_data(args.data, options.with_mask(task, args), stated=options.stated_in(args))
    examples = options.chosen_split(splits, args)
    if args.index >= len(examples):
        raise LrdError(f"--index {args.index} is past the last of {len(examples)} examples")
    return examples[args.index]


def _photo_prediction(args: argparse.Namespace, model: PhotoModel) -> Prediction:
    """Pictures keep their size, whatever it is."""
    photo.check_full_size_names(args, model.task)
    mask = None
    if args.pictures and not args.data:
        pictures = [read_picture(path, value_range=args.value_range) for path in args.pictures]
        truth = example_from(model.task, *pictures)[1]
        x = model.task.input_of(*pictures)
        if args.mask:
            mask = options.with_mask(model.task, args).mask
    else:
        x, truth = _example(args, model.task)
    settings = asdict(options.settings_from(args))
    max_pixels = WORKING_PIXELS if args.max_pixels is None else args.max_pixels
    uncertainty = model.predict(x, mask=mask, max_pixels=max_pixels, head=args.head, **settings)
    photo.write_full_size(args, uncertainty)
    return Prediction.of(uncertainty, truth=truth)


def _prediction(args: argparse.Namespace, model: Model) -> Prediction:
    if isinstance(model, PhotoModel):
        return _photo_prediction(args, model)
    if args.mask or args.mean or args.sample or args.max_pixels:
        raise LrdError("--mask, --mean, --sample and --max-pixels are for the photo models")
    x, truth = _example(args, model.task)
    settings = {"head": args.head, **asdict(options.settings_from(args))}
    if not model.task.has_real_targets:
        return Prediction.of(model, x, truth, **settings)
    return Prediction(model.predict(x, **settings), model.task, x, truth)


def run(args: argparse.Namespace) -> None:
    paths = {"--out": args.out, "--figure": args.figure, "--mean": args.mean, "--sample": args.sample}
    if not any(paths.values()):
        raise LrdError("give --out, --figure or both; or for a photo model, --mean or --sample")
    if args.out and args.out.suffix != ".safetensors":
        raise LrdError(f"{args.out}: the distribution's file name must end in .safetensors")
    if args.figure and args.figure.suffix.lower() not in (".png", ".pdf"):
        raise LrdError(f"{args.figure}: the figure's file name must end in .png or .pdf")
    outputs.require_safe(paths, args)
    # Through the file's own bytes, the figure shows exactly what was saved, and from the CPU.
    content = _prediction(args, options.model_from(args)).to_bytes()
    if args.out:
        files.write_atomically(args.out, content)
    if args.figure:
        from lrd.figure import overview_bytes  # Matplotlib is slow to import

        files.write_atomically(
            args.figure, overview_bytes(load_prediction(content), args.figure.suffix[1:].lower())
        )
    print("Wrote", " and ".join(str(path) for path in paths.values() if path))
