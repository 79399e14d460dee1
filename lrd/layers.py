"""A prediction that no one picture can show, as layers: variables, lead times or slices, with north up."""

import math
from dataclasses import replace
from itertools import product
from typing import Any, NamedTuple

import numpy as np
import torch
from torch import Tensor

from lrd.data.field import VARIABLE, Field
from lrd.distributions.gaussian import LowRankGaussian
from lrd.errors import LrdError
from lrd.posterior.combining import PARTS, Parts
from lrd.storage.predictions import Prediction
from lrd.tasks import Task
from lrd.uncertainty import Uncertainty

_NORTHWARD, _EASTWARD = ("lat", "latitude", "rlat"), ("lon", "longitude", "rlon")
_MOST_LAYERS, _SLICES = 6, 3


class Layer(NamedTuple):
    title: str
    units: str


def _are_label_maps(prediction: Prediction) -> bool:
    return (
        prediction.task.likelihood.has_labels and min(prediction.task.output_shape[1:]) >= Task.shortest_side
    )


def _classes(prediction: Prediction) -> int:
    return prediction.task.classes if _are_label_maps(prediction) else 1


def _layer_shape(prediction: Prediction) -> tuple[int, ...]:
    """The output's leading axes, over which its layers lie."""
    classes, shape = _classes(prediction), prediction.uncertainty.shape
    count, shape = prediction.task.output_channels // classes, shape[classes > 1 :]
    return next((shape[:n] for n in range(len(shape)) if math.prod(shape[:n]) == count), (count,))


def has_slices(prediction: Prediction) -> bool:
    """Whether the last axis of its layers runs through a volume, and not over variables or lead times."""
    u = prediction.uncertainty
    apart = (
        *(u.channel_axes if u.task else prediction.task.channel_axes),
        *(u.field.separate_axes if u.field else ()),
    )
    return u.has_labels or len(_layer_shape(prediction)) - 1 not in apart


def _text(coordinate: Any) -> str:
    value = np.asarray(coordinate)  # names and cftime's dates may be Python objects
    if value.dtype.kind == "m":
        return f"{value / np.timedelta64(1, 'h'):g} h"
    return f"{value:g}" if value.dtype.kind in "fiu" else str(value)


def layers_of(prediction: Prediction) -> list[Layer]:
    u, shape = prediction.uncertainty, _layer_shape(prediction)
    field = u.field if u.field and not u.has_labels else Field((), {}, {"": {}})
    names = []
    for axis, count in enumerate(shape):
        is_slice = axis == len(shape) - 1 and has_slices(prediction)
        dim = field.dims[axis] if field.dims else "Slice" if is_slice else "Channel" if axis == 0 else "step"
        values = np.arange(count) if (own := field.along(dim)) is None else own
        names.append([_text(v) if dim == VARIABLE else f"{dim} {_text(v)}" * (count > 1) for v in values])
    layers = []
    for parts in product(*names):
        variable = next((part for part in parts if part in field.variables), next(iter(field.variables)))
        title = ", ".join(filter(None, dict.fromkeys((variable, *parts))))
        layers.append(Layer(title, field.variables[variable].get("units", "")))
    return layers


def telling_layers(prediction: Prediction) -> list[int]:
    """Each variable at its first and last lead time, or the slices in which a volume is most in doubt."""
    u, shape = prediction.uncertainty, _layer_shape(prediction)
    numbers = np.arange(math.prod(shape)).reshape(-1, *shape[-1:] or (1,))
    if has_slices(prediction):
        chances = u.masks.probability if _are_label_maps(prediction) else None
        doubt = u.joint.variance if chances is None else chances * (1 - chances)
        by_slice = doubt.cpu().reshape(_classes(prediction) * len(numbers), numbers.shape[1], -1).sum((0, 2))
        quantiles = torch.arange(1, _SLICES + 1) / (_SLICES + 1) * by_slice.sum()
        numbers = numbers[:, torch.searchsorted(by_slice.cumsum(0), quantiles).unique().tolist()]
    elif len(shape) > 1:
        numbers = numbers[:, sorted({0, shape[-1] - 1})]
    if numbers.size > _MOST_LAYERS and len(shape) > 1:
        numbers = numbers[:, -1]
    return numbers.ravel()[:_MOST_LAYERS].tolist()


