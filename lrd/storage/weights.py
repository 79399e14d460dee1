"""The tensors of a model's folder: a file for each network, and some for what was fitted beside them."""

from collections.abc import Mapping
from pathlib import Path

import torch
from torch import Tensor

from lrd.architecture import Architecture
from lrd.data import files
from lrd.errors import LrdError
from lrd.network import BaseNetwork
from lrd.storage.cards import CARD, FORMAT, VERSION
from lrd.tasks import Task

POSTERIOR, NOVELTY, GALLERY = "posterior.safetensors", "novelty.safetensors", "gallery.safetensors"


def weights_path(folder: Path, member: int) -> Path:
    return folder / f"weights-{member}.safetensors"


def tensor_bytes(tensors: Mapping[str, Tensor]) -> bytes:
    return files.pack(tensors, {"format": FORMAT, "format_version": VERSION})


def read_tensors(path: Path) -> dict[str, Tensor]:
    """A file's tensors, with its floats in float32."""
    with files.reading(path, "weights file"):
        tensors, header = files.unpack(path.read_bytes())
        files.require_format(header, FORMAT, VERSION)
        if not all(tensor.isfinite().all() for tensor in tensors.values()):
            raise LrdError("holds NaN or infinite weights")
    return {
        name: tensor.float() if tensor.is_floating_point() else tensor for name, tensor in tensors.items()
    }


def read_network(path: Path, task: Task, architecture: Architecture) -> BaseNetwork:
    weights = read_tensors(path)
    with files.reading(path, "weights file"):
        # On the meta device nothing is initialised, so loading draws nothing from the global seed.
        with torch.device("meta"):
            network = architecture.build(task)
            network.make_room_for(weights)
        if _shapes(weights) != _shapes(network.state_dict()):
            raise LrdError(f"does not match the architecture in {CARD}")
        network.load_state_dict(weights, assign=True)
    return network.requires_grad_(False).eval()


def _shapes(tensors: Mapping[str, Tensor]) -> dict[str, torch.Size]:
    return {name: tensor.shape for name, tensor in tensors.items()}
