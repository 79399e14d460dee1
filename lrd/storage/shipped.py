"""The models that ship, with their sample inputs and their measured results."""

from collections.abc import Iterator
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from torch import Tensor

from lrd.data import files
from lrd.data.pictures import read_picture
from lrd.errors import LrdError
from lrd.posterior.methods import method_names, posterior_named
from lrd.scoring import evaluation
from lrd.storage import cards
from lrd.storage.folders import CARD
from lrd.tasks import Task

_INSTALLED_ASSETS = Path(__file__).parents[1].with_name("uncertainty_lab_assets")
ASSETS = _INSTALLED_ASSETS if _INSTALLED_ASSETS.is_dir() else _INSTALLED_ASSETS.with_name("assets")
SAMPLES_FORMAT, SAMPLES_VERSION = "lrd-samples", 1


def shipped_folder(name: str, method: str = "dropout") -> Path:
    return ASSETS / "models" / name / (posterior_named(method).reads_weights_of or method)


def shipped_models() -> dict[str, list[str]]:
    """The name of each shipped model, with the methods that it offers."""
    names = sorted(folder.name for folder in (ASSETS / "models").glob("*/"))
    return {
        name: [method for method in method_names() if (shipped_folder(name, method) / CARD).exists()]
        for name in names
    }


def shipped_evaluation(name: str, result: str = "dropout") -> dict[str, Any] | None:
    """A shipped model's measured results, if any. `result` is a method, or like "dropout-fashion"."""
    path = ASSETS / "results" / name / f"{result}.json"
    return (
        files.read_json(path, "evaluation", evaluation.FORMAT, evaluation.VERSION) if path.is_file() else None
    )


@dataclass(frozen=True)
class ShippedExample:
    """An input that no shipped model was trained on, with its whole true output."""

    title: str
    input: Tensor
    truth: Tensor


def _index(folder: Path, model: str) -> dict[str, Any]:
    index = files.read_json(folder / "index.json", "list of samples", SAMPLES_FORMAT, SAMPLES_VERSION)
    if model not in index["models"]:
        raise LrdError(f"no samples ship for {model!r}; they do for {', '.join(index['models'])}")
    return index


def examples_in(folder: Path, model: str, task: Task) -> dict[str, ShippedExample]:
    """A model's samples in a folder that tools/make_samples.py wrote."""
    index = _index(folder, model)
    group = index["models"][model]
    suffix = index.get("suffixes", {}).get(group, ".png")
    return {
        name: ShippedExample(title, *task.read_sample(folder / group / f"{name}{suffix}"))
        for name, title in index["titles"][group].items()
    }


def shipped_examples(model: str) -> dict[str, ShippedExample]:
    """The samples of the shipped `model` of that name, by key. Each has a `title`, `input` and `truth`."""
    _index(ASSETS / "samples", model)
    model_folder = shipped_folder(model)
    task, _ = cards.design_in(model_folder, cards.read_card(model_folder))
    return examples_in(ASSETS / "samples", model, task)


def sample_photographs() -> Iterator[Tensor]:
    return map(read_picture, sorted((ASSETS / "samples" / "photos").glob("*.jpg")))
