"""Turning a caller's arguments into tensors and indices, or into an error that says what was wanted.

The checks also work under autograd, forward-mode derivatives and `torch.func`'s transforms.
"""

from collections.abc import Sequence
from functools import reduce
from typing import Any

import numpy as np
import torch
from torch import Tensor
from torch.autograd import forward_ad

from lrd.errors import LrdError

Index = Tensor | np.ndarray | Sequence[int] | slice | int
"""Entries of a vector: positions, a slice, or a boolean mask (of any shape, read in row-major order)."""


def tracked(*tensors: Tensor) -> bool:
    """Whether what is done with these is being differentiated or vectorised."""
    needs_gradient = torch.is_grad_enabled() and any(tensor.requires_grad for tensor in tensors)
    return needs_gradient or transformed(*tensors)


def transformed(*tensors: Tensor) -> bool:
    """Whether any is under forward-mode differentiation, or under a transform of `torch.func`."""
    return not torch.compiler.is_compiling() and any(
        unwrapped(tensor) is not tensor or forward_ad.unpack_dual(tensor).tangent is not None
        for tensor in tensors
    )


def unwrapped(tensor: Tensor) -> Tensor:
    """Under `torch.vmap`, the values of the whole batch. Only for choosing a path or wording an error."""
    return torch.func.debug_unwrap(tensor)


def anywhere(flags: Tensor) -> bool:
    """Whether any flag is set, in any member of a batch that `torch.vmap` hides."""
    return bool(torch._is_any_true(flags))


def violated(flags: Tensor) -> bool:
    """`anywhere`, for a check of values. A compiled graph cannot raise an error, so it makes no check."""
    return not torch.compiler.is_compiling() and anywhere(flags)


def is_masked(value: Any) -> bool:
    """Whether this is a NumPy masked array, or a list of them."""
    parts = value if isinstance(value, list | tuple) else [value]
    return any(isinstance(part, np.ma.MaskedArray) for part in parts)


def _from_numpy(value: Any) -> Tensor:
    if is_masked(value):
        masked = np.ma.asarray(value)
        value = np.ma.filled(masked.astype(np.promote_types(masked.dtype, np.float32)), np.nan)
    array = np.array(value)
    # netCDF and FITS files give big-endian arrays, which torch refuses.
    return torch.from_numpy(array.astype(array.dtype.newbyteorder("="), copy=False))


def as_real(name: str, value: Any, device: torch.device | None = None) -> Tensor:
    """A floating tensor. Python numbers become float64, so that nothing is rounded; masked entries, NaN."""
    if isinstance(value, float | int) and device is not None and device.type != "mps":
        return torch.ones((), dtype=torch.float64, device=device) * value  # a copy would wait for the device
    try:
        tensor = value if isinstance(value, Tensor) else _from_numpy(value)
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


def same_layout(first: Sequence[int], second: Sequence[int]) -> bool:
    """Whether two shapes differ only by axes of length 1."""
    return [side for side in first if side != 1] == [side for side in second if side != 1]


def require_finite(name: str, tensor: Tensor, advice: str = "") -> None:
    # A finite sum is the quick proof, and needs no mask as large as the tensor.
    if violated(~tensor.detach().sum().isfinite()) and anywhere(bad := ~tensor.isfinite()):
        raise LrdError(f"{name} has {int(unwrapped(bad).sum())} NaN or infinite entries{advice}")


def require_variances(name: str, tensor: Tensor) -> None:
    require_finite(name, tensor)
    if violated(tensor < 0):
        smallest = float(unwrapped(tensor).detach().min())
        raise LrdError(f"{name} holds variances, but its smallest entry is {smallest:g}")


def require_parameters(loc: Tensor, factor: Tensor, diag: Tensor) -> None:
    """Refuse a Gaussian's parameters unless they are finite and no variance is negative, in one wait."""
    with torch.no_grad():
        if violated(~(loc.sum() + factor.sum() + diag.sqrt().sum()).isfinite()):
            require_finite("loc", loc)
            require_finite("cov_factor", factor)
            require_variances("cov_diag", diag)


def require_levels(levels: Tensor) -> None:
    """Refuse probabilities outside 0..1, such as percentages."""
    if anywhere(outside := ~((levels >= 0) & (levels <= 1))):
        raise LrdError(f"a probability lies between 0 and 1, not {float(levels[outside][0]):g}")


def broadcast(first: torch.Size, *others: torch.Size) -> torch.Size:
    """`torch.broadcast_shapes`, but quick if all are the same."""
    return first if all(shape == first for shape in others) else torch.broadcast_shapes(first, *others)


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
        return broadcast(loc.shape[:-1], factor.shape[:-2], diag.shape[:-1])
    except RuntimeError:
        raise LrdError(f"the batch shapes of {given} do not broadcast") from None


def require_vectors(name: str, tensor: Tensor, size: int, batch_shape: torch.Size) -> None:
    try:
        broadcast(tensor.shape[:-1], batch_shape)
        fits = tensor.shape[-1:] == (size,)
    except RuntimeError:
        fits = False
    if not fits:
        wanted = ", ".join(map(str, ("...", *batch_shape, size)))
        raise LrdError(f"{name} has shape {tuple(tensor.shape)}; wanted ({wanted})")


def _axes_taken(part: Any) -> int:
    if part is None or part is Ellipsis:
        return 0
    return part.ndim if str(getattr(part, "dtype", "")).endswith("bool") else 1


def split_index(index: Any, batch_axes: int) -> tuple[tuple[Any, ...], Index | None]:
    """An index into a (..., S) mean as its part for the batch, and its part for the entries, if any."""
    parts = index if isinstance(index, tuple) else (index,)
    spare = batch_axes + 1 - sum(map(_axes_taken, parts))
    if spare < 0:
        raise LrdError(f"the index has too many axes for {batch_axes} of a batch and one of entries")
    spelled_out: list[Any] = []
    for part in parts:
        spelled_out += [slice(None)] * spare if part is Ellipsis else [part]
    if sum(map(_axes_taken, spelled_out)) <= batch_axes:
        return tuple(spelled_out), None
    *batch, entries = spelled_out
    if _axes_taken(entries) != 1:
        raise LrdError("the entries are the last axis, and take an index of their own")
    return tuple(batch), None if isinstance(entries, slice) and entries == slice(None) else entries


def positions_of(index: Index, size: int, device: torch.device) -> Tensor:
    """Distinct non-negative positions, in the order given."""
    if isinstance(index, slice):
        return torch.tensor(range(size)[index], dtype=torch.long, device=device)
    if isinstance(index, np.ma.MaskedArray):
        index = index.filled(False) if index.dtype == bool else index.compressed()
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
