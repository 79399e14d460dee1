"""A run's state between two steps, and the checks that keep one run from taking another's folder.

Batches and noise follow from the step, so no random state is stored.
"""

from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Any

from torch import nn
from torch.optim import Optimizer

from lrd.data import files
from lrd.data.examples import Examples
from lrd.data.notices import warn
from lrd.errors import LrdError
from lrd.storage import cards, folders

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


def run_in(folder: Path) -> dict[str, Any] | None:
    """The settings of the finished or interrupted run in a folder, if there is one."""
    if folders.current(folder, folders.CARD).exists():
        return cards.read_card(folder)
    if not (path := checkpoint_path(folder, 0)).exists():
        return None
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


def data_record(examples: Examples) -> dict[str, Any]:
    """What ties a run to its training examples."""
    return {"training_examples": len(examples), DIGEST: examples.digest}


def is_finished(folder: Path, run: Mapping[str, Any], network_count: int = 1) -> bool:
    """Whether `folder` already holds the whole model of this run. One of another run is refused."""
    card_path = folders.current(folder, folders.CARD)
    paths = [folder / folders.weights_name(member) for member in range(network_count)]
    if card_path.exists():
        with files.reading(card_path, "model card"):
            card = cards.read_card(folder)
            require_same_run(card, run, card_path)
        names = [path.name for path in paths] + [folders.POSTERIOR] * bool(card.get("posterior_state"))
        paths = [folders.current(folder, name) for name in card.get("files", names)]
        if not (absent := [path for path in paths if not path.exists()]):
            return True
        warn(f"{absent[0]} is missing, so the model is trained again")
    elif paths[0].exists() and not checkpoint_path(folder, 0).exists():
        raise LrdError(
            f"{paths[0]}: has no {folders.CARD} beside it to say which run made it; move it, or train into "
            "another folder"
        )
    return False
