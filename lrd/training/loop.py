"""The training loop of every family: the same on one CPU and, through Lightning Fabric, on many devices."""

import math
from collections.abc import Mapping
from contextlib import nullcontext
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import torch
from torch import Tensor, nn
from torch.optim.lr_scheduler import LambdaLR
from torch.utils.data import DataLoader, Dataset
from tqdm import tqdm

from lrd.errors import LrdError
from lrd.model import Model, load
from lrd.network import BaseNetwork
from lrd.storage import checkpoints, folders
from lrd.training.objective import INITIALISATION, Objective, seed_for


class _Batches(Dataset):
    """An objective's batches by step, so that a `DataLoader` can read ahead."""

    def __init__(self, objective: Objective) -> None:
        self.objective = objective

    def __getitem__(self, step: int) -> Any:
        try:
            return self.objective.batch(step)
        except LrdError as error:
            return str(error)  # a worker process would wrap the message in a traceback


class _Loss(nn.Module):
    """An objective's loss as a module, which is what torch needs to average gradients over processes."""

    def __init__(self, objective: Objective) -> None:
        super().__init__()
        self.objective, self.network = objective, objective.network

    def forward(self, batch: Any, step: int) -> Tensor:
        return self.objective.loss(batch, step)


@dataclass(frozen=True)
class Trainer:
    """Trains into `folder`, and resumes from its checkpoints. Without a folder, nothing is written."""

    folder: Path | None
    checkpoint_every: int = 100
    workers: int = 0
    progress: bool = True

    def train(self, objective: Objective, details: Mapping[str, Any] | None = None) -> Model:
        """The model that the objective gives. `details` go into its card."""
        if self.folder is None:
            return self._trained_model(objective, details or {})
        writes = objective.fabric.is_global_zero
        with folders.locked(self.folder) if writes else nullcontext():
            count = objective.architecture.network_count
            is_finished = checkpoints.is_finished(self.folder, objective.run, count)
            objective.fabric.barrier()  # every process has looked before any writes
            if is_finished:
                model = load(self.folder, **objective.attachments)
            else:
                model = self._trained_model(objective, details or {})
                if writes:
                    model.save(self.folder, overwrite=True)  # in place of the checkpoints
            if writes:
                objective.clean_up()
        objective.fabric.barrier()
        return model

    def _trained_model(self, objective: Objective, details: Mapping[str, Any]) -> Model:
        members = range(objective.architecture.network_count)
        networks = [self._train_network(objective, member).eval() for member in members]
        data = {**details.get("data", {}), **objective.run["data"]}
        return objective.model(networks, {**objective.run, **details, "data": data})

    def _train_network(self, objective: Objective, member: int) -> BaseNetwork:
        fabric = objective.fabric
        with torch.random.fork_rng([]):
            torch.manual_seed(seed_for(objective.seed, member, INITIALISATION))
            state = objective.start(member)
        network, optimisers = objective.network, objective.optimisers()
        path = None if self.folder is None else checkpoints.checkpoint_path(self.folder, member)
        first = saved = done = (
            0 if path is None else checkpoints.restore(path, objective.run, state, optimisers)
        )
        schedules = [LambdaLR(own, lambda count: objective.rate_share(first + count)) for own in optimisers]
        loss_of = fabric.setup_module(_Loss(objective))

        def save_checkpoint() -> None:
            nonlocal saved
            if path is not None and done > saved:
                saved = done
                if fabric.is_global_zero:
                    checkpoints.save(path, objective.run, done, state, optimisers)

        steps = range(first, objective.steps)
        batches = DataLoader(
            _Batches(objective), None, sampler=steps, num_workers=self.workers, generator=torch.Generator()
        )
        members = objective.architecture.network_count
        label = "training" if members == 1 else f"network {member + 1} of {members}"
        quiet = not (self.progress and fabric.is_global_zero)
        with tqdm(
            batches, label, objective.steps, initial=first, unit="step", mininterval=2, disable=quiet
        ) as bar:
            for batch in bar:
                if objective.stops_early():
                    bar.total = done
                    break
                if isinstance(batch, str):
                    raise LrdError(batch)
                loss = loss_of(fabric.to_device(batch), done)
                network.zero_grad()
                fabric.backward(loss)
                gradient_norm = torch.nn.utils.clip_grad_norm_(network.parameters(), 1.0)
                both = fabric.all_reduce(torch.stack([loss.detach(), gradient_norm.to(loss)]))
                mean_loss, mean_norm = torch.as_tensor(both).tolist()  # in one wait for the device
                if not math.isfinite(mean_loss + mean_norm):
                    kept = f"{path} keeps step {saved}" if saved else "no checkpoint had been written"
                    raise LrdError(f"the loss is not finite at step {done + 1}; {kept}. {objective.advice}")
                # Only weights that have just given a finite loss are worth keeping.
                if done % self.checkpoint_every == 0:
                    save_checkpoint()

                for optimiser in optimisers:
                    optimiser.step()
                done += 1
                objective.after_step(done)
                for schedule in schedules:
                    schedule.step()
                bar.set_postfix(loss=f"{mean_loss:.3f}", refresh=False)
        if not all(weight.isfinite().all() for weight in network.parameters()):
            raise LrdError(f"the last step left weights that are not finite. {objective.advice}")
        save_checkpoint()
        return objective.trained(done)
