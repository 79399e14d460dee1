"""`fit`: a calibrated joint distribution for the network that you already have."""

import copy
import math
from collections.abc import Callable, Iterator, Mapping, Sequence
from dataclasses import asdict
from pathlib import Path
from typing import TYPE_CHECKING, Any, cast

import numpy as np
import torch
from torch import Tensor, nn
from torch.optim import Adam, Optimizer

from lrd.distributions.gaussian import LowRankGaussian
from lrd.errors import LrdError, require_count
from lrd.families.frozen import Frozen
from lrd.families.residual.components import cross_fitted, smooth_components, variance_floor
from lrd.families.residual.head import ErrorComponents, ResidualHead
from lrd.families.residual.network import ResidualArchitecture, ResidualNetwork
from lrd.families.residual.residuals import Residuals, collect
from lrd.model import Model
from lrd.network import BaseNetwork
from lrd.nn.axes import ChannelAxis
from lrd.posterior.combining import Parts
from lrd.scoring.calibration import calibrate
from lrd.storage import cards
from lrd.training.devices import start_fabric
from lrd.training.loop import Trainer
from lrd.training.objective import ORDER, Objective, seed_for
from lrd.training.optimisers import ADAM_BETAS
from lrd.uncertainty import Uncertainty

if TYPE_CHECKING:
    from lightning_fabric import Fabric

_LEARNING_RATE, _WARM_UP_STEPS = 0.004, 10
_ENTRIES_PER_BATCH, _SMALLEST_BATCH, _LARGEST_BATCH = 1 << 15, 2, 128
_STEPS_PER_CHECK, _BATCHES_PER_CHECK, _PATIENCE, _LEAST_GAIN = 40, 16, 4, 0.002
_EXAMPLES_TO_LEARN_TEMPLATES = 2000  # with fewer, they move that much more slowly, as they soon overfit
_FEWEST_FOR_A_TEMPLATE = 4  # with fewer they stay, or each would learn one example's own error
_FEWEST_TO_CALIBRATE, _MOST_TO_CALIBRATE = 50, 400
_MOST_TEMPLATE_ENTRIES = 1 << 27


@torch.inference_mode(False)
def fit(
    network: Callable[[Tensor], Any],
    inputs: Any,
    targets: Any = None,
    rank: int = 32,
    *,
    steps: int = 2000,
    seed: int = 0,
    logits: bool = False,
    channel_axis: ChannelAxis = "auto",
    folder: Path | str | None = None,
    progress: bool = True,
    accelerator: str = "auto",
    devices: int = 1,
    nodes: int = 1,
) -> Model:
    """Train an LR+D head for a network's errors. The network stays as it is, and its output is the mean.

    Use examples that the network was not trained on, as its errors on those are too small.

    Args:
        network: a module or a function, from a batch of inputs to a batch of outputs. It is given a
            tensor; a function that fails on that is given a NumPy array.
        inputs, targets: arrays with one example a row; or a `Dataset` or `DataLoader` of pairs, alone.
            Targets are in any units and of any shape, and NaN or masked entries are left out.
        rank: the columns of the factor. With 0 the head is diagonal.
        steps: the most to take. A fifth of the examples is held out, to stop early and to calibrate.
        logits: whether the network gives a logit for each pixel, and the targets are masks.
        channel_axis: the axis of one target that holds its channels: 0, -1 or None.
        folder: where to keep checkpoints and the finished model. The same call resumes from them.
        accelerator, devices, nodes: where the head trains, as for `lrd train`. The network runs where it is.
    """
    require_count("steps", steps)
    require_count("seed", seed)
    architecture, frozen = ResidualArchitecture(rank=rank), Frozen(network)
    fabric = start_fabric(accelerator, devices, nodes)
    data = collect(frozen, inputs, targets, channel_axis, logits, progress and fabric.is_global_zero)
    if rank * data.task.size > _MOST_TEMPLATE_ENTRIES:
        largest = _MOST_TEMPLATE_ENTRIES // data.task.size
        raise LrdError(
            f"for outputs of {data.task.size:,} entries the rank can be at most {largest}, not {rank}"
        )
    objective = ResidualObjective(architecture, data, frozen, steps, seed, fabric)
    objective.attachments["network"] = network
    trainer = Trainer(None if folder is None else Path(folder), _STEPS_PER_CHECK, progress=progress)
    with torch.enable_grad():
        return trainer.train(objective)


class _EarlyStopping(nn.Module):
    """The head, its best weights yet, their held-out loss, and how many checks have not bettered it."""

    best_loss: Tensor
    setbacks: Tensor

    def __init__(self, head: ResidualHead) -> None:
        super().__init__()
        self.head, self.best = head, copy.deepcopy(head)
        self.register_buffer("best_loss", torch.tensor(torch.finfo(torch.float32).max))
        self.register_buffer("setbacks", torch.tensor(0))

    def record(self, loss: float) -> None:
        self.setbacks += not loss < self.best_loss - _LEAST_GAIN
        if loss < self.best_loss:
            self.best_loss.fill_(loss)
            self.best.load_state_dict(self.head.state_dict())


