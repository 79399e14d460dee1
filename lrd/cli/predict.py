"""Predict one input's distribution, and write it as a file, a figure or both."""

import argparse
import io
import struct
from dataclasses import asdict
from pathlib import Path

from PIL import Image
from torch import Tensor

from lrd.cli import options, outputs
from lrd.data import files
from lrd.data.pictures import read_picture
from lrd.data.preparing import prepare_digit
from lrd.errors import LrdError
from lrd.model import HEADS
from lrd.rendering import to_bytes
from lrd.storage.predictions import Prediction, load_prediction
from lrd.tasks import Task
from lrd.tasks.opening import example_from, open_data

_DIGIT_MODELS = ("mnist-inpainting", "mnist-inpainting-no-2")
_PICTURES, _FLOW = (".png", ".jpg", ".jpeg", ".tif", ".tiff", ".webp"), (".flo",)
_QUALITY = 95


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


def _example(args: argparse.Namespace, task: Task) -> tuple[Tensor, Tensor | None]:
    if bool(args.pictures) == bool(args.data):
        raise LrdError("give either a picture or --data")
    if args.pictures:
        longest = None if task.takes_any_size else task.detail_needed
        pictures = [
            read_picture(path, longest=longest, value_range=args.value_range) for path in args.pictures
        ]
        if args.model in _DIGIT_MODELS if args.digit is None else args.digit:
            pictures = [prepare_digit(picture) for picture in pictures]
        truth, x = example_from(task, *pictures)[1], task.input_of(*pictures)
        return x if args.mask is None else task.masked(x, options.with_mask(task, args).mask), truth
    splits = open_data(args.data, options.with_mask(task, args), options=options.read_options(args))
    examples = options.chosen_split(splits, args)
    if args.index >= len(examples):
        raise LrdError(f"--index {args.index} is past the last of {len(examples)} examples")
    return examples[args.index]


def _require_picture_names(args: argparse.Namespace, task: Task) -> None:
    for path in filter(None, (args.mean, args.sample)):
        if not (task.output_is_picture or task.style == "flow"):
            raise LrdError(f"--mean and --sample write a picture or flow, which {task.kind} does not predict")
        wanted = _PICTURES if task.output_is_picture else _FLOW
        if path.suffix.lower() not in wanted:
            raise LrdError(f"{path}: the file name must end in {' or '.join(wanted)}")


def _write_picture(path: Path, image: Tensor) -> None:
    content = io.BytesIO()
    if path.suffix.lower() in _FLOW:
        content.write(b"PIEH" + struct.pack("<ii", image.shape[2], image.shape[1]))
        content.write(image.permute(1, 2, 0).numpy().astype("<f4").tobytes())
    else:
        form = Image.registered_extensions()[path.suffix.lower()]
        Image.fromarray(to_bytes(image)).save(
            content, form, **({"quality": _QUALITY} if form != "TIFF" else {})
        )
    files.write_atomically(path, content.getvalue())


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
    _require_picture_names(args, model.task)
    x, truth = _example(args, model.task)
    u = model.predict(x, head=args.head, max_pixels=args.max_pixels, **asdict(settings))
    if args.mean:
        _write_picture(args.mean, u.full_size())
    if args.sample:
        _write_picture(args.sample, u.full_size(u.distribution.sample(generator=settings.generator())))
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
