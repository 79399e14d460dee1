"""Anyone's weight samples, as arrays named `means`, `variances`, `factors` and `truth`."""

import numpy as np
import torch
from torch import Tensor

from lrd.data.stated import channels_first
from lrd.errors import LrdError
from lrd.gaussian.checks import require_finite
from lrd.posterior.combining import combine
from lrd.posterior.uncertainty import Uncertainty
from lrd.tasks import Task

ARRAYS = ("means", "variances", "factors", "truth")
MAX_COLUMNS = 2048


def combine_arrays(
    arrays: dict[str, np.ndarray], rank: int | None
) -> tuple[Uncertainty, Task, Tensor | None]:
    """The joint distribution, the task that the shapes pose, and the truth if it is there."""
    if "means" not in arrays:
        raise LrdError(f"has no array named means; it holds {', '.join(list(arrays)[:8]) or 'nothing'}")
    given = arrays["means"]
    means = channels_first(given, "means")
    count, channels, height, width = means.shape
    task = Task("regression", (channels, height, width), channels)

    def tensor(key: str, shapes: list[tuple[int, ...]], columns: int | None = None) -> Tensor:
        """An array in the layout of `means`, with its channels moved first."""
        array, tail = arrays[key], () if columns is None else (columns,)
        if array.shape not in [shape + tail for shape in shapes] or array.dtype.kind not in "buif":
            wanted = " or ".join(str(shape + (("R",) if tail else ())).replace("'", "") for shape in shapes)
            raise LrdError(f"{key} is {array.dtype} of shape {array.shape}; wanted numbers of shape {wanted}")
        values = torch.from_numpy(np.array(array, dtype=np.float32)).reshape(-1, *given.shape[1:], *tail)
        require_finite(key, values)
        if given.ndim == 3:
            return values.unsqueeze(1)
        return values if given.shape == means.shape else values.movedim(3, 1)

    columns = arrays["factors"].shape[-1] if "factors" in arrays and arrays["factors"].ndim else 0
    if count * (columns + 1) > MAX_COLUMNS:
        raise LrdError(
            f"its {count} samples with {columns} factor columns each pass the limit T (R + 1) ≤ {MAX_COLUMNS}"
        )
    loc = tensor("means", [given.shape]).flatten(1)
    factors = tensor("factors", [given.shape], columns).flatten(1, 3) if "factors" in arrays else None
    diags = (
        tensor("variances", [given.shape, given.shape[1:]]).flatten(1).expand_as(loc)
        if "variances" in arrays
        else None
    )
    if diags is not None and diags.min() < 0:
        raise LrdError(
            f"variances has negative entries, down to {float(diags.min()):g}; are they log variances?"
        )
    truth = tensor("truth", [given.shape[1:]])[0] if "truth" in arrays else None
    if truth is not None and loc.abs().max() <= 2 and 16 < truth.max() <= 255 and not (truth % 1).any():
        raise LrdError(
            "truth looks like pixels in 0..255, but means like pixels in 0..1; give both one scale"
        )
    return combine(loc, factors, diags, rank), task, truth
