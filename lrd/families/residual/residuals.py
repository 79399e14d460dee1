"""One pass of a frozen network over the data, which is all that `fit` needs of it."""

import hashlib
import math
from collections.abc import Iterator
from dataclasses import dataclass
from typing import Any

import torch
from torch import Tensor
from tqdm import tqdm

from lrd.data.files import stored_bytes
from lrd.data.masks import as_labels
from lrd.data.rows import batches_in, count_in
from lrd.errors import LrdError
from lrd.families.frozen import Frozen
from lrd.families.residual.head import HeadDesign, MeasuredHead
from lrd.nn.axes import Axes, ChannelAxis
from lrd.storage import checkpoints
from lrd.tasks.fitted import Fitted, FittedMasks

FOLDS, FEWEST_EXAMPLES = 5, 8
MOST_ENTRIES = 1 << 30
_MOST_BLOCKS = 20
_UNITS = (1e-30, 1e30)


@dataclass
class Residuals:
    """What the head reads of each example, and the network's error there. All lie on the CPU."""

    task: Fitted
    maps: Tensor
    context: Tensor
    errors: Tensor
    """(n, C, *space) in each channel's `unit`, and NaN where the target or the prediction is missing.

    Beside logits, these are the labels themselves.
    """
    unit: Tensor
    usual_target: Tensor
    probe: Tensor
    """A made-up input, to recognise the network by."""
    digest: str
    """Of the inputs and the targets. The network's outputs may round differently from run to run."""

    @property
    def folds(self) -> list[Tensor]:
        """The examples of each fold. Neighbours stay together, as in a time series they are alike."""
        count = len(self.errors)
        blocks = FOLDS if count < 2 * _MOST_BLOCKS else _MOST_BLOCKS
        fold_of = (((torch.arange(count) + 1) * blocks - 1) // count) % FOLDS
        return [(fold_of == fold).nonzero()[:, 0] for fold in fold_of.unique()]

    @property
    def record(self) -> dict[str, Any]:
        """For the card."""
        error_size = float(f"{self.unit.mean():.4g}")
        return {"examples": len(self.errors), "error_size": error_size, checkpoints.DIGEST: self.digest}

    def measure_into(self, head: MeasuredHead) -> None:
        """Give a new head the errors' units, and what it needs where the network gives NaN."""
        head.unit.copy_(self.unit)
        predicted = self.maps[:, : len(self.unit)].isfinite().all(0)
        head.always_predicted.copy_(
            self.task.axes.to_entries(predicted.view(1, -1)).view_as(self.usual_target)
        )
        head.usual_target.copy_(
            self.usual_target.where(~head.always_predicted, 0)
        )  # stored only where needed


class _InputStatistics:
    """Each entry's mean and spread over the inputs, from which one can be made up that is none of them."""

    def __init__(self) -> None:
        self._count = self._sum = self._squares = torch.zeros((), dtype=torch.float64)
        self._lowest, self._highest = math.inf, -math.inf

    def add(self, inputs: Tensor) -> None:
        self._is_whole, known = not inputs.is_floating_point(), inputs.isfinite()
        values = inputs.double().where(known, 0)
        self._count, self._sum = self._count + known.sum(0), self._sum + values.sum(0)
        self._squares = self._squares + values.square().sum(0)
        if known.any():
            lowest, highest = values[known].aminmax()
            self._lowest, self._highest = min(self._lowest, float(lowest)), max(self._highest, float(highest))

    def made_up_input(self) -> Tensor:
        """It lies within the inputs' range, and is NaN where they all are."""
        mean = self._sum / self._count
        stddev = (self._squares / self._count - mean.square()).clamp_min(0).sqrt()
        noise = torch.randn(mean.shape, generator=torch.Generator().manual_seed(0))
        drawn = (mean + stddev * noise).clamp(self._lowest, self._highest)
        return drawn.round() if self._is_whole else drawn


def _require_room(examples: int, entries_each: int) -> None:
    if examples * entries_each > MOST_ENTRIES:
        raise LrdError(
            f"{examples:,} examples of this size are too many to hold: fit on at most "
            f"{MOST_ENTRIES // entries_each:,} of them"
        )


def _units(errors: list[Tensor]) -> Tensor:
    """(C, 1, ...): each channel's root mean square error. One without any borrows the others'."""
    squares = sum(part.double().square().nansum(0).flatten(1).sum(1) for part in errors)
    counts = sum((~part.isnan()).sum(0).flatten(1).sum(1) for part in errors)
    unit = torch.as_tensor(squares / counts).sqrt()
    if not (unit > 0).any():
        raise LrdError("the network's outputs equal the targets, so there is no error to describe")
    unit = unit.where(unit > 0, 1e-3 * unit[unit > 0].min())
    if unit.min() < _UNITS[0] or unit.max() > _UNITS[1]:
        raise LrdError(
            f"the errors' size must lie between {_UNITS[0]:g} and {_UNITS[1]:g}; rescale the targets"
        )
    return unit.view(-1, *(1,) * (errors[0].ndim - 2))


def _look_like_masks_and_logits(targets: Tensor, outputs: Tensor) -> bool:
    is_binary = ((targets == 0) | (targets == 1) | targets.isnan()).all()
    return bool(is_binary and ((outputs < -1) | (outputs > 2)).float().mean() > 0.25)


def _predicted(frozen: Frozen, inputs: Any, targets: Any, progress: bool) -> Iterator[tuple[Tensor, ...]]:
    """Batches of inputs, targets and the network's outputs, less the examples that have no known error."""
    shapes = None
    with tqdm(
        None, "running the network", count_in(inputs), False, unit="example", disable=not progress
    ) as bar:
        for x, y in batches_in(inputs, targets):
            x, y, own = x.cpu(), y.cpu().double(), (tuple(x.shape[1:]), tuple(y.shape[1:]))
            if own != (shapes := shapes or own):
                raise LrdError(f"all inputs and targets must have the shapes {shapes}, but some have {own}")
            if y.isinf().any():
                raise LrdError("the targets have infinite entries; mark missing ones with NaN")
            mean = frozen(x, own[1]).cpu()
            mean = mean.where(mean.isfinite(), torch.nan)
            if (useful := ~(y - mean).isnan().reshape(len(y), -1).all(1)).any():
                yield x[useful], y[useful], mean[useful]
            bar.update(len(x))


def collect(
    frozen: Frozen,
    inputs: Any,
    targets: Any,
    channel_axis: ChannelAxis = "auto",
    logits: bool = False,
    progress: bool = False,
    fewest: int = FEWEST_EXAMPLES,
) -> Residuals:
    maps, contexts, errors, count, look_like_logits = [], [], [], 0, not logits
    digest, statistics = hashlib.sha256(), _InputStatistics()
    for x, y, mean in _predicted(frozen, inputs, targets, progress):
        if not count:
            task = (FittedMasks if logits else Fitted).of(x[0], Axes.of(tuple(y.shape[1:]), channel_axis))
            design = HeadDesign(task.own_input_shape, task.axes, rank=0)
            target_sum, target_count = y.new_zeros(y.shape[1:]), y.new_zeros(y.shape[1:])
        own_maps, context = design.features(x, mean)
        count += len(x)
        look_like_logits = look_like_logits and _look_like_masks_and_logits(y, mean)
        statistics.add(x)
        for values in (x, y):
            digest.update(stored_bytes(values))
        _require_room(count_in(inputs) or count, own_maps[0].numel() + task.size)
        maps.append(own_maps)
        contexts.append(context)
        errors.append(task.axes.to_grid(y.where(~mean.isnan(), mean) if logits else y - mean).float())
        target_sum += y.nansum(0)
        target_count += (~y.isnan()).sum(0)

    if count < fewest:
        raise LrdError(
            f"fitting needs {fewest} or more examples in which the target and the network's output "
            f"are not all NaN, but there are {count}. NaN in an input spreads through most networks"
        )
    if look_like_logits:
        raise LrdError(
            "the targets are all 0 or 1, and the outputs look like logits. Use `fit` with logits=True, or "
            "end the network with a sigmoid"
        )
    unit = torch.ones(1, 1, 1).double() if logits else _units(errors)
    usual = torch.zeros_like(target_sum) if logits else target_sum / target_count
    usual = usual.where(target_count >= fewest, usual.nanmean())  # a mean of very few would give them away
    scaled = as_labels(torch.cat(errors)) if logits else torch.cat(errors).div_(unit)
    return Residuals(
        task,
        torch.cat(maps),
        torch.cat(contexts),
        scaled,
        unit,
        usual,
        statistics.made_up_input(),
        digest.hexdigest()[:16],
    )
