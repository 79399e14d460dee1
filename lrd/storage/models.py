"""A model on disk: a folder with a card and its weights."""

from collections.abc import Callable, Mapping
from dataclasses import replace
from pathlib import Path
from typing import Any

from lrd.data import files
from lrd.distributions.familiarity import Familiarity
from lrd.errors import LrdError
from lrd.fitted import FittedNetwork
from lrd.mixtures import MixtureModel
from lrd.model import Model, Parts
from lrd.photos import PhotoArchitecture, PhotoModel
from lrd.posterior.base import posterior_named
from lrd.storage import cards, weights
from lrd.storage.predictions import Prediction
from lrd.storage.shipped import SHARED_WEIGHTS, shipped_folder, shipped_models

EXAMPLE = "example.safetensors"


def load(
    name: str | Path,
    method: str | None = None,
    *,
    network: Callable[..., Any] | None = None,
    trunk: Path | str | None = None,
) -> Model:
    """A shipped model by name, or the model in a folder that `lrd train` or `Model.save` wrote.

    `method` is "dropout" (a shipped name's default), "svi", "ensemble", "none" (an ensemble's first member
    alone), "mixture" or "wide" (one Gaussian from a mixture's network). A model from `fit` needs its
    `network` again.
    `trunk` is a folder that holds a photo model's pretrained trunk, which is otherwise fetched from Hugging
    Face when it is first needed.
    """
    if method is not None:
        posterior_named(method)
    folder = _folder_of(name, method)
    card = cards.read_card(folder)
    task, architecture = cards.design_in(folder, card)
    if method is not None and SHARED_WEIGHTS.get(method) == architecture.method:
        architecture = replace(architecture, method=method)
    elif method not in (None, architecture.method):
        raise LrdError(
            f"{folder / cards.CARD}: the model was trained for the method {architecture.method}, not {method}"
        )

    paths = [weights.weights_path(folder, member) for member in range(architecture.network_count)]
    networks = [weights.read_network(path, task, architecture) for path in paths]
    if isinstance(networks[0], FittedNetwork):
        if network is None:
            raise LrdError(
                f"{folder}: holds a head that was fitted beside your own network, so open it in Python with "
                f"lrd.load(folder, network=network). The app opens its {EXAMPLE}"
            )
        networks[0].attach(network)
    elif network is not None:
        raise LrdError(f"{name}: has its own network; only a model from `lrd.fit` takes one")
    parts = Parts(task, architecture.posterior)
    model: Model
    if isinstance(architecture, PhotoArchitecture):
        model = _photo_model(PhotoModel(parts, networks, card, trunk), folder)
    elif trunk is not None:
        raise LrdError(f"{name} has no pretrained trunk; only the photo models do")
    else:
        with files.reading(folder / cards.CARD, "model card"):
            model = (MixtureModel if architecture.method == "mixture" else Model)(parts, networks, card)
    if weights.novelty_path(folder).exists():
        model.familiarity = Familiarity(weights.read_tensors(weights.novelty_path(folder)))
    if card.get("posterior_state"):
        model.posterior.state = weights.read_tensors(weights.posterior_path(folder))
    return model


def _photo_model(model: PhotoModel, folder: Path) -> PhotoModel:
    if weights.summaries_path(folder).exists():
        model.summaries.stored = weights.read_tensors(weights.summaries_path(folder))
    model.summaries.check_trunk_folder()
    return model


def _folder_of(name: str | Path, method: str | None) -> Path:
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


def model_files(folder: Path) -> list[Path]:
    """Those of a folder's files that a model, or a run towards one, consists of."""
    patterns = cards.CARD, "weights-*.safetensors", "checkpoint-*.safetensors"
    extras = weights.posterior_path(folder), weights.summaries_path(folder)
    found = [path for pattern in patterns for path in sorted(folder.glob(pattern))]
    return found + [path for path in extras if found and path.exists()]


def save(model: Model, folder: Path) -> None:
    """Write any model that has an architecture. A fitted one adds a prediction for the app to open."""
    if "architecture" not in model.card:
        raise LrdError(
            "a model of your own modules has no architecture to store; save their weights yourself"
        )
    architecture = {
        **model.card["architecture"],
        "method": model.method,
    }  # one of an ensemble may stand alone
    contents = _contents(folder, model, {**model.card, "architecture": architecture})
    if isinstance(network := model.networks[0], FittedNetwork):
        contents = {folder / EXAMPLE: Prediction.of(model, *network.example).to_bytes(), **contents}
    files.write_together(contents)
    if model.familiarity is None:  # it would be that of a model saved here before
        weights.novelty_path(folder).unlink(missing_ok=True)


def write_model(folder: Path, model: Model, card: Mapping[str, Any]) -> None:
    files.write_together(_contents(folder, model, card))


def _contents(folder: Path, model: Model, card: Mapping[str, Any]) -> dict[Path, bytes]:
    """The card comes last, so that a folder with a card holds a whole model."""
    contents = {
        weights.weights_path(folder, member): weights.tensor_bytes(network.state_dict())
        for member, network in enumerate(model.networks)
    }
    if model.posterior.state:
        contents[weights.posterior_path(folder)] = weights.tensor_bytes(model.posterior.state)
        card = {**card, "posterior_state": True}
    if model.familiarity is not None:
        contents[weights.novelty_path(folder)] = weights.tensor_bytes(model.familiarity.tensors)
    return contents | {folder / cards.CARD: cards.card_bytes(card)}