class ResidualObjective(Objective):
    """The last fold is held out. Every fold meets the principal components of the others."""

    advice = "Look for extreme targets"
    architecture: ResidualArchitecture
    network: ResidualNetwork

    def __init__(
        self,
        architecture: ResidualArchitecture,
        data: Residuals,
        frozen: Frozen,
        steps: int,
        seed: int,
        fabric: "Fabric",
    ) -> None:
        super().__init__(architecture, steps, seed, fabric)
        self.data, self.frozen, self.folds = data, frozen, data.folds
        batch_size = min(max(_ENTRIES_PER_BATCH // data.task.size, _SMALLEST_BATCH), _LARGEST_BATCH)
        self.share = math.ceil(min(batch_size, len(self.folds[0])) / self.processes)
        self.run = cards.as_stored(
            {
                "task": asdict(data.task),
                "architecture": architecture.to_json(),
                "training": {"steps": steps, "seed": seed},
                "data": data.record,
            }
        )

    def start(self, member: int) -> nn.Module:
        data, rank = self.data, self.architecture.rank
        self.network = self.architecture.build(data.task)
        head = self.head = cast(ResidualHead, self.network.errors)
        data.measure_into(head)
        head.standardise_by(data.maps, data.context)
        if data.task.likelihood.has_labels:
            whole = smooth_components(*data.task.input_shape[1:], rank)
            by_fold = [whole] * len(self.folds)
        else:
            whole, by_fold = cross_fitted(data.errors, self.folds, rank, self.seed)
            head.floor = variance_floor(data.errors)
        head.stddev, head.templates, head.unexplained = (part.clone() for part in whole)
        self.components: list[ErrorComponents] = self.fabric.to_device(by_fold)
        self.network.to(self.device)
        self.stopping = _EarlyStopping(head).to(self.device)
        self._check()
        return self.stopping

    def optimisers(self) -> list[Optimizer]:
        head = self.head
        others = [weight for weight in head.parameters() if weight is not head.template_change]
        count = len(self.data.errors)
        is_enough = count >= _FEWEST_FOR_A_TEMPLATE * self.architecture.rank
        template_rate = _LEARNING_RATE * min(1.0, count / _EXAMPLES_TO_LEARN_TEMPLATES) if is_enough else 0.0
        groups: list[dict[str, Any]] = [
            {"params": others},
            {"params": [head.template_change], "lr": template_rate},
        ]
        return [Adam(groups, _LEARNING_RATE, ADAM_BETAS)]

    def rate_share(self, step: int) -> float:
        return min((step + 1) / _WARM_UP_STEPS, 1) / 2 ** int(self.stopping.setbacks)

    def batch(self, step: int) -> tuple[int, list[int]]:
        """A fold, and some of its examples."""
        fold, rng = step % (len(self.folds) - 1), np.random.default_rng(seed_for(self.seed, ORDER, step))
        order = self.folds[fold][rng.permutation(len(self.folds[fold]))]
        return fold, order[(self.process * self.share + torch.arange(self.share)) % len(order)].tolist()

    def _predicted(self, fold: int, chosen: Any) -> tuple[Tensor, Tensor, Tensor, Tensor]:
        """The mean, factor, diagonal and target of some examples. A real target is the error about 0."""
        held = self.data.maps, self.data.context, self.data.errors
        maps, context, target = (rows[chosen].to(self.device) for rows in held)
        factor, diag = self.head(maps, context, self.components[fold])
        if self.data.task.likelihood.has_labels:  # the first of the maps is the network's output
            return maps[:, 0].flatten(1).nan_to_num().float(), factor, diag, target
        return torch.zeros_like(diag), factor, diag, target

    def loss(self, batch: tuple[int, Any], step: int) -> Tensor:
        return self.data.task.likelihood.covariance_loss(*self._predicted(*batch))

    @torch.no_grad()
    def _check(self) -> None:
        chosen = _spread(self.folds[-1], _BATCHES_PER_CHECK * self.share * self.processes)
        losses = [len(part) * self.loss((-1, part), 0) for part in chosen.split(self.share)]
        mean = self.fabric.all_reduce(
            torch.stack(losses).sum() / len(chosen)
        )  # so that all processes stop together
        self.stopping.record(float(torch.as_tensor(mean)))

    def after_step(self, steps_done: int) -> None:
        if steps_done % _STEPS_PER_CHECK == 0 or steps_done == self.steps:
            self._check()

    def stops_early(self) -> bool:
        return bool(self.stopping.setbacks >= _PATIENCE)

    def trained(self, steps_done: int) -> BaseNetwork:
        self.steps_taken = steps_done
        self.head.load_state_dict(self.stopping.best.state_dict())
        return self.network.requires_grad_(False)

    def model(self, networks: Sequence[BaseNetwork], card: Mapping[str, Any]) -> Model:
        calibrations = calibrate(self._held_out_predictions(), self.seed)
        self.network.cpu().remember(self.frozen, self.data.probe)
        card = {**card, "training": {**card["training"], "steps_taken": self.steps_taken}}
        return super().model(networks, card).with_calibration(*calibrations)

    def _held_out_predictions(self) -> Iterator[tuple[Uncertainty, Uncertainty, Tensor]]:
        """Of the held-out fold. If that is small the others join it, each without its own components."""
        task, enough = self.data.task, len(self.folds[-1]) >= _FEWEST_TO_CALIBRATE
        for fold in [-1] if enough else range(len(self.folds)):
            for chosen in _spread(self.folds[fold], _MOST_TO_CALIBRATE).split(self.share):
                loc, factor, diag, targets = self._predicted(fold, chosen)
                loc, factor, diag = map(task.axes.to_entries, (loc, factor, diag))
                batch = LowRankGaussian(loc, factor, diag)
                for gaussian, target in zip(batch, task.axes.to_entries(targets.flatten(1)), strict=True):
                    prediction = Uncertainty(Parts.of(gaussian), task=task)
                    yield prediction, prediction.with_rank(0), target


def _spread(examples: Tensor, most: int) -> Tensor:
    """At most so many of them, evenly spaced."""
    return examples[torch.linspace(0, len(examples) - 1, min(len(examples), most)).long()]
