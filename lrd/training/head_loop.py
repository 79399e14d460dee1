"""Training `fit`'s head, until held-out examples stop improving."""

import copy
import math
from collections.abc import Callable, Iterator, Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any, cast

import numpy as np
import torch
from lightning_fabric import Fabric
from torch import Tensor, nn
from tqdm import tqdm

from lrd.distributions.calibration import Calibration
from lrd.distributions.gaussian import LowRankGaussian
from lrd.errors import LrdError
from lrd.nn.label_loss import covariance_label_loss
from lrd.nn.likelihood import low_rank_nll
from lrd.nn.loss import marginal_loss
from lrd.nn.residual_head import Components, ResidualHead
from lrd.scoring.calibration import calibrate
from lrd.scoring.masks import calibrate_areas
from lrd.storage import checkpoints
from lrd.training.batches import ORDER, seed_for
from lrd.training.residuals import Residuals

_LEARNING_RATE, _WARM_UP_STEPS = 0.004, 10
_ENTRIES_PER_BATCH, _SMALLEST_BATCH, _LARGEST_BATCH = 1 << 15, 2, 128
_STEPS_PER_CHECK, _BATCHES_PER_CHECK, _PATIENCE, _LEAST_GAIN = 40, 16, 4, 0.002
_EXAMPLES_TO_LEARN_TEMPLATES = 2000  # with fewer, they move that much more slowly, as they soon overfit
_LABEL_GAIN = 20  # only the few pixels near an outline can gain anything
_FEWEST_TO_CALIBRATE, _MOST_TO_CALIBRATE = 50, 400


class _Progress(nn.Module):
    """All that a checkpoint holds beside the optimiser: the head, its best weights yet, and their loss."""

    best_loss: Tensor
    setbacks: Tensor

    def __init__(self, head: ResidualHead) -> None:
        super().__init__()
        self.head, self.best = head, copy.deepcopy(head)
        self.register_buffer("best_loss", torch.tensor(torch.finfo(torch.float32).max))
        self.register_buffer("setbacks", torch.tensor(0))

    def note(self, loss: float) -> None:
        self.setbacks += not loss < self.best_loss - _LEAST_GAIN
        if loss < self.best_loss:
            self.best_loss.fill_(loss)
            self.best.load_state_dict(self.head.state_dict())