def is_one_picture(prediction: Prediction) -> bool:
    """Whether its channels are drawn together: as colours, as a flow task's motion, or as classes."""
    task, u = prediction.task, prediction.uncertainty
    if task.likelihood.has_labels:
        return _are_label_maps(prediction) and task.output_channels == task.classes
    if task.input_is_picture:
        return bool(task.style)
    are_pixels = task.value_range(float(u.mean.min()), float(u.mean.max())) in ((0, 1), (0, 255))
    is_colour = task.output_channels == 3 and are_pixels and task.output_shape[1] > 1 and not u.variable_axes
    return not u.field and (task.output_channels == 1 or is_colour)


def _north_up(field: Field | None, maps: list[Tensor]) -> tuple[Field | None, list[Tensor]]:
    """The field of the last two axes alone, and (..., H, W) maps turned so that north is up."""
    if field is None or len(field.dims) < 2 or maps[0].shape[-2] == 1:
        return None, maps
    dims = field.dims[-2:]
    if dims[0].lower() in _EASTWARD and dims[1].lower() in _NORTHWARD:
        dims, maps = dims[::-1], [own.mT for own in maps]
    coords = {dim: field.coords[dim] for dim in dims if field.along(dim) is not None}
    for axis, dim in enumerate(dims, -2):
        if dim in coords and dim.lower() in _NORTHWARD and coords[dim].values[0] < coords[dim].values[-1]:
            coords[dim], maps = (
                coords[dim]._replace(values=coords[dim].values[::-1]),
                [m.flip(axis) for m in maps],
            )
    return Field(dims, coords, {"": {}}), maps


def one_layer(prediction: Prediction, number: int) -> Prediction:
    """The marginal of one of `layers_of`, as a prediction of its own."""
    task, whole, layers, x = prediction.task, prediction.uncertainty, layers_of(prediction), prediction.input
    if number not in range(len(layers)):
        raise LrdError(f"there is no channel {number!r} among the {len(layers)}, which count from 0")
    kept, (_, height, width) = slice(number, None, len(layers)), task.predicted_shape
    maps = {"entries": torch.arange(task.size).view(task.predicted_shape)[kept]}
    if prediction.truth is not None:
        maps["truth"] = task.select(prediction.truth).view(task.predicted_shape)[kept]
    if x is not None and not task.hidden and len(layers) in (1, len(x)):
        maps["input"] = x[kept] if len(layers) > 1 else x[-1:]
    field, turned = _north_up(whole.field, list(maps.values()))
    maps = dict(zip(maps, turned, strict=True))
    classes, height, width = maps["entries"].shape
    alone = Task("segmentation" if _are_label_maps(prediction) else "regression", (1, height, width), classes)
    marginal = whole.marginal(maps["entries"].flatten(), alone)
    if whole.field and not whole.has_labels:
        variables = {layers[number].title: {"units": layers[number].units}}
        dims, coords = (field.dims, field.coords) if field else (("row", "column"), {})
        marginal = replace(marginal, field=Field(("channel", *dims), coords, variables))
    return Prediction(marginal, alone, maps.get("input"), maps.get("truth"))


def one_class(prediction: Prediction, label: int) -> Prediction:
    """A class's mask, whose logit at each pixel is the class's lead over the likeliest other one."""
    task, u = prediction.task, prediction.uncertainty
    logits = u.masks.logits.mean.view(task.classes, -1)
    pixels = torch.arange(logits.shape[1], device=logits.device)
    rivals = logits.index_fill(0, pixels.new_tensor([label]), -math.inf).argmax(0)
    own, other = label * len(pixels) + pixels, rivals * len(pixels) + pixels
    lead = logits.take(own) - logits.take(other)

    def margin(g: LowRankGaussian) -> LowRankGaussian:
        return LowRankGaussian(
            lead, g.cov_factor[own] - g.cov_factor[other], g.cov_diag[own] + g.cov_diag[other]
        )

    parts: dict[str, Any] = {name: margin(getattr(u, name)) for name in PARTS}
    alone = Task("segmentation", task.input_shape, 1)
    truth = None if prediction.truth is None else prediction.truth[[label]]
    return Prediction(Uncertainty(Parts(**parts), task=alone), alone, prediction.input, truth)
