"""One pass of a frozen network over the data, which is all that `fit` needs of it."""

import hashlib
import math
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any, NamedTuple

import torch
from torch import Tensor
from tqdm import tqdm

from lrd.data.files import stored_bytes
from lrd.data.masks import as_classes, as_labels
from lrd.data.rows import batches_in, count_in
from lrd.errors import LrdError
from lrd.families.frozen import Frozen
from lrd.families.residual.head import HeadDesign, MeasuredHead
from lrd.families.residual.network import shape_in
from lrd.families.residual.windows import common_sides, cut, stretched, trainable
from lrd.nn.axes import Axes, ChannelAxis
from lrd.storage import checkpoints
from lrd.tasks.fitted import Fitted, FittedMasks

FOLDS, FEWEST_EXAMPLES = 5, 8
MOST_ENTRIES = 1 << 30
_MOST_BLOCKS = 20
_UNITS = (1e-30, 1e30)


@dataclass
class Residuals:
    """What the head reads of each example, and the network's error there. All lie on the CPU.

    Examples that are large, or of mixed sizes, are cut into windows of the task's size.
    """

    task: Fitted
    maps: Tensor
    context: Tensor
    errors: Tensor
    """(n, C, *space) in each channel's `unit`, and NaN where the target or the prediction is missing.

    Beside logits, these are the (n, 1, *space) labels themselves.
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
        predicted = self.task.axes.to_entries(predicted.view(1, -1)).view_as(self.usual_target)
        head.always_predicted.copy_(predicted)
        head.usual_target.copy_(self.usual_target.masked_fill(predicted, 0))  # stored only where needed


class _Statistics:
    """Each entry's mean and spread over some examples, from which one can be made up that is none of them."""

    def __init__(self) -> None:
        self._count = self._sum = self._squares = torch.zeros((), dtype=torch.float64)
        self._lowest, self._highest = math.inf, -math.inf

    def add(self, inputs: Tensor) -> None:
        if self._count.ndim and inputs.shape[1:] != self._count.shape:
            inputs = stretched(inputs, (len(inputs), *self._count.shape))
        self._is_whole, known = not inputs.is_floating_point(), inputs.isfinite()
        values = inputs.double().where(known, 0)
        self._count, self._sum = self._count + known.sum(0), self._sum + values.sum(0)
        self._squares = self._squares + values.square().sum(0)
        if known.any():
            lowest, highest = values[known].aminmax()
            self._lowest, self._highest = min(self._lowest, float(lowest)), max(self._highest, float(highest))

    def mean(self, fewest: int) -> Tensor:
        """A mean of fewer would give them away, so it is replaced by that of all the entries."""
        mean = self._sum / self._count
        return mean.where(self._count >= fewest, mean.nanmean())

    def made_up_example(self) -> Tensor:
        """It lies within their range, and is NaN where they all are."""
        mean = self._sum / self._count
        stddev = (self._squares / self._count - mean.square()).clamp_min(0).sqrt()
        noise = torch.randn(mean.shape, generator=torch.Generator().manual_seed(0))
        drawn = (mean + stddev * noise).clamp(self._lowest, self._highest)
        return drawn.round() if self._is_whole else drawn


def _units(errors: Sequence[Tensor]) -> Tensor:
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


def _look_like_probabilities(outputs: Tensor) -> bool:
    """Of (B, C, *space) outputs. As logits, a mask's would make every pixel foreground."""
    add_up = outputs.shape[1] == 1 or not ((outputs.sum(1) - 1).abs() > 0.02).any()
    return bool(add_up and not ((outputs < 0) | (outputs > 1)).any())


def _task_like(first: Fitted, x: Tensor, y: Tensor) -> Fitted:
    """That of a batch which may have another size than the first, but has the same axes and channels."""
    shape = tuple(y.shape[1:])
    if first.likelihood.has_labels and first.classes > 1:
        shape = (first.classes, *shape[1 - len(first.own_output_shape) :])
    is_like = (x.ndim - 1, len(shape)) == (len(first.own_input_shape), len(first.own_output_shape))
    if not is_like or Axes(shape, first.channel_axis).grid[0] != first.axes.grid[0]:
        raise LrdError(
            f"the examples may differ only in size, but one maps {first.own_input_shape} to "
            f"{first.own_output_shape}, and another {tuple(x.shape[1:])} to {shape}"
        )
    return first.with_shapes(x.shape[1:], shape)


def _labels(task: Fitted, y: Tensor, logits: Tensor, unknown_label: int | None) -> Tensor:
    """(B, 1, *space), and NaN where the logits are. What 255 means in masks depends on them all."""
    labels = y.reshape(len(y), 1, *task.axes.grid[1:]).float()
    labels = labels.masked_fill(task.axes.to_grid(logits).isnan().any(1, keepdim=True), torch.nan)
    return labels if task.classes == 1 else as_classes(labels, task.classes, unknown_label)


class _Batch(NamedTuple):
    maps: Tensor
    context: Tensor
    errors: Tensor


