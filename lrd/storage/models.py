"""A model on disk: a folder with a card and its weights."""

from collections.abc import Mapping, Sequence
from dataclasses import replace
from pathlib import Path
from typing import Any, NamedTuple

from torch import Tensor

from lrd.data import files
from lrd.errors import LrdError
from lrd.network import BaseNetwork
from lrd.posterior.methods import Posterior, posterior_named
from lrd.storage import cards, weights
from lrd.storage.shipped import shipped_folder, shipped_models

EXAMPLE = "example.safetensors"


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
    elif method not in (None, architecture.method):
        raise LrdError(
            f"{folder / cards.CARD}: the model was trained for the method {architecture.method}, not {method}"
        )

    def if_present(name: str) -> dict[str, Tensor]:
        return weights.read_tensors(folder / name) if (folder / name).exists() else {}

    paths = [weights.weights_path(folder, member) for member in range(architecture.network_count)]
    networks = [weights.read_network(path, task, architecture) for path in paths]
    networks[0].gallery_features = if_present(weights.GALLERY)
    posterior = architecture.posterior(networks)
    if card.get("posterior_state"):
        posterior.state = weights.read_tensors(folder / weights.POSTERIOR)
    return StoredModel(card, networks, posterior, if_present(weights.NOVELTY))


def write_model(folder: Path, model: StoredModel, example: bytes | None = None) -> None:
    """`example` is the content of a prediction's file. A folder with a card holds a whole model."""
    if "architecture" not in model.card:
        raise LrdError(
            "a model of your own modules has no architecture to store; save their weights yourself"
        )
    # The method may have changed since it was loaded, as when one member of an ensemble stands alone.
    card = {**model.card, "architecture": {**model.card["architecture"], "method": model.posterior.method}}
    if model.posterior.state:
        card["posterior_state"] = True
    optional = {
        folder / weights.POSTERIOR: model.posterior.state,
        folder / weights.NOVELTY: model.novelty,
        folder / weights.GALLERY: model.networks[0].gallery_features,
    }
    tensors = {weights.weights_path(folder, n): net.state_dict() for n, net in enumerate(model.networks)}
    contents = {path: weights.tensor_bytes(own) for path, own in (tensors | optional).items() if own}
    if example is not None:
        contents[folder / EXAMPLE] = example
    files.write_together(contents | {folder / cards.CARD: cards.card_bytes(card)})
    for path in optional.keys() - contents.keys():  # they would be those of a model saved here before
        path.unlink(missing_ok=True)


def model_files(folder: Path) -> list[Path]:
    """Those of a folder's files that a model, or a run towards one, consists of."""
    patterns = cards.CARD, "weights-*.safetensors", "checkpoint-*.safetensors"
    found = [path for pattern in patterns for path in sorted(folder.glob(pattern))]
    extras = (folder / name for name in (weights.POSTERIOR, weights.NOVELTY, weights.GALLERY))
    return found + [path for path in extras if found and path.exists()]
