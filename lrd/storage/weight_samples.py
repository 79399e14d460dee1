"""Anyone's weight samples, as arrays named `means`, `variances`, `factors`, `truth` and `input`."""

from dataclasses import replace

import numpy as np
import torch
from torch import Tensor

from lrd.data.field import VARIABLE, Coordinate, Field
from lrd.data.options import ReadOptions, channels_first, layout_of
from lrd.distributions.checks import require_finite
from lrd.errors import LrdError
from lrd.tasks import Task
from lrd.uncertainty import Uncertainty, combine

ARRAYS = ("means", "variances", "factors", "truth", "input", "layout", "variables", "units", "latitude")
MAX_COLUMNS = 2048


def combine_arrays(
    arrays: dict[str, np.ndarray], rank: int | None, layout: str | None = None
) -> tuple[Uncertainty, Task, Tensor | None, Tensor | None]:
    """The joint distribution, the task that the shapes pose, and the input and truth if they are there."""
    if "means" not in arrays:
        raise LrdError(f"has no array named means; it holds {', '.join(list(arrays)[:8]) or 'nothing'}")
    given = arrays["means"]
    axes = layout_of(given, "means", ReadOptions(layout).with_defaults_from(arrays).layout)
    count, channels, height, width = channels_first(given, "means", axes).shape
    x = _input(arrays["input"], axes, height, width) if "input" in arrays else None
    task = Task("regression", (channels if x is None else len(x), height, width), channels)
    one = tuple(size for size, axis in zip(given.shape, axes, strict=True) if axis != "N")

    def tensor(key: str, shapes: list[tuple[int, ...]], columns: int | None = None) -> Tensor:
        """An array in the layout of `means`, or of one of them, as (T, C, H, W) and then any columns."""
        array, tail = arrays[key], () if columns is None else (columns,)
        if array.shape not in [shape + tail for shape in shapes] or array.dtype.kind not in "buif":
            wanted = " or ".join(str(shape + (("R",) if tail else ())).replace("'", "") for shape in shapes)
            raise LrdError(f"{key} is {array.dtype} of shape {array.shape}; wanted numbers of shape {wanted}")
        if array.shape == one + tail:
            array = np.expand_dims(array, axes.index("N"))
        order = [axes.index(axis) for axis in "NCHW" if axis in axes] + [given.ndim] * len(tail)
        values = torch.from_numpy(np.array(array.transpose(order), np.float32, order="C"))
        require_finite(key, values.masked_fill(values.isnan(), 0) if key == "truth" else values)
        return values if "C" in axes else values.unsqueeze(1)

    columns = arrays["factors"].shape[-1] if "factors" in arrays and arrays["factors"].ndim else 0
    if count * (columns + 1) > MAX_COLUMNS:
        raise LrdError(
            f"its {count} samples with {columns} factor columns each pass the limit T (R + 1) ≤ {MAX_COLUMNS}"
        )
    loc = tensor("means", [given.shape]).flatten(1)
    factors = tensor("factors", [given.shape], columns).flatten(1, 3) if "factors" in arrays else None
    diags = (
        tensor("variances", [given.shape, one]).flatten(1).expand_as(loc) if "variances" in arrays else None
    )
    if diags is not None and diags.min() < 0:
        raise LrdError(
            f"variances has negative entries, down to {float(diags.min()):g}; are they log variances?"
        )
    truth = tensor("truth", [one])[0] if "truth" in arrays else None
    known = torch.zeros(1) if truth is None else truth.nan_to_num()
    if 16 < known.max() <= 255 and not (known % 1).any() and -2 <= loc.min() <= loc.max() <= 2:
        raise LrdError(
            "truth looks like pixels in 0..255, but means like pixels in 0..1; give both one scale"
        )
    return replace(combine(loc, factors, diags, rank), field=_field(arrays, task)), task, x, truth


def _field(arrays: dict[str, np.ndarray], task: Task) -> Field | None:
    if not arrays.keys() & {"variables", "units", "latitude"}:
        return None
    channels, height, _ = task.output_shape
    names = (
        arrays.get("variables", np.char.add("Channel ", np.arange(channels).astype(str))).astype(str).ravel()
    )
    units = arrays.get("units", np.full(channels, "")).astype(str).ravel()
    if len({*names}) != channels or not len(names) == len(units) == channels:
        raise LrdError(
            f"variables and units each need {channels} texts, one for each channel; names must differ"
        )
    coords = {VARIABLE: Coordinate((VARIABLE,), names, {})}
    if (latitude := arrays.get("latitude")) is not None:
        if latitude.shape != (height,) or latitude.dtype.kind not in "fiu":
            raise LrdError(f"latitude has shape {latitude.shape}; wanted {height} numbers, one for each row")
        coords["latitude"] = Coordinate(("latitude",), latitude, {})
    variables = {str(name): {"units": str(unit)} for name, unit in zip(names, units, strict=True)}
    return Field((VARIABLE, "latitude", "longitude"), coords, variables)


def _input(array: np.ndarray, axes: str, height: int, width: int) -> Tensor:
    """(C, H, W), from either order. Where both would fit, it is that of `means`."""
    choices = [np.moveaxis(array, -1, 0), array] if array.ndim == 3 else [array[None]]
    for choice in choices if axes.endswith("C") else choices[::-1]:
        if choice.shape[1:] == (height, width) and array.dtype.kind in "buif":
            x = torch.from_numpy(np.array(choice, np.float32, order="C"))
            require_finite("input", x)
            return x / 255 if array.dtype == np.uint8 else x
    raise LrdError(
        f"input is {array.dtype} of shape {array.shape}; wanted numbers of shape ({height}, {width}), "
        "perhaps with channels before or after"
    )
