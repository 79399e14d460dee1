"""A model on disk: a folder with `card.json` and one safetensors file for each network."""

import json
from collections.abc import Mapping
from dataclasses import asdict, replace
from pathlib import Path
from typing import Any

import torch

from lrd import files
from lrd.errors import LrdError
from lrd.model import Model
from lrd.network import METHODS, Architecture, Network
from lrd.recipes import Recipe
from lrd.tasks import Task

_FORMAT, _VERSION = "lrd-model", 1
CARD = "card.json"

_INSTALLED_ASSETS = Path(__file__).parent.with_name("uncertainty_lab_assets")
ASSETS = _INSTALLED_ASSETS if _INSTALLED_ASSETS.is_dir() else _INSTALLED_ASSETS.with_name("assets")


def shipped_models() -> dict[str, list[str]]:
    """The name of each shipped model, with the methods that it offers."""
    offered = {}
    for folder in sorted((ASSETS / "models").glob("*/")):
        trained = {card.parent.name for card in folder.glob(f"*/{CARD}")}
        offered[folder.name] = [m for m in METHODS if m in trained or (m == "none" and "ensemble" in trained)]
    return offered


def load(name: str | Path, method: str | None = None) -> Model:
    """A shipped model by name, or the model in a folder that `lrd train` wrote.

    `method` is "dropout" (a shipped name's default), "svi", "ensemble" or "none". Without weight
    uncertainty, an ensemble's first member stands alone.
    """
    if method not in (None, *METHODS):
        raise LrdError(f"unknown method {method!r}; choose from {', '.join(METHODS)}")
    shipped, folder = shipped_models(), Path(name)
    if isinstance(name, str) and name in shipped:
        if (method := method or "dropout") not in shipped[name]:
            raise LrdError(
                f"{name} ships with {', '.join(shipped[name])}, not {method}; `lrd train` makes others"
            )
        folder = ASSETS / "models" / name / ("ensemble" if method == "none" else method)
    elif not folder.is_dir():
        raise LrdError(f"{name}: neither a model's folder nor a shipped model ({', '.join(shipped)})")

    card = read_card(folder)
    with files.reading(folder / CARD, "model card"):
        recipe = recipe_from(card)
        trained = recipe.architecture.method
        if (trained, method) == ("ensemble", "none"):
            recipe = replace(recipe, architecture=replace(recipe.architecture, method="none"))
        elif method not in (None, trained):
            raise LrdError(f"the model was trained for the method {trained}, not {method}")
    networks = [read_network(folder, member, recipe) for member in range(recipe.architecture.network_count)]
    return Model(recipe, networks, card)


def read_card(folder: Path) -> dict[str, Any]:
    return files.read_json(folder / CARD, "model card", _FORMAT, _VERSION)


def recipe_from(card: Mapping[str, Any]) -> Recipe:
    architecture = Architecture(**{**card["architecture"], "widths": tuple(card["architecture"]["widths"])})
    return Recipe(Task.from_json(card["task"]), architecture, **card["training"])


def describe(recipe: Recipe) -> dict[str, Any]:
    """The inverse of `recipe_from`, as it reads back from JSON."""
    training = json.loads(json.dumps(asdict(recipe)))
    return {"task": training.pop("task"), "architecture": training.pop("architecture"), "training": training}


def write_card(folder: Path, recipe: Recipe, details: Mapping[str, Any]) -> None:
    card = {"format": _FORMAT, "format_version": _VERSION, **describe(recipe), **details}
    files.write_atomically(folder / CARD, (json.dumps(card, indent=2, ensure_ascii=False) + "\n").encode())


def weights_path(folder: Path, member: int) -> Path:
    return folder / f"weights-{member}.safetensors"


def write_network(folder: Path, member: int, network: Network) -> None:
    header = {"format": _FORMAT, "format_version": _VERSION}
    files.write_atomically(weights_path(folder, member), files.pack(network.state_dict(), header))


def read_network(folder: Path, member: int, recipe: Recipe) -> Network:
    path = weights_path(folder, member)
    with files.reading(path, "weights file"):
        weights, header = files.unpack(path.read_bytes())
        files.require_format(header, _FORMAT, _VERSION)
        # On the meta device nothing is initialised, so loading draws nothing from the global seed.
        with torch.device("meta"):
            network = Network(recipe.task, recipe.architecture)
        if {k: v.shape for k, v in weights.items()} != {k: v.shape for k, v in network.state_dict().items()}:
            raise LrdError(f"does not match the architecture in {CARD}")
        if not all(tensor.isfinite().all() for tensor in weights.values()):
            raise LrdError("holds NaN or infinite weights")
        network.load_state_dict({name: tensor.float() for name, tensor in weights.items()}, assign=True)
    return network
