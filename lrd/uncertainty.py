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
from lrd.data.field import Field, broadcast, is_xarray
from lrd.data.files import write_atomically
from lrd.data.options import ValueRange
from lrd.data.variables import channel_axes, coherent_size, entries_by, unlike_axes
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
    """Made by `Model.predict` and `combine`: a joint distribution over S entries, and its two parts.

    `parts` holds the combined weight samples. When a Gaussian is first read, it is truncated by `rank` and
    `update_diagonal`, and then scaled by the `calibration`, which also sets the tails and the intervals.
    `predict_again` draws the same samples for another rank.

    Where they are known, `task` says where the entries lie, `input` is what the model was given,
    `output_shape` stands in for the task's shape, and `field` has the output's names, coordinates and units.
    If those came from xarray, results are xarray's objects. `u[i]` is a member of a batch.
    """

    parts: Parts
    rank: Rank = None
    update_diagonal: bool = True
    calibration: Calibration = UNCALIBRATED
    task: Task | None = None
    input: Tensor | None = None
    output_shape: tuple[int, ...] | None = None
    predict_again: Callable[[Rank, bool], Parts] | None = None
    field: Field | None = None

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
        if name != "epistemic":
            truncated = self.calibration.with_noise(truncated, self.shape)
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
    def channel_axes(self) -> tuple[int, ...]:
        """The axes of that shape that may hold variables."""
        named = self.field.variable_axes if self.field and not self.has_labels else ()
        stated = self.task.channel_axes if self.task and self.output_shape is None else ()
        return channel_axes(self.shape, (*named, *stated))

    @cached_property
    def variable_axes(self) -> tuple[int, ...]:
        """Those along which the unit changes, by their names or plainly by the values."""
        if self.task and (self.task.input_is_picture or self.has_labels):
            return ()
        mean, stddev = (own.reshape(-1, *self.shape)[0] for own in (self.mean, self.joint.stddev))
        named = self.field.variable_axes if self.field else ()
        found = {*unlike_axes(mean, stddev, self.channel_axes), *named}
        return tuple(axis for axis in sorted(found) if self.shape[axis] > 1)

    @property
    def shaped(self) -> "Shaped":
        """Results in the output's own shape, where a distribution's would have S entries.

        It has `mean`, `stddev`, `sample(count, seed)`, `directions(count)`, `cdf(values)`, `quantile(levels)`
        and `log_prob(values)`. Samples and densities are those of `distribution`, and quantiles agree with
        `interval`.
        """
        field = None if self.has_labels else self.field
        return Shaped(self.joint, self.distribution, self.calibration, self.shape, field)

    def interval(self, level: float = 0.9) -> tuple[Tensor, Tensor]:
        """The ends of each entry's central interval at `level`, in its shape. Conformal, once calibrated."""
        half = float(self.calibration.half_width(level)) * self.shaped.unit
        return self.shaped.unflatten(self.mean - half), self.shaped.unflatten(self.mean + half)

    def region_interval(self, region: Any, level: float = 0.9) -> tuple[Tensor, Tensor]:
        """The ends of the interval at `level` for the mean over a `region`, or over each of a stack.

        A region is a mask, or weights that are not negative, in the output's shape. One without an axis of
        variables, or of named lead times, gives an interval for each of them.
        """
        return self._linear_interval("the region", region, level, average=True)

    def sum_interval(self, weights: Any, level: float = 0.9) -> tuple[Tensor, Tensor]:
        """As `region_interval` at that `level`, for Σ wᵢ yᵢ with `weights` of any sign."""
        return self._linear_interval("the weights", weights, level, average=False)

    def _linear_interval(self, name: str, given: Any, level: float, average: bool) -> tuple[Tensor, Tensor]:
        given, field = np.ma.filled(given, 0) if checks.is_masked(given) else given, self.shaped.field
        weights = broadcast(name, given, self.shape, field).to(self.mean.device)
        checks.require_finite(name, weights, "; give the entries that are left out a weight of 0")
        count, separate = len(self.shape), {*self.variable_axes, *(field.separate_axes if field else ())}
        kept = [axis for axis in sorted(separate) if weights.shape[axis - count] < self.shape[axis]]
        stack = weights.shape[: weights.ndim - count]
        weights = weights.expand((*stack, *self.shape))
        for axis in set(self.variable_axes) - set(kept) if average else ():
            by_variable = weights.movedim(axis - count, len(stack)).reshape(*stack, self.shape[axis], -1)
            if (by_variable.any(-1).sum(-1) > 1).any():
                raise LrdError(
                    f"the region spans the variables along axis {axis}, whose units differ; leave that axis "
                    "out to get an interval for each"
                )

        ends, stddev = [], self.joint.stddev
        for entries in entries_by(self.shape, kept) if kept else [None]:
            own = weights if entries is None else weights.reshape(*stack, -1)[..., entries]
            axes = own.ndim - len(stack)
            sizes, whole = coherent_size(own, axes), own.sum_to_size((*stack, *[1] * axes))
            if average and ((own < 0).any() or not whole.all()):
                raise LrdError(
                    "a region is a mask or non-negative weights, with at least one entry chosen; "
                    "sum_interval takes any weights"
                )
            gaussian = self.joint if entries is None else self.joint.marginal(entries)
            total = gaussian.linear((own / whole if average else own).reshape(*stack, -1))
            widths = self.calibration.half_width(level, sizes) * self.calibration.gain(stddev, sizes)
            half = total.stddev * total.stddev.new_tensor(widths)
            ends.append(torch.stack([total.mean - half, total.mean + half]))
        low, high = torch.stack(ends, -1).reshape((*ends[0].shape, *(self.shape[axis] for axis in kept)))
        if field is None or not kept:
            return low, high
        field = replace(
            field if average else field.without_units(), dims=tuple(field.dims[axis] for axis in kept)
        )
        return field.labelled(low, batched=self.mean.ndim > 1), field.labelled(
            high, batched=self.mean.ndim > 1
        )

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
        """Write `full_size(values)` at `path`, as PNG, TIFF, WebP or JPEG.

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

    def _named_labels(self, values: Tensor, *leading: str, per_pixel: Sequence[str] = ()) -> Tensor:
        if self.field is None or len(self.field.dims) < len(self.masks.shape):
            return values
        field = replace(self.field, dims=(*per_pixel, *self.field.dims[-len(self.masks.shape) :]))
        return field.without_units().labelled(values, *leading, batched=self.mean.ndim > 1)

    def _pixels_in(self, region: Any) -> Any:
        """A region from xarray is matched by its names, and may leave out axes."""
        if not (self.field and is_xarray(region)):
            return region
        shape = self.masks.shape
        field = replace(self.field, dims=self.field.dims[-len(shape) :])
        mask = broadcast("the region", region, shape, field)
        return mask.expand(*mask.shape[: -len(shape)], *shape)

    @property
    def labels(self) -> Tensor:
        """The label map of the mean logits. A mask's is of booleans."""
        return self._named_labels(self.masks.labels)

    @property
    def probability(self) -> Tensor:
        """(C, ...): each class's chance at each pixel. For a mask it is the foreground's, with no C."""
        return self._named_labels(self.masks.probability, per_pixel=["class"] * (self.masks.classes > 1))

    def sample_labels(self, count: int = 1, seed: int = 0) -> Tensor:
        """`count` whole label maps along a first axis, which follow from the `seed`."""
        return self._named_labels(self.masks.sample_labels(count, seed), "sample")

    def sample_areas(
        self, region: Any = None, count: int = AREA_SAMPLES, seed: int = 0, label: Label = None
    ) -> Tensor:
        """`count` draws by `seed` of the area of a `label`, or of a list of them, in pixels or voxels.

        `region` is a mask to count within. Without a label it is the foreground's, or (count, C) for several
        classes.
        """
        return self.masks.sample_areas(self._pixels_in(region), count, seed, label)

    def area_interval(
        self, level: float = 0.9, region: Any = None, seed: int = 0, label: Label = None
    ) -> tuple[Tensor, Tensor]:
        """The central interval at `level` of `sample_areas` for that `region`, `seed` and `label`."""
        return self.masks.area_interval(level, self._pixels_in(region), seed, label)

    def ratio_interval(
        self, label: Label, other: Label, level: float = 0.9, region: Any = None, seed: int = 0
    ) -> tuple[Tensor, Tensor]:
        """The central interval at `level` for the area of `label` over that of `other`.

        Each is a class or a list of them. `region` and `seed` are as for `sample_areas`.
        """
        return self.masks.ratio_interval(label, other, level, self._pixels_in(region), seed)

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
        return self._changed(
            lambda parts: parts[members], input=inputs, field=self.field and self.field[members]
        )

    def with_aleatoric(self, other: LowRankGaussian) -> "Uncertainty":
        """The same mean and epistemic part, with the uncalibrated covariance of `other` as the aleatoric."""
        return self._changed(lambda parts: parts.with_aleatoric(other))

    def with_rank(self, rank: Rank, update_diagonal: bool | None = None) -> "Uncertainty":
        """The same weight samples truncated to another `rank`, as in `combine`.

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
        """One `part`, "joint", "aleatoric" or "epistemic", as a prediction of its own.

        It holds no more columns than its rank, so every lower rank of it takes only a small SVD.
        """
        alone = Parts.of(self.parts.gaussian(part, self.rank, self.update_diagonal))
        parts = replace(alone, upsampled=self.parts.upsampled)
        calibration = replace(self.calibration, noise=()) if part == "epistemic" else self.calibration
        return replace(self, parts=parts, rank=None, calibration=calibration, predict_again=None)

    def marginal(self, entries: Tensor | slice, task: Task) -> "Uncertainty":
        """The prediction of some entries, in the order chosen, as that of another task."""
        gaussians: dict[str, Any] = {name: getattr(self, name).marginal(entries) for name in PARTS}
        parts = Parts(**gaussians, mixture=self.mixture and self.mixture.marginal(entries))
        # Its intervals keep the widths that the whole prediction gets.
        return Uncertainty(parts, calibration=self.calibration.without_scales().at(self.joint), task=task)


@dataclass(frozen=True)
class Shaped:
    """`Uncertainty.shaped`: each result has `shape` where a distribution's would have its S entries.

    Whole outputs follow the best distribution, and single entries agree with `Uncertainty.interval`.
    """

    gaussian: LowRankGaussian
    distribution: LowRankDistribution
    calibration: Calibration
    shape: tuple[int, ...]
    field: Field | None = None

    def unflatten(self, values: Tensor, *leading: str) -> Tensor:
        """(..., S) values in that shape. For xarray, `leading` names the axes before any batch."""
        values = values.reshape((*values.shape[:-1], *self.shape))
        batched = bool(self.gaussian.batch_shape)
        return self.field.labelled(values, *leading, batched=batched) if self.field else values

    def flatten(self, name: str, values: Any) -> Tensor:
        """Anything that broadcasts against one output, or a stack of outputs, as (..., S)."""
        tensor = checks.as_real(
            name, broadcast(name, values, self.shape, self.field), self.gaussian.loc.device
        )
        stack = tensor.shape[: tensor.ndim - len(self.shape)]
        return tensor.expand((*stack, *self.shape)).reshape(*stack, -1)

    @property
    def mean(self) -> Tensor:
        return self.unflatten(self.gaussian.mean)

    @property
    def stddev(self) -> Tensor:
        return self.unflatten(self.gaussian.stddev)

    @property
    def unit(self) -> Tensor:
        """(S,): what the calibration's widths for single entries are multiples of."""
        stddev = self.gaussian.stddev
        return stddev * stddev.new_tensor(self.calibration.gain(stddev))[..., None]

    def sample(self, count: int | tuple[int, ...] = 1, seed: int = 0) -> Tensor:
        """(count, ...) whole outputs. As in torch, `count` may be a shape."""
        shape = count if isinstance(count, tuple) else (count,)
        for side in shape:
            require_count("count", side, 1)
        require_count("seed", seed)
        return self.unflatten(
            self.distribution.sample(shape, torch.Generator().manual_seed(seed)), *["sample"][: len(shape)]
        )

    def directions(self, count: int = 10) -> Tensor:
        """(count, ...): the change for one standard deviation along each leading direction."""
        vectors, values = self.gaussian.directions(count)
        return self.unflatten((vectors * values.unsqueeze(-2)).movedim(-1, 0), "direction")

    def cdf(self, values: Any) -> Tensor:
        values, mean, stddev = self.flatten("the value", values), self.gaussian.mean, self.unit
        checks.require_vectors("the value", values, self.gaussian.size, self.gaussian.batch_shape)
        scores = torch.where((stddev == 0) & (values == mean), math.inf, (values - mean) / stddev)
        return self.unflatten(self.calibration.cdf(scores))

    def quantile(self, levels: Sequence[float] | float) -> Tensor:
        mean, stddev = self.gaussian.mean, self.unit
        scores = self.calibration.icdf(checks.as_real("the levels", levels)).to(mean)
        leading, scores = ["quantile"][: scores.ndim], scores.reshape((*scores.shape, *(1,) * mean.ndim))
        return self.unflatten(mean + torch.where(stddev > 0, scores, 0) * stddev, *leading)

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
    """The `Uncertainty` of the Gaussians that T weight samples predict, however you got them.

    `means` is (T, S), or (T, ..., S) for a batch. `cov_factors` is (T, S, Rw) and `cov_diags` (T, S), and
    either may be None. `rank` is the columns kept by one SVD of the joint factor, a pair
    (aleatoric, epistemic) for separate SVDs, or None for all T (Rw + 1). With `update_diagonal`, the dropped
    columns' variance moves to the diagonal. The covariance of an `expected` Gaussian, predicted with the mean
    weights, stands for the aleatoric part if it is given (Zepf et al., 2023).
    """
    uncertainty = Uncertainty(combine_draws(means, cov_factors, cov_diags), rank, update_diagonal)
    return uncertainty if expected is None else uncertainty.with_aleatoric(expected)
