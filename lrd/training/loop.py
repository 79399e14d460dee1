"""The training loop: the same on one CPU and, through Lightning Fabric, on many devices."""

from collections.abc import Iterator, Mapping
from pathlib import Path
from typing import Any

import numpy as np
import torch
from lightning_fabric import Fabric
from torch.utils.data import DataLoader
from tqdm import tqdm

from lrd.data.examples import Example, Examples
from lrd.errors import LrdError
from lrd.model import Model
from lrd.network import Network
from lrd.nn.units import Units
from lrd.storage import cards, checkpoints, runs
from lrd.storage.models import write_model
from lrd.tasks import Regression
from lrd.training.batches import INITIALISATION, WEIGHT_NOISE, Batches, seed_for
from lrd.training.objective import learning_rate_at, optimisers_for, training_loss
from lrd.training.recipes import Recipe

_EXAMPLES_FOR_UNITS = 256


def _train_network(
    recipe: Recipe,
    examples: Examples,
    folder: Path,
    member: int,
    fabric: Fabric,
    checkpoint_every: int,
    workers: int,
    units: Units | None,
) -> Network:
    with torch.random.fork_rng([]):
        torch.manual_seed(seed_for(recipe.seed, member, INITIALISATION))
        network = recipe.architecture.build(recipe.task).to(fabric.device)
    optimisers = optimisers_for(network, recipe.learning_rate)
    path, run = checkpoints.checkpoint_path(folder, member), _run(recipe, examples, units)
    saved = checkpoints.restore(path, run, network, optimisers)
    distributed = fabric.setup_module(network)

    steps = range(saved, recipe.steps)
    batches = Batches(recipe, examples, member, fabric.global_rank, fabric.world_size)
    loader = DataLoader(
        batches, batch_size=None, sampler=steps, num_workers=workers, generator=torch.Generator()
    )
    label = f"network {member + 1} of {recipe.architecture.network_count}"
    quiet = not fabric.is_global_zero
    with tqdm(loader, label, recipe.steps, initial=saved, unit="step", mininterval=2, disable=quiet) as bar:
        for step, batch in zip(steps, bar, strict=True):
            if isinstance(batch, str):
                raise LrdError(batch)
            x, target = fabric.to_device(batch)
            if units is not None:
                x, target = units.standard_input(x), units.standard_target(target)
            progress = step / recipe.steps
            noise = torch.Generator().manual_seed(
                seed_for(recipe.seed, member, WEIGHT_NOISE, step, fabric.global_rank)
            )
            loss = training_loss(distributed(x, noise), target, progress, recipe)
            loss = loss + network.kl() / (len(examples) * target[0].numel())

            network.zero_grad()
            fabric.backward(loss)
            gradient_norm = torch.nn.utils.clip_grad_norm_(network.parameters(), 1.0)
            if not torch.as_tensor(fabric.all_reduce(loss.detach() + gradient_norm)).isfinite():
                kept = f"{path} keeps step {saved}" if saved else "no checkpoint had been written"
                raise LrdError(
                    f"the loss is not finite at step {step + 1}; {kept}. Try a lower learning rate"
                )
            # Only weights that have just given a finite loss are worth keeping.
            if step > saved and step % checkpoint_every == 0:
                saved = step
                if fabric.is_global_zero:
                    checkpoints.save(path, run, step, network, optimisers)

            for optimiser in optimisers:
                optimiser.param_groups[0]["lr"] = learning_rate_at(step, recipe)
                optimiser.step()
            bar.set_postfix(loss=f"{float(loss.detach()):.3f}", refresh=False)
    if not all(weight.isfinite().all() for weight in network.parameters()):
        raise LrdError("the last step left weights that are not finite. Try a lower learning rate")
    if fabric.is_global_zero and member + 1 < recipe.architecture.network_count:
        checkpoints.save(path, run, recipe.steps, network, optimisers)
    network.units = units
    return network


def _units(recipe: Recipe, examples: Examples, folder: Path) -> Units | None:
    """Only plain arrays are standardised: a task of the user's own may rely on its units."""
    if type(recipe.task) is not Regression or cards.unstandardised_run(folder):
        return None
    chosen = np.linspace(0, len(examples) - 1, min(len(examples), _EXAMPLES_FOR_UNITS), dtype=int).tolist()
    return Units.measured((examples[i][0] for i in chosen), (examples[i][1] for i in chosen))


def _in_order(recipe: Recipe, examples: Examples, fabric: Fabric) -> Iterator[Example]:
    """One pass over the examples as (inputs, targets) batches, each read only when it is asked for."""
    for start in range(0, len(examples), recipe.batch_size):
        x, y = examples.batch(range(start, min(start + recipe.batch_size, len(examples))))
        yield fabric.to_device((x, recipe.task.select(y)))


def _run(recipe: Recipe, examples: Examples, units: Units | None) -> dict[str, Any]:
    """What must not change between a run and its resumption."""
    data = runs.about(examples) | ({} if units is None else {"standardised": True})
    return recipe.to_json() | {"data": data}


def train_into(
    recipe: Recipe,
    examples: Examples,
    folder: Path,
    fabric: Fabric,
    details: Mapping[str, Any],
    checkpoint_every: int = 100,
    workers: int = 0,
) -> None:
    """Train into `folder`, from its checkpoints if it has any. `details` go into the model's card."""
    if not len(examples):
        raise LrdError("the data holds no training examples")
    if recipe.batch_size % fabric.world_size:
        raise LrdError(
            f"a batch of {recipe.batch_size} cannot be shared evenly by {fabric.world_size} processes"
        )
    units = _units(recipe, examples, folder)
    run = _run(recipe, examples, units)
    if runs.is_finished(folder, run, recipe.architecture.network_count):
        return
    units = None if units is None else units.to(fabric.device)
    members = range(recipe.architecture.network_count)
    networks = [
        _train_network(recipe, examples, folder, m, fabric, checkpoint_every, workers, units) for m in members
    ]
    if fabric.is_global_zero:
        model = Model(recipe, [network.eval() for network in networks], {})
        model.posterior.fit(_in_order(recipe, examples, fabric))
        data = {**details.get("data", {}), **run["data"]}
        write_model(folder, model, {**recipe.to_json(), **details, "data": data})
        for member in members:
            checkpoints.checkpoint_path(folder, member).unlink(missing_ok=True)
    fabric.barrier()
