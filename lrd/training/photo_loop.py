"""Training a photo model on one device: store the trunk's features, fit the head to them, and calibrate."""

import copy
import math
import shutil
from collections.abc import Mapping
from pathlib import Path
from typing import Any, cast

import numpy as np
import torch
from tqdm import tqdm

from lrd.data.examples import Examples, Splits
from lrd.errors import LrdError
from lrd.photos import PhotoModel
from lrd.photos.network import PhotoNetwork
from lrd.scoring.calibration import FEWEST_EXAMPLES
from lrd.storage import checkpoints, runs
from lrd.storage.models import write_model
from lrd.tasks import PhotoTask
from lrd.training.batches import INITIALISATION, ORDER, WEIGHT_NOISE, seed_for
from lrd.training.objective import learning_rate_at
from lrd.training.photo_objective import photo_losses, photo_optimisers
from lrd.training.photo_recipes import PhotoRecipe
from lrd.training.photo_views import StoredViews, View, favoured_in, view_plan

VIEWS = "views"
_MOST_TO_CALIBRATE_ON = 96


def is_fast_in_bfloat16(device: torch.device) -> bool:
    if device.type == "cuda":
        return torch.cuda.is_bf16_supported(including_emulation=False)
    can_say = hasattr(torch.cpu, "get_capabilities")  # older torch cannot
    return can_say and bool(torch.cpu.get_capabilities().get("avx512_bf16"))


def _fit_head(
    network: PhotoNetwork,
    recipe: PhotoRecipe,
    views: StoredViews,
    path: Path,
    run: Mapping[str, Any],
    every: int,
) -> None:
    device = network.body.neck.weight.device
    optimisers = photo_optimisers(network, recipe.learning_rate, recipe.weight_decay)
    saved = checkpoints.restore(path, run, network, optimisers)
    rng = np.random.default_rng(seed_for(recipe.seed, ORDER))
    epochs = -(-recipe.steps * recipe.batch_size // len(views))
    order = np.concatenate([rng.permutation(len(views)) for _ in range(epochs)]).tolist()
    with tqdm(
        range(saved, recipe.steps), "the head", recipe.steps, initial=saved, unit="step", mininterval=2
    ) as bar:
        for step in bar:
            noise = torch.Generator().manual_seed(seed_for(recipe.seed, WEIGHT_NOISE, step))
            batch = views.batch(order[step * recipe.batch_size : (step + 1) * recipe.batch_size], noise)
            batch = View(*(tensor.to(device) for tensor in batch))
            terms = photo_losses(network, batch, recipe, noise, is_fast_in_bfloat16(device))
            loss = torch.stack(list(terms.values())).sum()
            network.zero_grad()
            loss.backward()
            if not (loss + torch.nn.utils.clip_grad_norm_(network.parameters(), 1.0)).isfinite():
                raise LrdError(f"the loss is not finite at step {step + 1}. Try a lower learning rate")
            for optimiser in optimisers:
                optimiser.param_groups[0]["lr"] = learning_rate_at(step, recipe)
                optimiser.step()
            if (step + 1) % every == 0 or step + 1 == recipe.steps:
                checkpoints.save(path, run, step + 1, network, optimisers)
            bar.set_postfix(loss=f"{float(loss.detach()):.3f}", refresh=False)


def _calibrated(model: PhotoModel, recipe: PhotoRecipe, held_out: Examples) -> PhotoModel:
    """A head learns its few pictures too well, so its intervals are set on others, in training's mixture."""
    if len(held_out) < FEWEST_EXAMPLES:
        return model
    plan = sorted(view_plan(held_out, 1, recipe.favour))
    chosen = np.linspace(0, len(plan) - 1, min(len(plan), _MOST_TO_CALIBRATE_ON), dtype=int)
    examples = (held_out[plan[n]] for n in tqdm(chosen, "calibration", unit="picture", mininterval=2))
    return model.calibrated(examples, max_pixels=math.prod(recipe.view_task.input_shape[1:]))


def train_photo_model(
    recipe: PhotoRecipe,
    splits: Splits,
    folder: Path,
    device: torch.device,
    details: Mapping[str, Any],
    checkpoint_every: int = 100,
    trunk_folder: Path | str | None = None,
) -> None:
    """Train into `folder`, from the views and the checkpoint that it holds. `details` go into the card."""
    if not len(splits["train"]):
        raise LrdError("the data holds no training examples")
    if recipe.favour is not None and not favoured_in(splits["train"], recipe.favour):
        raise LrdError(f"no training picture has {recipe.favour!r} in its name, so none can be favoured")
    plan = view_plan(splits["train"], recipe.views, recipe.favour)
    run = recipe.to_json() | {"data": runs.about(splits["train"])}
    if runs.is_finished(folder, run):
        return
    with torch.random.fork_rng([]):
        torch.manual_seed(seed_for(recipe.seed, INITIALISATION))
        network = recipe.architecture.build(recipe.task).to(device)
    # A checkpoint from the start ties the stored views to these settings.
    path = checkpoints.checkpoint_path(folder, 0)
    if not path.exists() and any((folder / VIEWS).glob("*")):
        raise LrdError(
            f"{folder / VIEWS}: holds files of no known run; move it, or train into another folder"
        )
    if not checkpoints.restore(path, run, network, photo_optimisers(network, 0, 0)):
        checkpoints.save(path, run, 0, network, [])

    views = StoredViews(folder / VIEWS, plan)
    if views.missing():
        trunk = recipe.architecture.trunk.load(trunk_folder, device)
        trunk = copy.deepcopy(trunk).bfloat16() if is_fast_in_bfloat16(device) else trunk
        views.make(cast(PhotoTask, recipe.view_task), splits["train"], trunk, recipe.seed)
    _fit_head(network, recipe, views, path, run, checkpoint_every)

    card = {**recipe.to_json(), **details, "data": {**details["data"], **run["data"]}}
    model = _calibrated(
        PhotoModel(recipe, [network.eval()], card, trunk_folder), recipe, splits["validation"]
    )
    write_model(folder, model, model.card)
    path.unlink()
    shutil.rmtree(views.folder)
