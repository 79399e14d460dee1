"""A prediction's distribution, in its aleatoric and epistemic parts."""

import math
from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any

import numpy as np
import torch
from propcache import cached_property
from torch import Tensor

from lrd.data.decoding import StoredPicture, decode
from lrd.data.encoding import encode
from lrd.data.files import write_atomically
from lrd.data.options import ValueRange
from lrd.distributions import checks
from lrd.distributions.calibration import UNCALIBRATED, Calibration, LowRankDistribution
from lrd.distributions.gaussian import LowRankGaussian
from lrd.distributions.labels import AREA_SAMPLES, Label, LabelUncertainty
from lrd.distributions.mixture import LowRankMixture
from lrd.errors import LrdError, require_count
from lrd.posterior.combining import PARTS, Parts, Rank, combine_draws, part_ranks
from lrd.tasks import Task


class _NoLabelsError(LrdError, AttributeError):
    """Also an `AttributeError`, so that `hasattr` and a notebook's completion work."""


@dataclass(frozen=True, repr=False, eq=False)
class Uncertainty:
    """What every model predicts: a joint distribution and its two parts, each truncated when first read.

    Some predictions also have a `mixture`, or are of masks and have `labels`.
    """

    parts: Parts
    rank: Rank = None
    update_diagonal: bool = True
    calibration: Calibration = UNCALIBRATED
    """It scales each part once that is truncated, and sets the tails and the intervals' widths."""
    task: Task | None = None
    """Says what the entries mean, and where they lie in the picture. `combine` knows no task."""
    input: Tensor | None = None
    """What the model was given, at its full size."""
    output_shape: tuple[int, ...] | None = None
    """Stands in for the task's shape of the result."""
    predict_again: Callable[[Rank, bool], Parts] | None = None
    """Draws the same weight samples for another `rank` and `update_diagonal`."""

    def __post_init__(self) -> None:
        part_ranks(self.rank)

    def __repr__(self) -> str:
        batch = f", batch_shape={tuple(self.mean.shape[:-1])}" if self.mean.ndim > 1 else ""
        return f"Uncertainty(shape={self.shape}, rank={self.rank}{batch})"

    # Its distributions.

    @property
    def mean(self) -> Tensor:
        """(S,): the mean that all three parts share. Reading it truncates nothing."""
        return self.parts.mean

    def _part(self, name: str) -> LowRankGaussian:
        # A calibration scales the factor and the diagonal differently, so it comes after the truncation.
        truncated = self.parts.gaussian(name, self.rank, self.update_diagonal)
        if self.parts.upsampled is None:
            return self.calibration.scale(truncated)
        return self.parts.upsampled.in_pixels(truncated, self.calibration)

    @cached_property
    def aleatoric(self) -> LowRankGaussian:
        """The noise that the networks themselves predict: the mean of their covariances."""
        return self._part("aleatoric")

    @cached_property
    def epistemic(self) -> LowRankGaussian:
        """The networks' disagreement: the covariance of their means. Usually singular."""
        return self._part("epistemic")

    @cached_property
    def joint(self) -> LowRankGaussian:
        """The sum of both covariances (Eq. 2)."""
        return self._part("joint")

    @cached_property
    def mixture(self) -> LowRankMixture | None:
        """The mixture whose moments `joint` matches, if there is one. It is whole, whatever the rank."""
        plain = self.parts.mixture
        if plain is None or (scaled := self.calibration.scale(plain.gaussians)) is plain.components:
            return plain
        # The components' distances from the mean are columns of the moment match, and are scaled as such.
        loc = plain.mean.unsqueeze(-2).lerp(scaled.loc, self.calibration.factor_scale)
        components = LowRankGaussian(loc, scaled.cov_factor, scaled.cov_diag)
        return LowRankMixture(components, logits=plain.log_weights, labels=plain.labels)

    @property
    def distribution(self) -> LowRankDistribution:
        """The model's best, which `score` rates: `mixture` or else `joint`, with any calibrated tails."""
        return self.calibration.with_tails(self.mixture or self.joint)

    # In the output's own shape.

    @property
    def shape(self) -> tuple[int, ...]:
        """One output's own shape, whose entries the distributions hold in row-major order."""
        if self.output_shape is not None:
            return self.output_shape
        return (self.mean.shape[-1],) if self.task is None else self.task.result_shape

    @property
    def shaped(self) -> "Shaped":
        """The mean, standard deviation, samples and quantiles in that shape."""
        return Shaped(self.joint, self.distribution, self.calibration, self.shape)

    def interval(self, level: float = 0.9) -> tuple[Tensor, Tensor]:
        """The ends of each entry's central interval, in the output's shape. Conformal, once calibrated."""
        mean, half = self.shaped.mean, float(self.calibration.half_width(level)) * self.shaped.stddev
        return mean - half, mean + half

    def region_interval(self, region: Any, level: float = 0.9) -> tuple[Tensor, Tensor]:
        """The same for the mean over a mask of the output's shape, or over each of a stack of masks."""
        region = np.ma.filled(region, 0) if checks.is_masked(region) else region
        weights = self.shaped.flatten("the region", region)
        if (weights < 0).any() or not weights.any(-1).all():
            raise LrdError("a region is a mask or non-negative weights, with at least one entry chosen")
        weights = weights / weights.sum(-1, keepdim=True)
        average, sizes = self.joint.linear(weights), 1 / weights.square().sum(-1)
        widths = self.calibration.half_width(level, sizes.numpy(force=True))
        half = average.stddev * average.stddev.new_tensor(widths)
        return average.mean - half, average.mean + half

    def full_size(self, values: Tensor | None = None) -> Tensor:
        """The mean, or any (S,) `values` such as a sample, as the whole output at the input's own size."""
        if self.mean.ndim > 1:
            raise LrdError("full_size takes one prediction, but this is a batch; pick one, as in u[0]")
        values = (self.mean if values is None else checks.as_real("values", values)).detach().cpu().float()
        if values.shape != self.mean.shape:
            raise LrdError(
                f"values has shape {tuple(values.shape)}; wanted ({len(self.mean)},), like the mean"
            )
        whole = values if self.task is None else self.task.full_size(values, self.input)
        return whole.reshape(self.shape) if whole.numel() == len(values) else whole

    def save_picture(
        self,
        path: Path | str,
        values: Tensor | None = None,
        *,
        like: Path | str | bytes | StoredPicture | None = None,
        value_range: ValueRange | None = None,
    ) -> None:
        """Write `full_size(values)` as PNG, TIFF, WebP or JPEG.

        `like` is the file that the input was read from, with `value_range` if one was stated. Its colour
        profile, bit depth, resolution and transparency are kept, and its values wherever none were predicted.
        """
        if self.task is None or self.input is None or not self.task.output_is_picture:
            raise LrdError("this prediction is not of a picture; full_size() gives its values")
        original = (
            like if like is None or isinstance(like, StoredPicture) else decode(like, None, value_range)
        )
        content = encode(self.full_size(values), Path(path), original, self.task.holes_of(self.input))
        write_atomically(Path(path), content)

    # Masks.

    @property
    def has_labels(self) -> bool:
        """Whether its Gaussians are over the logits of a mask."""
        return self.task is not None and self.task.likelihood.has_labels

    @cached_property
    def masks(self) -> LabelUncertainty:
        """The distribution of whole label maps: that of `joint`, with each class's calibrated bias."""
        if self.task is None or not self.has_labels:
            raise _NoLabelsError("this prediction is of real values, so it has no labels or areas")
        shape = self.shape if self.task.classes == 1 else self.shape[1:]
        return LabelUncertainty.of(self.joint, shape, self.calibration.class_biases)

    @property
    def labels(self) -> Tensor:
        """The label map of the mean logits. A mask's is of booleans."""
        return self.masks.labels

    @property
    def probability(self) -> Tensor:
        """(C, ...): each class's chance at each pixel. For a mask it is the foreground's, with no C."""
        return self.masks.probability

    def sample_labels(self, count: int = 1, seed: int = 0) -> Tensor:
        """(count, ...) whole label maps."""
        return self.masks.sample_labels(count, seed)

    def sample_areas(
        self, region: Any = None, count: int = AREA_SAMPLES, seed: int = 0, label: Label = None
    ) -> Tensor:
        """(count,) areas in pixels of a `label`, or of a list of them, in the whole map or within a mask.

        Without a label it is the foreground's, or (count, C) for several classes.
        """
        return self.masks.sample_areas(region, count, seed, label)

    def area_interval(
        self, level: float = 0.9, region: Any = None, seed: int = 0, label: Label = None
    ) -> tuple[Tensor, Tensor]:
        """The ends of that area's central interval."""
        return self.masks.area_interval(level, region, seed, label)

    def ratio_interval(
        self, label: Label, other: Label, level: float = 0.9, region: Any = None, seed: int = 0
    ) -> tuple[Tensor, Tensor]:
        """The same for the area of `label` over that of `other`."""
        return self.masks.ratio_interval(label, other, level, region, seed)

    # Other predictions made from it.

    def _changed(self, change: Callable[[Parts], Parts], **fields: Any) -> "Uncertainty":
        """With `change` applied to its parts, and to any that are predicted again."""
        again = self.predict_again
        changed_again = again and (lambda rank, update: change(again(rank, update)))
        return replace(self, parts=change(self.parts), predict_again=changed_again, **fields)

    def __getitem__(self, members: Any) -> "Uncertainty":
        """One or some members of a batch."""
        if self.mean.ndim == 1:
            raise LrdError("this prediction is no batch; for some of its entries, index its `joint`")
        inputs = None if self.input is None else self.input[members]
        return self._changed(lambda parts: parts[members], input=inputs)

    def with_aleatoric(self, other: LowRankGaussian) -> "Uncertainty":
        """The same mean and epistemic part, with the covariance of `other` as the aleatoric part."""
        return self._changed(lambda parts: parts.with_aleatoric(other))

    def with_rank(self, rank: Rank, update_diagonal: bool | None = None) -> "Uncertainty":
        """The same weight samples under another truncation; see `combine`.

        `update_diagonal` stays as it was unless it is given. If columns that this needs were dropped to save
        memory, the network runs again.
        """
        update = self.update_diagonal if update_diagonal is None else update_diagonal
        parts, held = self.parts, self.parts.ranks_held
        too_few = any(wanted > have for wanted, have in zip(part_ranks(rank), held, strict=True))
        dropped_otherwise = update != self.update_diagonal and min(held) < math.inf
        if self.predict_again is not None and (too_few or dropped_otherwise):
            parts, tolerance = self.predict_again(rank, update), 1e-3 * float(self.mean.abs().mean())
            if not torch.allclose(parts.mean, self.mean, rtol=1e-3, atol=tolerance):
                raise LrdError("the network has changed since this prediction; predict again with that rank")
        return replace(self, parts=parts, rank=rank, update_diagonal=update)

    def independent(self) -> "Uncertainty":
        """`joint` with its correlations dropped, under the same tails and conformal widths."""
        parts, calibration = Parts.of(self.joint.independent()), self.calibration.without_scales()
        return replace(self, parts=parts, calibration=calibration, predict_again=None)

    def only(self, part: str) -> "Uncertainty":
        """One of the three parts as a prediction of its own, which holds no more columns than its rank.

        Every lower rank of it then takes only a small SVD.
        """
        alone = Parts.of(self.parts.gaussian(part, self.rank, self.update_diagonal))
        return replace(
            self, parts=replace(alone, upsampled=self.parts.upsampled), rank=None, predict_again=None
        )

    def marginal(self, entries: Tensor | slice, task: Task) -> "Uncertainty":
        """The prediction of some entries, in the order chosen, as that of another task."""
        gaussians: dict[str, Any] = {name: getattr(self, name).marginal(entries) for name in PARTS}
        parts = Parts(**gaussians, mixture=self.mixture and self.mixture.marginal(entries))
        return Uncertainty(parts, calibration=self.calibration.without_scales(), task=task)


