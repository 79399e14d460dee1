"""How the head of `fit` is trained, beside real values and beside logits."""

import copy
import math
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import asdict
from typing import TYPE_CHECKING, Any, Literal, cast

import numpy as np
import torch
from torch import Tensor, nn
from torch.optim import Adam, Optimizer

from lrd.data.masks import as_indicators
from lrd.distributions.gaussian import LowRankGaussian
from lrd.families.frozen import Frozen
from lrd.families.residual.components import (
    best_method,
    best_method_at_any_rank,
    cross_fitted,
    variance_floor,
)
from lrd.families.residual.head import ErrorComponents, ResidualHead
from lrd.families.residual.label_head import LabelHead, stride_for
from lrd.families.residual.network import ResidualArchitecture, ResidualNetwork
from lrd.families.residual.residuals import Residuals
from lrd.families.residual.windows import columns_with_room, taken
from lrd.model import Model
from lrd.network import BaseNetwork
from lrd.posterior.combining import Parts
from lrd.scoring.calibration import calibrate
from lrd.storage import cards
from lrd.training.objective import AUGMENTATION, ORDER, Objective, seed_for
from lrd.training.optimisers import ADAM_BETAS
from lrd.uncertainty import Uncertainty

if TYPE_CHECKING:
    from lightning_fabric import Fabric

_LEARNING_RATE, _WARM_UP_STEPS = 0.004, 10
_ENTRIES_PER_BATCH, _SMALLEST_BATCH, _LARGEST_BATCH = 1 << 15, 2, 128
STEPS_PER_CHECK, _BATCHES_PER_CHECK, _PATIENCE, _LEAST_GAIN = 40, 16, 4, 0.002
_EXAMPLES_TO_LEARN_TEMPLATES = 2000  # with fewer, they move that much more slowly, as they soon overfit
_FEWEST_FOR_A_TEMPLATE = 4  # with fewer they stay, or each would learn one example's own error
_FEWEST_TO_CALIBRATE, _MOST_TO_CALIBRATE = 50, 400
_LABEL_RANKS, _RANK_OF_A_FULL_BATCH = (32, 256), 64

RankChoice = int | Literal["auto"]
_Predicted = tuple[Tensor, Tensor, Tensor, Tensor]
"""The mean, factor, diagonal and target of some examples."""


