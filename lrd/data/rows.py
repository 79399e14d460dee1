"""A caller's examples, in batches: from two arrays, a `Dataset` or a `DataLoader`."""

from collections.abc import Iterable, Iterator, Mapping
from itertools import groupby, islice
from typing import Any

import numpy as np
import torch
from torch import Tensor
from torch.utils.data import DataLoader, IterableDataset, RandomSampler

from lrd.distributions import checks
from lrd.errors import LrdError

_BATCH_ENTRIES, _LARGEST_BATCH = 1 << 20, 64


def as_tensor(name: str, value: Any) -> Tensor:
    """A tensor of the value's own type, so that tokens stay whole numbers. Masked entries become NaN."""
    if isinstance(value, Tensor):
        return value.detach()
    tensor = checks.as_real(name, value)
    whole = not checks.is_masked(value) and (array := np.asarray(value)).dtype.kind in "biu"
    return torch.from_numpy(array.astype(array.dtype.newbyteorder("="))) if whole else tensor


def rows_of(array: Any) -> Any:
    """Anything that is indexed by row. A data frame's own indexing goes by column or label."""
    return array.to_numpy() if hasattr(array, "iloc") else array


def _pair(item: Any) -> tuple[Tensor, Tensor]:
    if isinstance(item, Mapping) or not isinstance(item, tuple | list) or len(item) != 2:
        given = f"a {type(item).__name__}" + (f" of {len(item)}" if isinstance(item, tuple | list) else "")
        raise LrdError(
            f"without targets, the data must give (input, target) pairs, not {given}. A generator can pick "
            'them out: ((item["image"], item["depth"]) for item in dataset)'
        )
    return as_tensor("an input", item[0]), as_tensor("a target", item[1])


def _in_order(loader: DataLoader) -> DataLoader:
    """A shuffling loader's examples in their own order, so that a second run sees the same."""
    if type(loader.sampler) is not RandomSampler or loader.batch_size is None:
        return loader
    return DataLoader(
        loader.dataset,
        loader.batch_size,
        num_workers=loader.num_workers,
        collate_fn=loader.collate_fn,
        generator=torch.Generator(),
    )


def _stacked(examples: Iterable[tuple[Tensor, Tensor]]) -> Iterator[tuple[Tensor, Tensor]]:
    for _, alike in groupby(examples, lambda example: (example[0].shape, example[1].shape)):
        same = iter(alike)
        for first in same:
            count = min(max(_BATCH_ENTRIES // max(first[0].numel(), 1), 1), _LARGEST_BATCH)
            inputs, targets = zip(first, *islice(same, count - 1), strict=True)
            yield torch.stack(inputs), torch.stack(targets)


def examples_in(inputs: Any, targets: Any = None) -> Iterator[tuple[Tensor, Tensor]]:
    """Each input with its target. Without `targets`, `inputs` gives the pairs."""
    if targets is not None:
        for name, rows in (("inputs", inputs), ("targets", targets)):
            if not hasattr(rows, "__len__") or getattr(rows, "ndim", 1) == 0:
                raise LrdError(
                    f"the {name} must be an array with one example a row, not a {type(rows).__name__}"
                )
        if len(inputs) != len(targets):
            several = isinstance(inputs, tuple | Mapping)
            advice = "; join several inputs into one array, and split it in a function around the network"
            raise LrdError(f"there are {len(inputs)} inputs, but {len(targets)} targets{advice * several}")
        inputs, targets = rows_of(inputs), rows_of(targets)
        return (_pair((inputs[i], targets[i])) for i in range(len(inputs)))
    if isinstance(inputs, Tensor | np.ndarray):
        raise LrdError("the targets are missing: pass them after the inputs, or pass a Dataset of pairs")
    if isinstance(inputs, DataLoader) and inputs.batch_sampler is not None:
        return (example for batch in _in_order(inputs) for example in zip(*_pair(batch), strict=True))
    if (
        hasattr(inputs, "__getitem__")
        and hasattr(inputs, "__len__")
        and not isinstance(inputs, IterableDataset)
    ):
        return (_pair(inputs[i]) for i in range(len(inputs)))
    return map(_pair, inputs)


def batches_in(inputs: Any, targets: Any = None) -> Iterator[tuple[Tensor, Tensor]]:
    """The same examples, stacked into batches of a moderate size and of one shape."""
    return _stacked(examples_in(inputs, targets))


def count_in(inputs: Any) -> int | None:
    """How many examples there are, where that can be told beforehand."""
    data = inputs.dataset if isinstance(inputs, DataLoader) else inputs
    return len(data) if hasattr(data, "__len__") else None
