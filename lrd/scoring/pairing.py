"""Matching any kind of prediction with its targets, one example at a time."""

import inspect
import math
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace
from itertools import cycle
from typing import Any

import numpy as np
import torch
from torch import Tensor
from torch.distributions import (
    Distribution,
    Independent,
    LowRankMultivariateNormal,
    MultivariateNormal,
    Normal,
)

from lrd.data.masks import as_indicators
from lrd.distributions import checks
from lrd.distributions.calibration import UNCALIBRATED, Calibration
from lrd.distributions.gaussian import LowRankGaussian
from lrd.distributions.labels import LabelUncertainty
from lrd.distributions.student_t import LowRankStudentT
from lrd.errors import LrdError
from lrd.scoring.forecasts import (
    RANK_BINS,
    Forecast,
    LowRankForecast,
    SampleForecast,
    forecast_of,
    sample_count,
)
from lrd.tasks.base import as_image
from lrd.uncertainty import Uncertainty

Pair = tuple[Forecast, Tensor]
"""A forecast, and its float64 truth in the output's shape."""


@dataclass
class Pairing:
    """Holds the options of `score`."""

    shape: Sequence[int] | None
    fair: bool
    generator: torch.Generator

    def pairs(self, prediction: Any, target: Any) -> Iterator[Pair]:
        if isinstance(prediction, list | tuple) and any(
            isinstance(p, Distribution | Uncertainty | LabelUncertainty) for p in prediction
        ):
            if len(prediction) != len(target):
                raise LrdError(f"there are {len(prediction)} predictions, but {len(target)} targets")
            for one, truth in zip(prediction, target, strict=True):
                yield from self.pairs(one, truth)
            return
        unknown_label = None
        if isinstance(prediction, Uncertainty):
            target = _predicted_part(target, prediction)
            unknown_label = getattr(prediction.task, "unknown_label", None)
            prediction = prediction.masks if prediction.has_labels else prediction
        target = checks.as_real("the target", target).detach().cpu().double()
        if target.isinf().any():
            raise LrdError("the target has infinite entries; mark missing ones with NaN")
        if isinstance(prediction, LabelUncertainty):  # its logits cannot be compared with a mask
            yield from self._labels(prediction, target, unknown_label)
        elif isinstance(prediction, Uncertainty):
            batch_shape = prediction.mean.shape[:-1]
            members = [prediction[at] for at in np.ndindex(batch_shape)] if batch_shape else [prediction]
            truths = self._examples(target, prediction.mean.shape[-1], len(members), prediction.shape)
            for member, truth in zip(cycle(members), truths, strict=False):
                yield forecast_of(member, self.generator), truth
        elif not isinstance(prediction, Distribution):
            yield from self._samples(checks.as_real("the samples", prediction), target, are_given=True)
        elif (low_rank := self._as_low_rank(prediction)) is not None:
            yield from self._low_ranks(low_rank, target)
        else:
            yield from self._other(prediction, target)

    def _labels(self, masks: LabelUncertainty, target: Tensor, unknown_label: int | None) -> Iterator[Pair]:
        """Drawn and true labels, as 0 and 1 for each class."""
        count, batch = sample_count(masks.logits.size), masks.logits.batch_shape
        drawn = masks.indicators(masks.sample_labels(count, self.generator.initial_seed()))
        if masks.classes == 1:
            target = as_indicators(target, 1, unknown_label)[0]
        elif checks.same_layout(target.shape, (*batch, *masks.shape)):
            labels = target.reshape((*batch, *masks.shape))
            target = as_indicators(labels, masks.classes, unknown_label, len(batch)).double()
        yield from replace(self, shape=drawn.shape[1 + len(batch) :], fair=True)._samples(drawn, target)

    def _entries_in(self, distribution: Distribution) -> int:
        """A distribution of scalars, such as `Normal`, is one example's independent entries."""
        whole = distribution.event_shape or self.shape or distribution.batch_shape
        return math.prod(whole)

    def _as_low_rank(self, given: Distribution) -> LowRankGaussian | LowRankStudentT | None:
        if isinstance(given, LowRankGaussian | LowRankStudentT):
            return given
        if isinstance(given, LowRankMultivariateNormal):
            return LowRankGaussian(given.loc, given.cov_factor, given.cov_diag)
        if isinstance(given, MultivariateNormal):
            return LowRankGaussian(given.loc, given.scale_tril.double(), torch.zeros_like(given.loc))
        base = given.base_dist if isinstance(given, Independent) else given
        if isinstance(base, Normal) and base.loc.numel() % self._entries_in(given) == 0:
            loc, scale = (t.reshape(-1, self._entries_in(given)) for t in (base.loc, base.scale))
            return LowRankGaussian(loc, loc.new_zeros(loc.shape[1], 0), scale.double().square())
        return None

    def _examples(self, target: Tensor, size: int, count: int, shape: Sequence[int] = ()) -> Tensor:
        """The target as (examples, *one output's shape). A single prediction may meet many targets."""
        own = next(
            (target.shape[i:] for i in range(target.ndim + 1) if target.shape[i:].numel() == size), None
        )
        if own is None or not target.numel() or count not in (1, target.numel() // size):
            raise LrdError(
                f"the target has shape {tuple(target.shape)}, but the prediction is for {count} "
                f"example(s) of {size} entries"
            )
        shape = self.shape or (shape if len(shape) > 1 else own)
        if math.prod(shape) != size or not _can_be_read_as(own, shape):
            raise LrdError(f"an output of shape {tuple(shape)} does not match a target of shape {tuple(own)}")
        return target.reshape(-1, *(shape or (1,)))

    def _low_ranks(self, batch: LowRankGaussian | LowRankStudentT, target: Tensor) -> Iterator[Pair]:
        batch = batch.to("cpu")
        members = [batch[at] for at in np.ndindex(batch.batch_shape)]
        truths = self._examples(target, batch.size, len(members))
        for member, truth in zip(cycle(members), truths, strict=False):
            if isinstance(member, LowRankGaussian):
                yield LowRankForecast(member, UNCALIBRATED, self.generator), truth
            else:
                tails = Calibration(df=member.df, tail_scale=float(member.scale))
                ratio = float(member.variance.sum() / member.gaussian.variance.sum())
                yield LowRankForecast(member.gaussian, tails, self.generator, spread_ratio=ratio), truth

    def _samples(self, samples: Tensor, target: Tensor, are_given: bool = False) -> Iterator[Pair]:
        if not (samples.ndim and len(samples) and _can_be_read_as(samples.shape[1:], target.shape)):
            raise LrdError(
                f"the samples have shape {tuple(samples.shape)}; wanted (n, ...) with one sample a row, "
                f"each of the target's shape {tuple(target.shape)}"
            )
        target = target if target.ndim > 1 else target.reshape(samples.shape[1:])
        truths = self._examples(target, math.prod(self.shape or target.shape), 1)
        drawn = samples.detach().cpu().reshape(len(samples), len(truths), -1)
        for own, truth in zip(drawn.unbind(1), truths, strict=True):
            own = own.double().masked_fill(truth.flatten().isnan(), 0)
            checks.require_finite("a sample", own, " where the target is known")
            yield SampleForecast(own, self.fair, bins=len(own) + 1 if are_given else RANK_BINS), truth

    def _other(self, distribution: Distribution, target: Tensor) -> Iterator[Pair]:
        """Through its own `sample` and `log_prob`."""
        size, whole = self._entries_in(distribution), distribution.batch_shape + distribution.event_shape
        truths = self._examples(target, size, whole.numel() // size)
        samples = self._draw(distribution, sample_count(size)).reshape(-1, whole.numel() // size, size)
        nlls: Sequence[float | None] = [None] * len(truths)
        if not truths.isnan().any():
            log_probs = distribution.log_prob(truths.reshape(-1, *whole).to(samples))
            nlls = (-log_probs.reshape(len(truths), -1).sum(1)).tolist()
        for number, (truth, nll) in enumerate(zip(truths, nlls, strict=True)):
            yield SampleForecast(samples[:, number % samples.shape[1]].cpu().double(), True, nll), truth

    def _draw(self, distribution: Distribution, count: int) -> Tensor:
        if "generator" in inspect.signature(distribution.sample).parameters:
            return distribution.sample((count,), generator=self.generator)  # type: ignore[call-arg]
        with torch.random.fork_rng():  # torch's own distributions draw only from the global seed
            torch.manual_seed(self.generator.initial_seed())
            return distribution.sample((count,))


def _can_be_read_as(first: Sequence[int], second: Sequence[int]) -> bool:
    """A flat vector fits any shape of its size, but channels last do not fit channels first."""
    flat = min(len(first), len(second)) <= 1
    return math.prod(first) == math.prod(second) and (flat or checks.same_layout(first, second))


def _predicted_part(target: Any, prediction: Uncertainty) -> Any:
    """Of whole true pictures, what a prediction covers: the hidden pixels, or a copy at its working size.

    Like its inputs, they may be bytes or have their channels last.
    """
    task, x = prediction.task, prediction.input
    if task is None or not (task.output_is_picture or task.hidden or task.has_working_size):
        return target
    whole = task.output_shape if x is None else (task.output_channels, *x.shape[-2:])
    target = as_image("the target", target)
    if target.shape[-3:] == (*whole[1:], whole[0]) != whole:
        target = target.movedim(-1, -3)
    if target.shape[-3:] != whole or not (task.hidden or task.has_working_size):
        return target
    return torch.stack([*map(task.checked_target, target.reshape(-1, *whole))])
