"""Reading an index into a distribution's batch and entries."""

from collections.abc import Sequence
from typing import Any

import numpy as np
import torch
from torch import Tensor

from lrd.errors import LrdError

Index = Tensor | np.ndarray | Sequence[int] | slice | int
"""Entries of a vector: positions, a slice, or a boolean mask (of any shape, read in row-major order)."""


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