@dataclass(frozen=True)
class Shaped:
    """`Uncertainty.shaped`: each result has `shape` where a distribution's would have its S entries.

    Whole outputs follow the best distribution, and single entries agree with `Uncertainty.interval`.
    """

    gaussian: LowRankGaussian
    distribution: LowRankDistribution
    calibration: Calibration
    shape: tuple[int, ...]

    def _unflatten(self, values: Tensor) -> Tensor:
        return values.reshape((*values.shape[:-1], *self.shape))

    def flatten(self, name: str, values: Any) -> Tensor:
        """Anything that broadcasts against one output, or a stack of outputs, as (..., S)."""
        tensor = checks.as_real(name, values, self.gaussian.loc.device)
        if tensor.shape == (self.gaussian.size,):
            return tensor
        stack = tensor.shape[: max(tensor.ndim - len(self.shape), 0)]
        try:
            return tensor.expand(*stack, *self.shape).reshape(*stack, -1)
        except RuntimeError:
            raise LrdError(f"{name} has shape {tuple(tensor.shape)}; wanted {self.shape}") from None

    @property
    def mean(self) -> Tensor:
        return self._unflatten(self.gaussian.mean)

    @property
    def stddev(self) -> Tensor:
        return self._unflatten(self.gaussian.stddev)

    def sample(self, count: int | tuple[int, ...] = 1, seed: int = 0) -> Tensor:
        """(count, ...) whole outputs. As in torch, `count` may be a shape."""
        shape = count if isinstance(count, tuple) else (count,)
        for side in shape:
            require_count("count", side, 1)
        require_count("seed", seed)
        return self._unflatten(self.distribution.sample(shape, torch.Generator().manual_seed(seed)))

    def directions(self, count: int = 10) -> Tensor:
        """(count, ...): the change for one standard deviation along each leading direction."""
        vectors, values = self.gaussian.directions(count)
        return self._unflatten((vectors * values.unsqueeze(-2)).movedim(-1, 0))

    def cdf(self, values: Any) -> Tensor:
        values, mean, stddev = self.flatten("the value", values), self.gaussian.mean, self.gaussian.stddev
        checks.require_vectors("the value", values, self.gaussian.size, self.gaussian.batch_shape)
        scores = torch.where((stddev == 0) & (values == mean), math.inf, (values - mean) / stddev)
        return self._unflatten(self.calibration.cdf(scores))

    def quantile(self, levels: Sequence[float] | float) -> Tensor:
        mean, stddev = self.gaussian.mean, self.gaussian.stddev
        scores = self.calibration.icdf(checks.as_real("the levels", levels)).to(mean)
        scores = scores.reshape(*scores.shape, *(1,) * mean.ndim)
        return self._unflatten(mean + torch.where(stddev > 0, scores, 0) * stddev)

    def log_prob(self, values: Any) -> Tensor:
        """The joint log density, without NaN and masked entries."""
        return self.distribution.log_prob(self.flatten("the value", values), missing="marginalize")


def combine(
    means: Tensor,
    cov_factors: Tensor | None = None,
    cov_diags: Tensor | None = None,
    rank: Rank = 64,
    *,
    update_diagonal: bool = True,
    expected: LowRankGaussian | None = None,
) -> Uncertainty:
    """Join the Gaussians that T weight samples predict.

    Args:
        means: (T, S), or (T, ..., S) for a batch.
        cov_factors: (T, S, Rw), or None for a diagonal head.
        cov_diags: (T, S), or None for networks that predict only a mean.
        rank: the columns kept by one SVD of the joint factor; a pair (aleatoric, epistemic) for separate
            SVDs; or None to keep all T (Rw + 1).
        update_diagonal: whether the dropped columns' variance moves to the diagonal (Eqs. 6 and 10).
        expected: the prediction under the expected weights. Its covariance then stands for the aleatoric
            part in place of `cov_factors` and `cov_diags` (Zepf et al., 2023).
    """
    uncertainty = Uncertainty(combine_draws(means, cov_factors, cov_diags), rank, update_diagonal)
    return uncertainty if expected is None else uncertainty.with_aleatoric(expected)
