"""A run's state between two steps. Batches and noise follow from the step, so no random state is kept."""

from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Any

from torch import nn
from torch.optim import Optimizer

from lrd.data import files
from lrd.data.notices import warn
from lrd.errors import LrdError

_FORMAT, _VERSION = "lrd-checkpoint", 1
DIGEST = "digest"
_IF_ABSENT = {"family": "unet", "templates": 0, "schedule": "staged"}


def checkpoint_path(folder: Path, member: int) -> Path:
    return folder / f"checkpoint-{member}.safetensors"


def save(
    path: Path, run: Mapping[str, Any], step: int, network: nn.Module, optimisers: Sequence[Optimizer]
) -> None:
    tensors = {f"network/{name}": tensor for name, tensor in network.state_dict().items()}
    for number, optimiser in enumerate(optimisers):
        for weight, state in optimiser.state_dict()["state"].items():
            tensors |= {f"{number}/{weight}/{name}": tensor for name, tensor in state.items()}
    header = {"format": _FORMAT, "format_version": _VERSION, "step": step, "run": run}
    files.write_atomically(path, files.pack(tensors, header))


def run_in(path: Path) -> dict[str, Any]:
    with files.reading(path, "checkpoint"):
        header = files.unpack(path.read_bytes())[1]
        files.require_format(header, _FORMAT, _VERSION)
        return dict(header["run"])


def restore(path: Path, run: Mapping[str, Any], network: nn.Module, optimisers: Sequence[Optimizer]) -> int:
    """Load the state, and return the number of steps done: 0 if there is no checkpoint."""
    if not path.exists():
        return 0
    with files.reading(path, "checkpoint"):
        tensors, header = files.unpack(path.read_bytes())
        files.require_format(header, _FORMAT, _VERSION)
        require_same_run(header["run"], run, path)
        network.load_state_dict({name: tensors.pop(f"network/{name}") for name in network.state_dict()})
        states: list[dict[int, Any]] = [{} for _ in optimisers]
        for key, tensor in tensors.items():
            number, weight, name = key.split("/")
            states[int(number)].setdefault(int(weight), {})[name] = tensor
        for optimiser, state in zip(optimisers, states, strict=True):
            optimiser.load_state_dict({**optimiser.state_dict(), "state": state})
        return int(header["step"])


def require_same_run(stored: Mapping[str, Any], asked: Mapping[str, Any], path: Path) -> None:
    for section, settings in asked.items():
        for name, value in settings.items():
            if name != DIGEST and (before := (_IF_ABSENT | stored[section]).get(name)) != value:
                raise LrdError(
                    f"belongs to a run with {name} = {before}, not {value}; repeat its settings to resume, "
                    "or train into another folder"
                )
    if DIGEST not in stored["data"]:
        warn(f"{path} does not record its data's content. If this is other data, train into another folder")
    elif stored["data"][DIGEST] != asked["data"].get(DIGEST):
        raise LrdError(
            "belongs to a run on other data, or on the same read in another way; give that data to resume, "
            "or train into another folder"
        )