@dataclass
class HeadTraining:
    """The last fold is held out. Every fold meets the principal components of the others."""

    head: ResidualHead
    data: Residuals
    components: Sequence[Components]
    fabric: Fabric
    seed: int

    def __post_init__(self) -> None:
        self._folds, processes = self.data.folds, self.fabric.world_size
        self.components = [Components._make(self.fabric.to_device(tuple(own))) for own in self.components]
        batch_size = min(max(_ENTRIES_PER_BATCH // self.data.task.size, _SMALLEST_BATCH), _LARGEST_BATCH)
        self._share = math.ceil(min(batch_size, len(self._folds[0])) / processes)

    def _run(self, head: Callable[..., Any], fold: int, chosen: Tensor) -> tuple[Tensor, Tensor, Tensor]:
        """The errors of some examples of a fold, and the head's factor and diagonal for them."""
        held = self.data.maps, self.data.context, self.data.errors
        maps, context, errors = self.fabric.to_device([rows[chosen] for rows in held])
        return errors.flatten(1), *head(maps, context, self.components[fold])

    def _logits(self, chosen: Tensor) -> Tensor:
        """The first of the maps that the head reads is the network's output."""
        return self.data.maps[chosen, 0].flatten(1).nan_to_num().float().to(self.fabric.device)

    def _loss(self, head: Callable[..., Any], fold: int, chosen: Tensor) -> Tensor:
        errors, factor, diag = self._run(head, fold, chosen)
        if not self.data.task.has_real_targets:
            labels = errors.view(-1, *self.data.task.input_shape[1:])
            return _LABEL_GAIN * covariance_label_loss(self._logits(chosen), factor, diag, labels)
        known = ~errors.isnan() if errors.isnan().any() else None
        return low_rank_nll(errors, factor, diag, known) + marginal_loss(errors, factor, diag, known)

    @torch.no_grad()
    def _held_out_loss(self) -> float:
        chosen = _spread(self._folds[-1], _BATCHES_PER_CHECK * self._share * self.fabric.world_size)
        losses = [len(part) * self._loss(self.head, -1, part) for part in chosen.split(self._share)]
        mean = torch.stack(losses).sum() / len(chosen)
        return float(cast(Tensor, self.fabric.all_reduce(mean)))  # so that all processes stop together

    def _batch(self, step: int) -> tuple[int, Tensor]:
        fold, rng = step % (len(self._folds) - 1), np.random.default_rng(seed_for(self.seed, ORDER, step))
        order = self._folds[fold][rng.permutation(len(self._folds[fold]))]
        return fold, order[(self.fabric.global_rank * self._share + torch.arange(self._share)) % len(order)]

    def train(self, most_steps: int, checkpoint: Path | None, run: Mapping[str, Any], show: bool) -> int:
        """Leaves the head at its best, and returns the number of steps taken."""
        head, fabric = self.head.to(self.fabric.device), self.fabric
        progress = _Progress(head).to(fabric.device)
        others = [weight for weight in head.parameters() if weight is not head.template_change]
        optimiser = torch.optim.Adam(
            [{"params": others}, {"params": [head.template_change]}], betas=(0.9, 0.95)
        )
        paces = 1.0, min(1.0, len(self.data.errors) / _EXAMPLES_TO_LEARN_TEMPLATES)
        step = 0 if checkpoint is None else checkpoints.restore(checkpoint, run, progress, [optimiser])
        if not step:
            progress.note(self._held_out_loss())
        distributed = fabric.setup_module(head)

        quiet = not (show and fabric.is_global_zero)
        with tqdm(desc="fitting the head", total=most_steps, initial=step, unit="step", disable=quiet) as bar:
            while step < most_steps and progress.setbacks < _PATIENCE:
                loss = self._loss(distributed, *self._batch(step))
                optimiser.zero_grad()
                fabric.backward(loss)
                if not torch.nn.utils.clip_grad_norm_(head.parameters(), 1.0).isfinite():
                    raise LrdError(f"the loss is not finite at step {step + 1}; look for extreme targets")
                step += 1
                rate = _LEARNING_RATE * min(step / _WARM_UP_STEPS, 1) / 2 ** int(progress.setbacks)
                for group, pace in zip(optimiser.param_groups, paces, strict=True):
                    group["lr"] = rate * pace
                optimiser.step()
                bar.update()
                if step % _STEPS_PER_CHECK == 0 or step == most_steps:
                    progress.note(self._held_out_loss())
                    bar.set_postfix(held_out=f"{float(progress.best_loss):.3f}", refresh=False)
                    if checkpoint is not None and fabric.is_global_zero:
                        checkpoints.save(checkpoint, run, step, progress, [optimiser])
            bar.total = step
        head.load_state_dict(progress.best.state_dict())
        return step

    @torch.no_grad()
    def calibration(self) -> Calibration:
        """On the held-out fold. If that is small the others join it, each without its own components."""
        enough = len(self._folds[-1]) >= _FEWEST_TO_CALIBRATE
        folds, axes = [-1] if enough else range(len(self._folds)), self.data.task.axes
        is_real = self.data.task.has_real_targets

        def examples() -> Iterator[tuple[LowRankGaussian, Tensor]]:
            for fold in folds:
                for chosen in _spread(self._folds[fold], _MOST_TO_CALIBRATE).split(self._share):
                    errors, factor, diag = map(axes.to_entries, self._run(self.head, fold, chosen))
                    batch = LowRankGaussian(
                        torch.zeros_like(diag) if is_real else self._logits(chosen), factor, diag
                    )
                    yield from zip(batch, errors.reshape(len(errors), *axes.shape or (1,)), strict=True)

        return (calibrate if is_real else calibrate_areas)(examples(), self.seed)


def _spread(examples: Tensor, most: int) -> Tensor:
    """At most so many of them, evenly spaced."""
    return examples[torch.linspace(0, len(examples) - 1, min(len(examples), most)).long()]