def _in_windows(batches: list[_Batch], sides: tuple[int, ...]) -> _Batch:
    """All the examples at one size, in their order. Windows with no known error are left out."""
    windows = []
    while batches:
        if (batch := batches.pop(0)).maps.shape[2:] == sides:
            windows.append(batch)
            continue
        for maps, context, errors in zip(*(part.split(1) for part in batch), strict=True):
            pieces = cut(maps, errors, sides)
            windows += [_Batch(own, context, known) for own, known in pieces if not known.isnan().all()]
    return _Batch(*map(torch.cat, zip(*windows, strict=True)))


def _window_task(tasks: list[Fitted], input_axes: tuple[int, ...]) -> Fitted:
    """Of a size that most examples have or exceed, and that is small enough to train on."""
    input_shape = list(common_sides([task.own_input_shape for task in tasks]))
    space = common_sides([task.axes.grid[1:] for task in tasks])
    sides = trainable(space) if input_axes else space
    for axis, side, whole in zip(input_axes, sides, space, strict=False):
        input_shape[axis] = -(-input_shape[axis] * side // whole)
    return tasks[0].with_shapes(input_shape, tasks[0].axes.with_space(sides).shape)


@torch.no_grad()
def collect(
    frozen: Frozen,
    inputs: Any,
    targets: Any,
    channel_axis: ChannelAxis = "auto",
    logits: bool = False,
    unknown_label: int | None = None,
    progress: bool = False,
    fewest: int = FEWEST_EXAMPLES,
) -> Residuals:
    """Run the network over the data. Examples with no known error are left out."""
    batches: list[_Batch] = []
    tasks: list[Fitted] = []
    first: Fitted | None = None
    look_like_logits, entries = not logits, 0
    digest, of_inputs, of_targets = hashlib.sha256(), _Statistics(), _Statistics()
    bar = tqdm(None, "running the network", count_in(inputs), False, unit="example", disable=not progress)
    for x, y in batches_in(inputs, targets):
        x, y = x.cpu(), y.cpu().double()
        if y.isinf().any():
            raise LrdError("the targets have infinite entries; mark missing ones with NaN")
        output = frozen.run(x)
        if first is None and logits:
            first = FittedMasks.beside(x[0], y[0], shape_in(output, len(x)), unknown_label)
        first = first or Fitted.of(x[0], Axes.of(tuple(y.shape[1:]), channel_axis))
        task, design = _task_like(first, x, y), HeadDesign(first.own_input_shape, first.axes, rank=0)
        mean = task.as_mean(frozen.mean_in(output, len(x), task.network_shape)).detach().cpu()
        mean = mean.where(mean.isfinite(), torch.nan)
        errors = _labels(task, y, mean, unknown_label) if logits else task.axes.to_grid(y - mean).float()
        bar.update(len(x))
        if not (useful := ~errors.isnan().flatten(1).all(1)).any():
            continue
        x, y, mean, errors = (rows[useful] for rows in (x, y, mean, errors))
        batches.append(_Batch(*design.features(x, mean, task.axes), errors))
        tasks += [task] * len(x)
        look_like_logits = look_like_logits and _look_like_masks_and_logits(y, mean)
        for statistics, values in ((of_inputs, x), (of_targets, y)):
            statistics.add(values)
            digest.update(stored_bytes(values))
        entries += batches[-1].maps.numel() + errors.numel()
        if (count := count_in(inputs) or len(tasks)) > (most := MOST_ENTRIES * len(tasks) // entries):
            raise LrdError(
                f"{count:,} examples of this size are too many to hold: fit on at most {most:,} of them"
            )
    bar.close()

    if len(tasks) < fewest:
        raise LrdError(
            f"fitting needs {fewest} or more examples in which the target and the network's output "
            f"are not all NaN, but there are {len(tasks)}. NaN in an input spreads through most networks"
        )
    if look_like_logits:
        raise LrdError(
            "the targets are all 0 or 1, and the outputs look like logits. Use `fit` with logits=True, or "
            "end the network with a sigmoid"
        )
    if logits and all(_look_like_probabilities(batch.maps[:, : task.classes]) for batch in batches):
        raise LrdError(
            "logits=True, but the network gives probabilities; leave out its last sigmoid or softmax"
        )
    if len({batch.maps.shape[1] for batch in batches}) > 1:
        raise LrdError("the inputs may differ in size, but not in their number of channels")
    task = _window_task(tasks, design.input_axes)
    maps, context, errors = _in_windows(batches, task.axes.grid[1:])
    if logits:
        unit, usual = torch.ones(()), torch.zeros(())
        errors = as_labels(errors, unknown_label=unknown_label) if task.classes == 1 else errors
    else:
        unit, usual = _units(errors.split(64)), stretched(of_targets.mean(fewest), task.own_output_shape)
        errors.div_(unit)
    probe = stretched(of_inputs.made_up_example(), task.own_input_shape)
    return Residuals(task, maps, context, errors, unit, usual, probe, digest.hexdigest()[:16])
