"""Predict one input's distribution, and write it as a file, a figure or both."""

import argparse
from dataclasses import asdict
from pathlib import Path

from torch import Tensor

from lrd.cli import options
from lrd.data import files
from lrd.data.pictures import read_picture
from lrd.data.preparing import prepare_digit
from lrd.errors import LrdError
from lrd.model import HEADS
from lrd.storage.predictions import Prediction, load_prediction
from lrd.tasks import Task
from lrd.tasks.opening import example_from, open_data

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


def _example(args: argparse.Namespace, task: Task) -> tuple[Tensor, Tensor | None]:
    if bool(args.pictures) == bool(args.data):
        raise LrdError("give either a picture or --data")
    if args.pictures:
        pictures = [read_picture(path, longest=task.detail_needed) for path in args.pictures]
        is_digit = args.model in _DIGIT_MODELS if args.digit is None else args.digit
        return example_from(task, *(map(prepare_digit, pictures) if is_digit else pictures))
    examples = options.chosen_split(open_data(args.data, task), args)
    if args.index >= len(examples):
        raise LrdError(f"--index {args.index} is past the last of {len(examples)} examples")
    return examples[args.index]


def run(args: argparse.Namespace) -> None:
    if not (args.out or args.figure):
        raise LrdError("give --out, --figure or both")
    if args.out and args.out.suffix != ".safetensors":
        raise LrdError(f"{args.out}: the distribution's file name must end in .safetensors")
    if args.figure and args.figure.suffix.lower() not in (".png", ".pdf"):
        raise LrdError(f"{args.figure}: the figure's file name must end in .png or .pdf")
    if args.figure and args.figure.resolve() in [picture.resolve() for picture in args.pictures]:
        raise LrdError(f"{args.figure}: the figure would overwrite the input")
    model = options.model_from(args)
    x, truth = _example(args, model.task)
    uncertainty = model.predict(x, head=args.head, **asdict(options.settings_from(args)))
    # Through the file's own bytes, the figure shows exactly what was saved, and from the CPU.
    content = Prediction(uncertainty, model.task, x, truth).to_bytes()
    if args.out:
        files.write_atomically(args.out, content)
    if args.figure:
        from lrd.figure import overview_bytes  # Matplotlib is slow to import

        files.write_atomically(
            args.figure, overview_bytes(load_prediction(content), args.figure.suffix[1:].lower())
        )
    print("Wrote", " and ".join(str(path) for path in (args.out, args.figure) if path))
