"""The training loop: the same on one CPU and, through Lightning Fabric, on many devices."""

import logging
from collections.abc import Mapping
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np
import torch
from lightning_fabric import Fabric
from lightning_fabric.utilities.exceptions import MisconfigurationException
from torch import Tensor
from torch.optim import Optimizer
from torch.utils.data import DataLoader, Dataset
from tqdm import tqdm

from lrd import checkpoints, files, storage
from lrd.data.augment import augment
from lrd.data.examples import Example, Examples
from lrd.errors import LrdError
from lrd.network import Network, NetworkOutput
from lrd.nn.likelihood import diagonal_nll
from lrd.nn.loss import loss_weights, scheduled_loss
from lrd.nn.muon import Muon
from lrd.recipes import Recipe

_MARGINAL_WEIGHT = 0.15
_DIAGONAL_HEAD_WEIGHT = 0.3
_WEIGHT_DECAY = 0.05
_WARM_UP_STEPS = 20
_INITIALISATION, _ORDER, _AUGMENTATION, _WEIGHT_NOISE = range(4)


def _seed(*keys: int) -> int:
    return int(np.random.SeedSequence(keys).generate_state(1)[0])


@dataclass
class _Batches(Dataset):
    """This process's share of the batch for each step."""

    recipe: Recipe
    examples: Examples
    member: int
    process: int
    processes: int
    _order: tuple[int, np.ndarray] | None = None

    def _example_at(self, position: int) -> int:
        epoch, place = divmod(position, len(self.examples))
        if self._order is None or self._order[0] != epoch:
            rng = np.random.default_rng(_seed(self.recipe.seed, self.member, _ORDER, epoch))
            self._order = epoch, rng.permutation(len(self.examples))
        return int(self._order[1][place])

    def __getitem__(self, step: int) -> Example | str:
        recipe = self.recipe
        positions = range(step * recipe.batch_size, (step + 1) * recipe.batch_size)
        try:
            x, y = self.examples.batch(
                [self._example_at(p) for p in positions[self.process :: self.processes]]
            )
        except LrdError as error:
            return str(error)  # a loader process would wrap the message in a traceback
        if recipe.augmentation != "none":
            seed = _seed(recipe.seed, self.member, _AUGMENTATION, step, self.process)
            y = augment(y, recipe.augmentation, torch.Generator().manual_seed(seed))
            x = recipe.task.input_from(y)
        return x, recipe.task.select(y)


def _optimisers(network: Network, learning_rate: float) -> list[Optimizer]:
    kernels = [p for name, p in network.trunk.named_parameters() if p.ndim == 4 and name.endswith("weight")]
    others = [p for p in network.parameters() if not any(p is kernel for kernel in kernels)]
    adam = torch.optim.AdamW(others, learning_rate, betas=(0.9, 0.95), weight_decay=0)
    return [Muon(kernels, learning_rate, _WEIGHT_DECAY), adam]


def _loss(output: NetworkOutput, target: Tensor, progress: float, recipe: Recipe) -> Tensor:
    weights = loss_weights(progress, recipe.schedule)
    loc, factor, diag = output.low_rank
    residual = target - loc.detach()
    loss = scheduled_loss(output.low_rank, target, weights, recipe.architecture.reference_variance)
    if not recipe.architecture.rank:
        return loss
    # The joint density hardly minds a factor that is twice too long, but each pixel's interval does.
    marginal = diagonal_nll(residual, diag.detach() + factor.square().sum(-1))
    baseline = diagonal_nll(residual, output.diagonal.cov_diag)
    return (
        loss
        + weights.joint * (_MARGINAL_WEIGHT * marginal + _DIAGONAL_HEAD_WEIGHT * baseline)
        + weights.diagonal * baseline
    )


def _train_network(
    recipe: Recipe,
    examples: Examples,
    folder: Path,
    member: int,
    fabric: Fabric,
    checkpoint_every: int,
    workers: int,
) -> Network:
    with torch.random.fork_rng([]):
        torch.manual_seed(_seed(recipe.seed, member, _INITIALISATION))
        network = Network(recipe.task, recipe.architecture).to(fabric.device)
    optimisers = _optimisers(network, recipe.learning_rate)
    path, run = checkpoints.checkpoint_path(folder, member), _run(recipe, examples)
    saved = checkpoints.restore(path, run, network, optimisers)
    distributed = fabric.setup_module(network)

    steps = range(saved, recipe.steps)
    batches = _Batches(recipe, examples, member, fabric.global_rank, fabric.world_size)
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
            progress = step / recipe.steps
            noise = torch.Generator().manual_seed(
                _seed(recipe.seed, member, _WEIGHT_NOISE, step, fabric.global_rank)
            )
            loss = _loss(distributed(x, noise), target, progress, recipe)
            loss = loss + network.kl() / (len(examples) * target.shape[1])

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
                optimiser.param_groups[0]["lr"] = recipe.learning_rate * min(
                    (step + 1) / _WARM_UP_STEPS, 1, 2 - 2 * progress
                )
                optimiser.step()
            bar.set_postfix(loss=f"{float(loss.detach()):.3f}", refresh=False)
    if not all(weight.isfinite().all() for weight in network.parameters()):
        raise LrdError("the last step left weights that are not finite. Try a lower learning rate")
    if fabric.is_global_zero and member + 1 < recipe.architecture.network_count:
        checkpoints.save(path, run, recipe.steps, network, optimisers)
    return network


def start_fabric(accelerator: str = "auto", devices: int = 1, nodes: int = 1) -> Fabric:
    logging.getLogger("lightning_fabric").setLevel(logging.WARNING)
    if accelerator == "auto":
        # Apple's GPUs lack float64, so the loss would shuttle to the CPU: they are used only on request.
        accelerator = "cuda" if torch.cuda.is_available() else "cpu"
    try:
        fabric = Fabric(accelerator=accelerator, devices=devices, num_nodes=nodes)
    except (RuntimeError, MisconfigurationException) as error:
        raise LrdError(f"cannot use {devices} {accelerator} device(s): {error}") from None
    fabric.launch()
    return fabric


def _run(recipe: Recipe, examples: Examples) -> dict[str, Any]:
    """What must not change between a run and its resumption."""
    return storage.describe(recipe) | {"data": {"training_examples": len(examples)}}


def train(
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
    run, card = _run(recipe, examples), folder / storage.CARD
    if card.exists():
        with files.reading(card, "model card"):
            checkpoints.require_same_run(storage.read_card(folder), run)
        return
    members = range(recipe.architecture.network_count)
    networks = [
        _train_network(recipe, examples, folder, m, fabric, checkpoint_every, workers) for m in members
    ]
    if fabric.is_global_zero:
        for member, network in enumerate(networks):
            storage.write_network(folder, member, network)
        storage.write_card(folder, recipe, {**details, "data": {**details.get("data", {}), **run["data"]}})
        for member in members:
            checkpoints.checkpoint_path(folder, member).unlink(missing_ok=True)
    fabric.barrier()
