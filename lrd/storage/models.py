"""A model on disk: a folder with a card and its weights."""

from collections.abc import Mapping, Sequence
from dataclasses import replace
from pathlib import Path
from typing import Any, NamedTuple

import torch
from torch import Tensor

from lrd.architecture import Architecture
from lrd.data import files
from lrd.errors import LrdError
from lrd.network import BaseNetwork
from lrd.posterior.methods import Posterior, posterior_named
from lrd.storage import cards, folders
from lrd.storage.shipped import shipped_folder, shipped_models
from lrd.tasks import Task


class StoredModel(NamedTuple):
    """What a model's folder holds."""

    card: Mapping[str, Any]
    networks: Sequence[BaseNetwork]
    posterior: Posterior
    novelty: Mapping[str, Tensor]
    """Empty if it has not been fitted."""


def folder_of(name: str | Path, method: str | None) -> Path:
    """That of a shipped model's name, or any other that exists."""
    if method is not None:
        posterior_named(method)
    shipped = shipped_models()
    if isinstance(name, str) and name in shipped:
        method = method or "dropout"
        if method not in shipped[name]:
            offered = ", ".join(shipped[name])
            other = (
                f"lrd.fit_{method} adds it" if method in ("laplace", "swag") else "`lrd train` makes others"
            )
            raise LrdError(f"{name} ships with {offered}, not {method}; {other}")
        return shipped_folder(name, method)
    if not Path(name).is_dir():
        raise LrdError(f"{name}: neither a model's folder nor a shipped model ({', '.join(shipped)})")
    return Path(name)


def read_model(folder: Path, method: str | None = None) -> StoredModel:
    card = cards.read_card(folder)
    task, architecture = cards.design_in(folder, card)
    if method is not None and posterior_named(method).reads_weights_of == architecture.method:
        architecture = replace(architecture, method=method)
        with files.reading(folder / folders.CARD, "model card"):
            card |= card.pop("other_methods", {}).get(method, {})
    elif method not in (None, architecture.method):
        raise LrdError(f"{folder}: the model was trained for the method {architecture.method}, not {method}")

    def optional(name: str) -> dict[str, Tensor]:
        is_present = name in card["files"] if "files" in card else (folder / name).exists()
        return _read_tensors(folder, name, card) if is_present else {}

    networks = []
    for name in map(folders.weights_name, range(architecture.network_count)):
        with files.reading(folder / name, "weights file"):
            networks.append(_network_with(_read_tensors(folder, name, card), task, architecture))
    networks[0].gallery_features = optional(folders.GALLERY)
    posterior = architecture.posterior(networks)
    if card.get("posterior_state"):
        posterior.state = _read_tensors(folder, folders.POSTERIOR, card)
    return StoredModel(card, networks, posterior, optional(folders.NOVELTY))


def _read_tensors(folder: Path, name: str, card: Mapping[str, Any]) -> dict[str, Tensor]:
    """A file's tensors, with its floats in float32."""
    with files.reading(folder / name, "weights file"):
        tensors, header = files.unpack(folders.read_file(folder, name, card))
        files.require_format(header, cards.FORMAT, cards.VERSION)
        if not all(tensor.isfinite().all() for tensor in tensors.values()):
            raise LrdError("holds NaN or infinite weights")
    return {key: tensor.float() if tensor.is_floating_point() else tensor for key, tensor in tensors.items()}


def _network_with(weights: dict[str, Tensor], task: Task, architecture: Architecture) -> BaseNetwork:
    # On the meta device nothing is initialised, so loading draws nothing from the global seed.
    with torch.device("meta"):
        network = architecture.build(task)
        network.make_room_for(weights)
    shapes = {name: tensor.shape for name, tensor in network.state_dict().items()}
    if shapes != {name: tensor.shape for name, tensor in weights.items()}:
        raise LrdError(f"does not match the architecture in {folders.CARD}")
    network.load_state_dict(weights, assign=True)
    return network.requires_grad_(False).eval()


def write_model(folder: Path, model: StoredModel, example: bytes | None, overwrite: bool) -> None:
    """`example` is the content of a prediction's file. Only `overwrite` replaces another model or a run."""
    if "architecture" not in model.card:
        raise LrdError(
            "a model of your own modules has no architecture to store; save their weights yourself"
        )
    card = {"format": cards.FORMAT, "format_version": cards.VERSION, **model.card}
    card["format_version"] = cards.version_of(card)
    # The method may have changed since it was loaded, as when one member of an ensemble stands alone.
    card["architecture"] = {**card["architecture"], "method": model.posterior.method}
    if model.posterior.state:
        card["posterior_state"] = True
    tensors = {
        **{folders.weights_name(n): network.state_dict() for n, network in enumerate(model.networks)},
        folders.POSTERIOR: model.posterior.state,
        folders.NOVELTY: model.novelty,
        folders.GALLERY: model.networks[0].gallery_features,
    }
    contents = {name: _packed(own) for name, own in tensors.items() if own}
    if example is not None:
        contents[folders.EXAMPLE] = example
    with folders.locked(folder):
        if not overwrite and folders.model_files(folder) and not _holds(folder, model):
            raise LrdError(
                f"{folder}: holds another model, or a run towards one; save into another folder, or pass "
                "overwrite=True"
            )
        folders.replace_model(folder, contents, card)


def _packed(tensors: Mapping[str, Tensor]) -> bytes:
    """In half precision where that loses nothing."""
    narrowed = {
        name: own.half() if own.is_floating_point() and torch.equal(own.half().to(own), own) else own
        for name, own in tensors.items()
    }
    return files.pack(narrowed, {"format": cards.FORMAT, "format_version": cards.VERSION})


def _holds(folder: Path, model: StoredModel) -> bool:
    """Whether the folder has this very model, give or take its calibration and novelty."""
    try:
        stored = read_model(folder)
    except LrdError:
        return False
    return _packed_weights(stored) == _packed_weights(model)


def _packed_weights(model: StoredModel) -> list[object]:
    states = [*(network.identity() for network in model.networks), model.posterior.state]
    return [model.posterior.method, *(_packed(state) for state in states if state)]
