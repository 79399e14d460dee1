"""What the commands do for the photo models alone."""

import argparse
import io
import struct
from pathlib import Path

import torch
from PIL import Image
from torch import Tensor

from lrd.data import files
from lrd.errors import LrdError
from lrd.photos import PhotoUncertainty
from lrd.rendering import to_bytes
from lrd.tasks import Task

_PICTURES, _FLOW = (".png", ".jpg", ".jpeg", ".tif", ".tiff", ".webp"), (".flo",)
_QUALITY = 95


def add_full_size_arguments(parser: argparse.ArgumentParser) -> None:
    add = parser.add_argument_group("photo models").add_argument
    add("--mean", type=Path, metavar="FILE", help="the mean at the input's full size: a picture, or .flo")
    add("--sample", type=Path, metavar="FILE", help="the same for one sample, which follows from --seed")
    add("--max-pixels", type=int, metavar="N", help="the working size's area (default: 786432, as 1024×768)")


def check_full_size_names(args: argparse.Namespace, task: Task) -> None:
    wanted = _PICTURES if task.output_is_picture else _FLOW
    for path in filter(None, (args.mean, args.sample)):
        if path.suffix.lower() not in wanted:
            raise LrdError(f"{path}: the file name must end in {' or '.join(wanted)}")


def write_full_size(args: argparse.Namespace, uncertainty: PhotoUncertainty) -> None:
    if args.mean:
        _write(args.mean, uncertainty.full_size())
    if args.sample:
        generator = torch.Generator().manual_seed(args.seed % 2**63)
        _write(args.sample, uncertainty.full_size(uncertainty.joint.sample(generator=generator)))


def _write(path: Path, image: Tensor) -> None:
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
