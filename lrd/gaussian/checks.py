"""Turning a caller's arguments into tensors, or into an error that says what was wanted."""

from collections.abc import Sequence
from functools import reduce
from typing import Any

import numpy as np
import torch
from torch import Tensor

from lrd.errors import LrdError

Index = Tensor | np.ndarray | Sequence[int] | slice | int
"""Entries of a vector: positions, a slice, or a boolean mask (of any shape, read in row-major order)."""


def as_real(name: str, value: Any, device: torch.device | None = None) -> Tensor:
    """A floating tensor. Python numbers become float64, so that nothing is rounded on the way in."""
    try:
        tensor = value if isinstance(value, Tensor) else torch.from_numpy(np.array(value))
    except (TypeError, ValueError, RuntimeError) as error:
        raise LrdError(f"{name} must be an array of real numbers ({error})") from None
    if tensor.is_complex():
        raise LrdError(f"{name} must be real, not {tensor.dtype}")
    tensor = tensor if tensor.is_floating_point() else tensor.double()
    return tensor if device is None or tensor.device == device else _move(tensor, device)


def _move(tensor: Tensor, device: torch.device) -> Tensor:
    return (tensor.float() if device.type == "mps" else tensor).to(device)


def common_dtype(*tensors: Tensor) -> torch.dtype:
    """The widest of the tensors' types, and at least float32."""
    return reduce(torch.promote_types, (t.dtype for t in tensors), torch.float32)


def require_finite(name: str, tensor: Tensor, advice: str = "") -> None:
    # A finite sum is the quick proof, and needs no mask as large as the tensor.
    if not tensor.detach().sum().isfinite() and (count := int((~tensor.isfinite()).sum())):
        raise LrdError(f"{name} has {count} NaN or infinite entries{advice}")


def require_variances(name: str, tensor: Tensor) -> None:
    require_finite(name, tensor)
    if (tensor < 0).any():
        raise LrdError(f"{name} holds variances, but its smallest entry is {float(tensor.detach().min()):g}")


def batch_shape_of(loc: Tensor, factor: Tensor, diag: Tensor) -> torch.Size:
    given = f"loc {tuple(loc.shape)}, cov_factor {tuple(factor.shape)} and cov_diag {tuple(diag.shape)}"
    size = loc.shape[-1] if loc.ndim else 0
    if not size or factor.ndim < 2 or factor.shape[-2] != size or diag.shape[-1:] != (size,):
        raise LrdError(f"wanted loc (..., S), cov_factor (..., S, R) and cov_diag (..., S), but got {given}")
    if size > 1 and diag.shape == (size, size) and loc.ndim == 1 and factor.ndim == 2:
        raise LrdError(
            f"cov_diag has shape {(size, size)}, like a covariance matrix; wanted its diagonal, of shape "
            f"{(size,)}. For a batch of {size} distributions, expand loc to {(size, size)} too"
        )
    try:
        return torch.broadcast_shapes(loc.shape[:-1], factor.shape[:-2], diag.shape[:-1])
    except RuntimeError:
        raise LrdError(f"the batch shapes of {given} do not broadcast") from None


def require_vectors(name: str, tensor: Tensor, size: int, batch_shape: torch.Size) -> None:
    try:
        torch.broadcast_shapes(tensor.shape[:-1], batch_shape)
        fits = tensor.shape[-1:] == (size,)
    except RuntimeError:
        fits = False
    if not fits:
        wanted = ", ".join(map(str, ("...", *batch_shape, size)))
        raise LrdError(f"{name} has shape {tuple(tensor.shape)}; wanted ({wanted})")


def positions_of(index: Index, size: int, device: torch.device) -> Tensor:
    """Distinct non-negative positions, in the order given."""
    if isinstance(index, slice):
        return torch.tensor(range(size)[index], dtype=torch.long, device=device)
    chosen = (index if isinstance(index, Tensor) else torch.from_numpy(np.array(index))).to(device).flatten()
    if chosen.dtype == torch.bool:
        if len(chosen) != size:
            raise LrdError(f"a mask needs one flag for each of the {size} entries, not {len(chosen)}")
        return chosen.nonzero()[:, 0]
    if chosen.is_floating_point() and len(chosen):
        raise LrdError(f"an index holds whole numbers or booleans, not {chosen.dtype}")
    chosen = chosen.long()
    if len(outside := chosen[(chosen < -size) | (chosen >= size)]):
        raise LrdError(f"index {int(outside[0])} is out of range for {size} entries")
    chosen = chosen % size
    if len(chosen.unique()) < len(chosen):
        raise LrdError("the index names an entry more than once")
    return chosen
