"""Scoring each variable and lead time on its own, with weights, and with xarray's names."""

import math
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, replace
from typing import Any

import numpy as np
import torch
from torch import Tensor

from lrd.data.field import Field, broadcast, dims_of, is_xarray, stacked
from lrd.data.variables import channel_axes, entries_by, unlike_axes
from lrd.errors import LrdError
from lrd.scoring.forecasts import Forecast
from lrd.uncertainty import Uncertainty

By = int | str | Sequence[int | str] | None
_EXAMPLE_DIMS = {"time", "init_time", "valid_time", "date", "example", "sample", "batch"}


def _first(values: Any) -> Any:
    return values[0] if isinstance(values, list | tuple) and values else values


def as_arrays(
    prediction: Any, target: Any, shape: Sequence[int] | None
) -> tuple[Any, Any, Sequence[int] | None, Field | None]:
    """`score`'s arguments without xarray's names, and the field of one output if it has any."""
    first, one = _first(prediction), _first(target)
    field = first.field if isinstance(first, Uncertainty) else None
    if not is_xarray(one):
        return (stacked(prediction), target, shape, field)
    if field is None or field.container is None:
        dims = dims_of(one)
        is_batch = dims[0] in _EXAMPLE_DIMS or one[dims[0]].dtype.kind == "M"
        if shape or isinstance(first, Uncertainty):
            is_batch = dims[0] in _EXAMPLE_DIMS or stacked(one).size > math.prod(shape or first.shape)
        example = one.isel({dims[0]: 0}) if is_batch and len(dims) > 1 else one
        field, shape = Field.of(example).without_dates(), shape or stacked(example).shape
    if one is not target:
        return prediction, [field.aligned("the target", each).values for each in target], shape, field
    target = field.aligned("the target", target)
    if is_xarray(prediction):  # samples, along the dimension that the target lacks
        prediction = Field.of(target).aligned("the samples", prediction).values
    return prediction, target.values, shape, field


@dataclass(frozen=True)
class Groups:
    """The entries that share their index along `axes`."""

    axes: tuple[int, ...]
    shape: tuple[int, ...]
    """The lengths of those axes."""
    channels: tuple[int, ...]
    """The axes within one group that are known to hold channels."""
    field: Field | None

    @classmethod
    def of(
        cls, prediction: Any, forecast: Forecast, shape: Sequence[int], field: Field | None, by: By
    ) -> "Groups":
        """By the first example's forecast."""
        first = _first(prediction)
        field = field.padded_to(shape) if field and len(field.dims) <= len(shape) else None
        if isinstance(first, Uncertainty) and first.shape == shape:
            channels, variables = first.channel_axes, first.variable_axes
        else:
            channels = channel_axes(shape)
            variables = unlike_axes(forecast.mean.view(*shape), forecast.stddev.view(*shape), channels)
        if by is None:
            chosen = set(field.separate_axes if field else ())
        else:
            chosen = {_axis(one, len(shape), field) for one in ([by] if isinstance(by, int | str) else by)}
        if chosen or by is None:
            chosen |= {*variables, *(field.variable_axes if field else ())}
        axes = tuple(axis for axis in sorted(chosen) if by is not None or shape[axis] > 1)
        others = [axis for axis in range(len(shape)) if axis not in axes]
        within = tuple(number for number, axis in enumerate(others) if axis in channels)
        return cls(axes, tuple(shape[axis] for axis in axes), within, field)

    def split(
        self, forecast: Forecast, truth: Tensor, weights: Tensor
    ) -> Iterator[tuple[int, tuple[Forecast, Tensor, Tensor]]]:
        """Each group with a known entry: its forecast, its truth, and (S,) weights that average 1 there."""
        if tuple(truth.shape[axis] for axis in self.axes) != self.shape:
            raise LrdError(f"the outputs differ in their lengths along the axes {self.axes}")
        for group, entries in enumerate(entries_by(truth.shape, self.axes)):
            own_truth, own_weights = truth.take(entries), weights.take(entries)
            if (known := ~own_truth.isnan()).any():
                own = forecast.marginal(entries.flatten()) if self.axes else forecast
                yield group, (own, own_truth, own_weights.flatten() / own_weights[known].mean())

    def weights(self, weights: Any, shape: torch.Size) -> Tensor:
        """Those that `score` was given, in one output's shape."""
        if isinstance(weights, str):
            if weights != "latitude" or self.field is None:
                raise LrdError('the weights are an array, or "latitude" for a field from xarray')
            weights = self.field.cosine_of_latitude()
        values = broadcast("the weights", 1.0 if weights is None else weights, shape, self.field)
        if values.ndim > len(shape) or not (values.isfinite() & (values >= 0)).all():
            raise LrdError(
                f"the weights must be finite and not negative, for one output of shape {tuple(shape)}"
            )
        return values.cpu().double().expand(shape)

    def averaged(self, by_group: Mapping[int, list[Any]]) -> np.ndarray:
        """Each group's mean over its examples, or NaN if it had none."""
        means = {group: np.mean(values, 0) for group, values in by_group.items()}
        missing = np.full_like(next(iter(means.values())), math.nan)
        rows = [means.get(group, missing) for group in range(math.prod(self.shape))]
        return np.reshape(rows, (*self.shape, *missing.shape))

    def result(self, values: np.ndarray) -> Any:
        """As the caller gets them: plain numbers, an array, or xarray's object. A last axis holds ranks."""
        if not self.axes or self.field is None:
            return values if self.axes else values.tolist()
        dims = (*(self.field.dims[axis] for axis in self.axes), "rank")[: values.ndim]
        return replace(self.field, dims=dims).without_units().labelled(values)


def _axis(given: int | str, count: int, field: Field | None) -> int:
    if field and given in field.dims:
        return field.dims.index(str(given))
    if isinstance(given, str) or given not in range(-count, count):
        raise LrdError(f"by={given!r} is no axis of one output, which has {field.dims if field else count}")
    return given % count
