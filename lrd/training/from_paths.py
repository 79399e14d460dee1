"""Training from Python, as `lrd train` does from a shell."""

from collections.abc import Sequence
from pathlib import Path
from typing import Any

from lrd.errors import require_count
from lrd.model import Model
from lrd.storage.models import load
from lrd.tasks.opening import open_data
from lrd.training.recipes import Recipe


def train(
    recipe: Recipe,
    data: Path | str | Sequence[Path | str],
    folder: Path | str,
    *,
    credit: str | None = None,
    limits: str | None = None,
    command: str | None = None,
    accelerator: str = "auto",
    devices: int = 1,
    nodes: int = 1,
    workers: int = 0,
    checkpoint_every: int = 100,
) -> Model:
    """Train on the data at one or more paths, into `folder`. The same call resumes an interrupted run.

    `credit` (who made the data), `limits` (where not to trust the model) and `command` go into its card.
    """
    # Fabric takes seconds to import.
    from lrd.training.devices import start_fabric
    from lrd.training.loop import train_into

    require_count("checkpoint_every", checkpoint_every, 1)
    paths = [Path(data)] if isinstance(data, Path | str) else [Path(path) for path in data]
    splits = open_data(paths, recipe.task, recipe.digits)
    about_data: dict[str, Any] = {"sources": [path.name for path in paths], "credit": credit}
    about_data |= {f"{split}_examples": len(splits[split]) for split in ("validation", "test")}
    details = {"command": command, "data": about_data, "limits": limits}
    fabric = start_fabric(accelerator, devices, nodes)
    train_into(recipe, splits["train"], Path(folder), fabric, details, checkpoint_every, workers)
    fabric.print(f"The model is in {folder}")
    return load(Path(folder))
