"""Training from Python, as `lrd train` does from a shell."""

from collections.abc import Sequence
from pathlib import Path
from typing import Any

from lrd.data.options import ReadOptions, ValueRange
from lrd.errors import LrdError, require_count
from lrd.mixtures import MixtureArchitecture
from lrd.model import Model
from lrd.storage.models import load
from lrd.tasks.opening import open_data
from lrd.training.mixture_loop import labelled_examples, train_mixture
from lrd.training.novelty import has_enough_for_novelty, store_novelty
from lrd.training.photo_loop import train_photo_model
from lrd.training.photo_recipes import PhotoRecipe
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
    trunk: Path | str | None = None,
    layout: str | None = None,
    value_range: ValueRange | None = None,
) -> Model:
    """Train on the data at one or more paths, into `folder`. The same call resumes an interrupted run.

    `credit` (who made the data), `limits` (where not to trust the model) and `command` go into its card.
    `trunk` is as for `lrd.load`. `layout` states the order of arrays' axes, such as "NHWC", and `value_range`
    the stored values of black and white.
    """
    # Fabric takes seconds to import.
    from lrd.training.devices import start_fabric
    from lrd.training.loop import train_into

    require_count("checkpoint_every", checkpoint_every, 1)
    if isinstance(recipe, PhotoRecipe) and devices * nodes > 1:
        raise LrdError("a photo model trains only its head, on one device")
    if isinstance(recipe.architecture, MixtureArchitecture) and devices * nodes > 1:
        raise LrdError("a mixture trains on one device")
    if trunk is not None and not isinstance(recipe, PhotoRecipe):
        raise LrdError(f"{recipe.task.kind} has no pretrained trunk; only the photo models do")
    paths = [Path(data)] if isinstance(data, Path | str) else [Path(path) for path in data]
    stated = ReadOptions(layout, value_range)
    splits = open_data(paths, recipe.task, recipe.digits, stated)
    about_data: dict[str, Any] = {"sources": [path.name for path in paths], "credit": credit}
    about_data |= {f"{split}_examples": len(splits[split]) for split in ("validation", "test")}
    details = {"command": command, "data": about_data, "limits": limits}
    fabric = start_fabric(accelerator, devices, nodes)
    if isinstance(recipe.architecture, MixtureArchitecture):
        train_mixture(recipe, labelled_examples(recipe, paths, stated), Path(folder), fabric.device, details)
    elif not isinstance(recipe, PhotoRecipe):
        train_into(recipe, splits["train"], Path(folder), fabric, details, checkpoint_every, workers)
    else:
        train_photo_model(recipe, splits, Path(folder), fabric.device, details, checkpoint_every, trunk)
    model = load(Path(folder), trunk=trunk)
    if fabric.is_global_zero and model.familiarity is None and has_enough_for_novelty(splits):
        model = store_novelty(model, splits, Path(folder))
    fabric.print(f"The model is in {folder}")
    return model