class _EarlyStopping(nn.Module):
    """The head, its best weights yet, their held-out loss, and how many checks have not bettered it."""

    best_loss: Tensor
    setbacks: Tensor

    def __init__(self, head: nn.Module) -> None:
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
    """The last fold is held out, to stop early and to calibrate."""

    advice = "Look for extreme targets"
    architecture: ResidualArchitecture
    network: ResidualNetwork

    def __init__(
        self, rank: RankChoice, data: Residuals, frozen: Frozen, steps: int, seed: int, fabric: "Fabric"
    ) -> None:
        self.data, self.frozen, self.folds = data, frozen, data.folds
        architecture = self._architecture(rank, seed)
        super().__init__(architecture, steps, seed, fabric)
        # A step costs about as much whatever the size and the rank.
        entries = data.task.size // (architecture.stride or 1) ** (data.errors.ndim - 2)
        entries *= max(architecture.rank // _RANK_OF_A_FULL_BATCH, 1)
        batch_size = min(max(_ENTRIES_PER_BATCH // max(entries, 1), _SMALLEST_BATCH), _LARGEST_BATCH)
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
        self.network = self.architecture.build(self.data.task)
        head = self.head = self._measured_head()
        head.standardise_by(self.data.maps, self.data.context)
        self.network.to(self.device)
        self.stopping = _EarlyStopping(head).to(self.device)
        self._check()
        return self.stopping

    def _architecture(self, rank: RankChoice, seed: int) -> ResidualArchitecture:
        raise NotImplementedError

    def _measured_head(self) -> ResidualHead | LabelHead:
        """The new network's, with what is known before training."""
        raise NotImplementedError

    def _predicted(self, fold: int, chosen: Any, step: int | None = None) -> _Predicted:
        """For a training step, or without one for a check."""
        raise NotImplementedError

    def _whole(self, fold: int, chosen: Any) -> _Predicted:
        """Over all the entries, for calibration."""
        raise NotImplementedError

    def _rows(self, chosen: Any) -> Iterator[Tensor]:
        return (
            rows[chosen].to(self.device) for rows in (self.data.maps, self.data.context, self.data.errors)
        )

    def rate_share(self, step: int) -> float:
        return min((step + 1) / _WARM_UP_STEPS, 1) / 2 ** int(self.stopping.setbacks)

    def batch(self, step: int) -> tuple[int, list[int]]:
        """A fold, and some of its examples."""
        fold, rng = step % (len(self.folds) - 1), np.random.default_rng(seed_for(self.seed, ORDER, step))
        order = self.folds[fold][rng.permutation(len(self.folds[fold]))]
        return fold, order[(self.process * self.share + torch.arange(self.share)) % len(order)].tolist()

    def loss(self, batch: tuple[int, Any], step: int | None) -> Tensor:
        return self.data.task.likelihood.covariance_loss(*self._predicted(*batch, step))

    @torch.no_grad()
    def _check(self) -> None:
        chosen = _spread(self.folds[-1], _BATCHES_PER_CHECK * self.share * self.processes)
        losses = [len(part) * self.loss((-1, part), None) for part in chosen.split(self.share)]
        # Averaged over the processes, so that they all stop together.
        mean = self.fabric.all_reduce(torch.stack(losses).sum() / len(chosen))
        self.stopping.record(float(torch.as_tensor(mean)))

    def after_step(self, steps_done: int) -> None:
        if steps_done % STEPS_PER_CHECK == 0 or steps_done == self.steps:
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

    @torch.no_grad()
    def _held_out_predictions(self) -> Iterator[tuple[Uncertainty, Uncertainty, Tensor]]:
        """Of the held-out fold. If that is small the others join it, each without its own components."""
        task, enough = self.data.task, len(self.folds[-1]) >= _FEWEST_TO_CALIBRATE
        for fold in [-1] if enough else range(len(self.folds)):
            for chosen in _spread(self.folds[fold], _MOST_TO_CALIBRATE).split(self.share):
                loc, factor, diag, targets = self._whole(fold, chosen)
                loc, factor, diag = map(task.axes.to_entries, (loc, factor, diag))
                batch = LowRankGaussian(loc, factor, diag)
                for gaussian, target in zip(batch, task.axes.to_entries(targets.flatten(1)), strict=True):
                    prediction = Uncertainty(Parts.of(gaussian), task=task)
                    yield prediction, prediction.with_rank(0), target


class ValueObjective(ResidualObjective):
    """Every fold meets the principal components of the others. The target is the error about 0."""

    head: ResidualHead

    def _architecture(self, rank: RankChoice, seed: int) -> ResidualArchitecture:
        errors, folds = self.data.errors, self.folds
        if rank == "auto":
            self.method = best_method_at_any_rank(errors, folds, seed)
        else:
            self.method = best_method(errors, folds, [rank], seed)
        return ResidualArchitecture(rank=self.method.rank)

    def _measured_head(self) -> ResidualHead:
        head, errors = cast(ResidualHead, self.network.errors), self.data.errors
        self.data.measure_into(head)
        whole, by_fold = cross_fitted(errors, self.folds, self.method)
        head.floor = variance_floor(errors)
        head.stddev, head.templates, head.unexplained = (part.clone() for part in whole)
        self.components: list[ErrorComponents] = self.fabric.to_device(by_fold)
        return head

    def optimisers(self) -> list[Optimizer]:
        head = self.head
        others = [weight for weight in head.parameters() if weight is not head.template_change]
        count = len(self.data.errors)
        is_enough = count >= _FEWEST_FOR_A_TEMPLATE * self.architecture.rank
        template_rate = _LEARNING_RATE * min(1.0, count / _EXAMPLES_TO_LEARN_TEMPLATES) if is_enough else 0.0
        templates: dict[str, Any] = {"params": [head.template_change], "lr": template_rate}
        return [Adam([{"params": others}, templates], _LEARNING_RATE, ADAM_BETAS)]

    def _predicted(self, fold: int, chosen: Any, step: int | None = None) -> _Predicted:
        maps, context, errors = self._rows(chosen)
        factor, diag = self.head(maps, context, self.components[fold])
        return torch.zeros_like(diag), factor, diag, errors

    def _whole(self, fold: int, chosen: Any) -> _Predicted:
        """In the user's units, since a calibration's gains go by the size of a prediction's spread."""
        loc, factor, diag, errors = self._predicted(fold, chosen)
        unit = self.data.unit.to(errors.device, torch.float64)
        each = unit.expand_as(errors[0]).flatten()
        return loc * each, factor * each[:, None], diag * each.square(), errors * unit


class LabelObjective(ResidualObjective):
    """A step sees one pixel of each cell of the head's grid. The first of the maps are the logits."""

    head: LabelHead

    def _architecture(self, rank: RankChoice, seed: int) -> ResidualArchitecture:
        task, (fewest, most) = self.data.task, _LABEL_RANKS
        enough = min(max(task.classes, fewest), most, columns_with_room(task.size))
        return ResidualArchitecture(
            rank=enough if rank == "auto" else rank, stride=stride_for(task.axes.grid)
        )

    def _measured_head(self) -> LabelHead:
        head = cast(LabelHead, self.network.errors)
        head.always_predicted.fill_(not self.data.maps[:, 0].isnan().any())
        return head

    def optimisers(self) -> list[Optimizer]:
        return [Adam(self.head.parameters(), _LEARNING_RATE, ADAM_BETAS)]

    def _logits_and_truth(self, maps: Tensor, labels: Tensor) -> tuple[Tensor, Tensor]:
        classes = self.head.classes
        return maps[:, :classes].flatten(2).nan_to_num().float(), as_indicators(labels[:, 0], classes, axis=1)

    def _predicted(self, fold: int, chosen: Any, step: int | None = None) -> _Predicted:
        maps, context, labels = self._rows(chosen)
        rng, lattice = np.random.default_rng(seed_for(self.seed, AUGMENTATION, step or 0)), []
        for side, cells in zip(maps.shape[2:], self.head.cells(maps.shape[2:]), strict=True):
            offset = side // 2 if step is None else int(rng.integers(side))
            lattice.append((torch.arange(cells, device=self.device) * side + offset) // cells)
        logits, truth = self._logits_and_truth(taken(maps, lattice), taken(labels, lattice))
        factor, diag = self.head(maps, context)
        return self.head.unbiased(logits).flatten(1), factor, diag, truth

    def _whole(self, fold: int, chosen: Any) -> _Predicted:
        maps, context, labels = self._rows(chosen)
        logits, truth = self._logits_and_truth(maps, labels)
        return logits.flatten(1), *self.head.covariance(maps, context), truth


def _spread(examples: Tensor, most: int) -> Tensor:
    """At most so many of them, evenly spaced."""
    return examples[torch.linspace(0, len(examples) - 1, min(len(examples), most)).long()]
