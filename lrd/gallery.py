"""The sample inputs that ship with the models."""

from dataclasses import dataclass

import torch
from torch import Tensor

from lrd import files
from lrd.data.arrays import read_flo
from lrd.data.pictures import read_picture
from lrd.errors import LrdError
from lrd.storage import ASSETS
from lrd.tasks import to_grey

FORMAT, VERSION = "lrd-samples", 1
_FOLDER = ASSETS / "samples"


@dataclass(frozen=True)
class ShippedExample:
    """An input that no shipped model was trained on, with its whole true output."""

    title: str
    input: Tensor
    truth: Tensor


def shipped_examples(model: str) -> dict[str, ShippedExample]:
    """The sample inputs of a shipped model, by name."""
    index = files.read_json(_FOLDER / "index.json", "list of samples", FORMAT, VERSION)
    if model not in index["models"]:
        raise LrdError(f"no samples ship for {model!r}; they do for {', '.join(index['models'])}")
    folder, kind = index["models"][model]
    return {name: _read(folder, name, title, kind) for name, title in index["titles"][folder].items()}


def _read(folder: str, name: str, title: str, kind: str) -> ShippedExample:
    path = _FOLDER / folder / f"{name}.png"
    picture = read_picture(path)
    if kind == "flow":  # the two frames lie side by side
        flow = read_flo(path.with_suffix(".flo").read_bytes(), path.with_suffix(".flo"))
        return ShippedExample(title, torch.cat(picture.chunk(2, -1)), torch.from_numpy(flow))
    return ShippedExample(title, to_grey(picture) if kind == "colorization" else picture, picture)
