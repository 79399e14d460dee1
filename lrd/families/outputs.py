"""The one rule by which the output of a user's network is read.

The prediction is the output itself, the first item of a tuple, or the item of a dictionary that is named as
one or alone could be. Other items may state its covariance.
"""

import math
import re
from collections.abc import Mapping, Sequence
from typing import Any

import torch
from torch import Tensor

from lrd.distributions.gaussian import LowRankGaussian
from lrd.errors import LrdError

_PREDICTIONS = {"out", "output", "prediction", "pred", "mean", "loc", "logits"}
_HUGGING_FACE_PREDICTIONS = ("logits", "predicted_depth", "reconstruction", "prediction_outputs", "sample")
_SPREAD = re.compile(r"(^|_|log)(var(iances?)?|sigma2?|std(dev)?|scale|cov(_\w+)?|uncertainty)$")
_STATED: tuple[list[str], ...] = ([], ["variance"], ["var"], ["cov_diag"], ["cov_factor", "cov_diag"])
ADVICE = 'return the prediction alone, or name the items, as in {"mean": ..., "variance": ...}'


def _size(item: Any) -> int:
    return math.prod(item.shape) if hasattr(item, "shape") else -1


def _could_be(item: Any, entries: int | None) -> bool:
    """A loss is one number, and hidden states are a tuple."""
    return len(getattr(item, "shape", ())) > 0 and entries in (None, _size(item))


def _items(output: Any, entries: int | None) -> dict[str, Any] | Sequence[Any]:
    """Its items by name or by place, less the auxiliary ones. A list may also be one array."""
    if isinstance(output, LowRankGaussian | torch.distributions.LowRankMultivariateNormal):
        return {"loc": output.loc, "cov_factor": output.cov_factor, "cov_diag": output.cov_diag}
    if hasattr(output, "to_tuple") and (found := [key for key in _HUGGING_FACE_PREDICTIONS if key in output]):
        return [output[found[0]]]  # beside it, a forecaster's `loc` and `scale` are those of its input
    if isinstance(output, Mapping) or hasattr(output, "_fields"):
        is_mapping = isinstance(output, Mapping)
        pairs = output.items() if is_mapping else output._asdict().items()
        named = {str(name): item for name, item in pairs if not str(name).startswith("aux")}
        return named if is_mapping or named.keys() & _PREDICTIONS or not named else list(named.values())
    if isinstance(output, tuple | list) and output:
        return output if isinstance(output, tuple) or entries in (None, _size(output[0])) else [output]
    return [output]


def prediction_in(output: Any, entries: int | None = None) -> Any:
    """`entries` is how many the prediction for this batch has, if that is known."""
    items = _items(output, entries)
    if not isinstance(items, dict):
        return items[0]
    possible = [name for name in items if not _SPREAD.search(name) and _could_be(items[name], entries)]
    names = ["out"] if "out" in items else [*(items.keys() & _PREDICTIONS or possible or items)]
    if len(names) != 1:
        raise LrdError(f"cannot tell which of the network's outputs {[*items]} is its prediction; {ADVICE}")
    return items[names[0]]


def unnamed_map_in(output: Any, mean: Tensor) -> Tensor | None:
    """The second of a pair, if it has the (B, S) mean's size. Only its values say if it is a variance."""
    items = _items(output, mean.numel())
    if isinstance(items, dict) or len(items) != 2 or _size(items[1]) != mean.numel():
        return None
    return items[1].reshape(mean.shape)


def _could_describe(item: Any, mean: Tensor) -> bool:
    """Whether it has a value for each example, a value for each entry, or columns for each entry."""
    return isinstance(item, Tensor) and (
        item.numel() in (len(mean), mean.numel()) or item.shape[:-1].numel() == mean.numel()
    )


def covariance_in(output: Any, mean: Tensor) -> tuple[Tensor, Tensor] | None:
    """The (B, S, R) factor and (B, S) diagonal that an output states about its (B, S) mean, if it does."""
    items = _items(output, mean.numel())
    if isinstance(items, dict):
        names = sorted((name for name in items if _SPREAD.search(name)), reverse=True)
        if names not in _STATED:
            raise LrdError(f"cannot tell what the network's outputs {names} say of its variance; {ADVICE}")
        parts = [items[name] for name in names]
    else:
        parts = list(items[1:]) if any(_could_describe(item, mean) for item in items[1:]) else []
    if not parts:
        return None
    factor, diag = parts if len(parts) == 2 else (mean.new_zeros(*mean.shape, 0), parts[0])
    are_tensors = len(parts) <= 2 and all(isinstance(part, Tensor) for part in parts)
    if not (are_tensors and diag.numel() == factor.shape[:-1].numel() == mean.numel()):
        shapes = ", ".join(str(tuple(getattr(part, "shape", ()))) for part in parts)
        raise LrdError(
            f"after its prediction the network returned shapes {shapes}; wanted a variance, or a factor with "
            f"its columns last and a diagonal, over {mean.shape[1]} entries. Else {ADVICE}"
        )
    if (diag < 0).any():
        raise LrdError(f"the network's last output has negative entries, so it is no variance; {ADVICE}")
    return factor.reshape(*mean.shape, factor.shape[-1]).to(mean), diag.reshape(mean.shape).to(mean)
