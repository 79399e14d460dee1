"""The sample inputs that ship with the models."""

from dataclasses import dataclass
from pathlib import Path
from typing import Any

from torch import Tensor

from lrd.data import files
from lrd.errors import LrdError
from lrd.storage import cards
from lrd.storage.shipped import ASSETS, shipped_folder
from lrd.tasks import Task

FORMAT, VERSION = "lrd-samples", 1
_FOLDER = ASSETS / "samples"
REPLACED = {"anemone": "tulip", "daffodil": "tulips", "wild-rose": "blossom", "pigface": "dandelions"}
"""Released names of samples that no longer ship, with their successors."""


@dataclass(frozen=True)
class ShippedExample:
    """An input that no shipped model was trained on, with its whole true output."""

    title: str
    input: Tensor
    truth: Tensor


class _Gallery(dict[str, ShippedExample]):
    """A replaced sample is no longer listed, but its name still gives the one that took its place."""

    def __missing__(self, name: str) -> ShippedExample:
        if REPLACED.get(name) not in self:
            raise KeyError(name)
        return self[REPLACED[name]]


def _index(folder: Path, model: str) -> dict[str, Any]:
    index = files.read_json(folder / "index.json", "list of samples", FORMAT, VERSION)
    if model not in index["models"]:
        raise LrdError(f"no samples ship for {model!r}; they do for {', '.join(index['models'])}")
    return index


def examples_in(folder: Path, model: str, task: Task) -> dict[str, ShippedExample]:
    """A model's samples in a folder that tools/make_samples.py wrote."""
    index = _index(folder, model)
    group = index["models"][model]
    suffix = index.get("suffixes", {}).get(group, ".png")
    return _Gallery(
        (name, ShippedExample(title, *task.read_sample(folder / group / f"{name}{suffix}")))
        for name, title in index["titles"][group].items()
    )


def shipped_examples(model: str) -> dict[str, ShippedExample]:
    """The sample inputs of a shipped model, by name."""
    _index(_FOLDER, model)
    model_folder = shipped_folder(model)
    task, _ = cards.design_in(model_folder, cards.read_card(model_folder))
    return examples_in(_FOLDER, model, task)
