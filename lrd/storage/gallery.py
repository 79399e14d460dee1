"""The sample inputs that ship with the models."""

from dataclasses import dataclass

from torch import Tensor

from lrd.data import files
from lrd.errors import LrdError
from lrd.storage import cards
from lrd.storage.shipped import ASSETS, shipped_folder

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
    model_folder = shipped_folder(model)
    task, _ = cards.design_in(model_folder, cards.read_card(model_folder))
    folder = index["models"][model]
    suffix = index.get("suffixes", {}).get(folder, ".png")
    return {
        name: ShippedExample(title, *task.read_sample(_FOLDER / folder / f"{name}{suffix}"))
        for name, title in index["titles"][folder].items()
    }
