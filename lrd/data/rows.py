"""A caller's examples, in batches: from two arrays, a `Dataset` or a `DataLoader`."""

from collections.abc import Iterable, Iterator, Mapping
from itertools import groupby, islice
from operator import length_hint
from typing import Any

import numpy as np
import torch
from torch import Tensor
from torch.utils.data import DataLoader, IterableDataset, RandomSampler, default_collate

from lrd.data.field import dims_of, is_xarray, stacked
from lrd.distributions import checks
from lrd.errors import LrdError

_BATCH_ENTRIES, _LARGEST_BATCH = 1 << 20, 64
_FEWEST_IN_A_TUPLE = 8  # of examples, as nothing is fitted to fewer


def as_tensor(name: str, value: Any) -> Tensor:
    """A tensor of the value's own type, so that tokens stay whole numbers. Masked entries become NaN."""
    if isinstance(value, Tensor):
        return value.detach()
    value = stacked(value).values if is_xarray(value) else value
    tensor = checks.as_real(name, value)
    whole = not checks.is_masked(value) and (array := np.asarray(value)).dtype.kind in "biu"
    return torch.from_numpy(array.astype(array.dtype.newbyteorder("="))) if whole else tensor


def is_record(value: Any) -> bool:
    """Whether it holds arrays by name. xarray's Dataset counts as one array."""
    return isinstance(value, Mapping) and not is_xarray(value)


def _length(batch: Any) -> int:
    """The examples in an array, or −1 if it is none."""
    if is_xarray(batch):
        return batch.sizes[dims_of(batch)[0]] if dims_of(batch) else -1
    return len(batch) if hasattr(batch, "__len__") and getattr(batch, "ndim", None) != 0 else -1


def members_of(batch: Any) -> Iterator[Any]:
    """Each example of an array, or of a tuple or dictionary of arrays."""
    if is_record(batch):
        arrays = {name: own for name, own in batch.items() if not is_record(own) and _length(own) >= 0}
        return (dict(zip(arrays, row, strict=True)) for row in members_of(tuple(arrays.values())))
    if isinstance(batch, tuple):
        if len(lengths := {_length(own) for own in batch}) != 1 or -1 in lengths:
            counts = ", ".join(str(max(_length(own), 0)) for own in batch)
            raise LrdError(f"several inputs must each have one row for each example, but they have {counts}")
        return zip(*(members_of(list(own) if isinstance(own, tuple) else own) for own in batch), strict=True)
    if is_xarray(batch):
        return (batch.isel({dims_of(batch)[0]: row}) for row in range(_length(batch)))
    rows = batch.to_numpy() if hasattr(batch, "iloc") else batch  # whose own indexing goes by column
    return (rows[row] for row in range(len(rows)))


def _example(item: Any) -> Any:
    """A dictionary, or an input and its target. Of three or more items, the last is the target."""
    if is_record(item):
        return item
    if not isinstance(item, tuple | list) or len(item) < 2:
        given = f"a {type(item).__name__}" + (f" of {len(item)}" if isinstance(item, tuple | list) else "")
        raise LrdError(
            f"without targets, the data must give (input, target) pairs or dictionaries, not {given}"
        )
    return item[0] if len(item) == 2 else tuple(item[:-1]), item[-1]


def _paired(inputs: Any, targets: Any, *, is_collated: bool = False) -> Iterator[tuple[Any, Any]]:
    """A list or tuple holds several inputs if it was collated, or cannot have one item for each example."""
    for name, rows in (("inputs", inputs), ("targets", targets)):
        if _length(rows) < 0:
            raise LrdError(f"the {name} must be an array with one example a row, not a {type(rows).__name__}")
    count = _length(targets)
    if isinstance(inputs, tuple | list):
        are_several = (is_collated or len(inputs) != count) and any(_length(own) == count for own in inputs)
        inputs = tuple(inputs) if are_several else list(inputs)
    arrays = inputs.values() if is_record(inputs) else inputs if isinstance(inputs, tuple) else [inputs]
    if wrong := {_length(array) for array in arrays} - {count}:
        raise LrdError(f"there are {max(*wrong, 0)} inputs, but {count} targets")
    return zip(
        members_of(inputs), members_of(list(targets) if isinstance(targets, tuple) else targets), strict=True
    )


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


def _examples_of(batch: Any, is_collated: bool) -> Iterator[Any]:
    return members_of(batch) if is_record(batch) else _paired(*_example(batch), is_collated=is_collated)


def examples_in(inputs: Any, targets: Any = None) -> Iterator[Any]:
    """Each example, as the caller has it. Without `targets`, `inputs` gives pairs or dictionaries."""
    if targets is not None:
        return _paired(inputs, targets)
    if isinstance(inputs, Tensor | np.ndarray) or is_xarray(inputs):
        raise LrdError("the targets are missing: pass them after the inputs, or pass a Dataset of pairs")
    if isinstance(inputs, DataLoader) and inputs.batch_sampler is not None:
        is_collated = inputs.collate_fn is default_collate
        return (example for batch in _in_order(inputs) for example in _examples_of(batch, is_collated))
    if is_record(inputs):
        return members_of(inputs)
    if hasattr(inputs, "__getitem__") and _length(inputs) >= 0 and not isinstance(inputs, IterableDataset):
        return (_example(inputs[i]) for i in range(len(inputs)))
    return map(_example, inputs)


def _collated_inputs(batch: Any) -> Any:
    """A loader gives a list for each tuple, and several inputs may be nested before their target."""
    if not isinstance(batch, list):
        return batch
    return _collated_inputs(batch[0]) if isinstance(batch[0], list) or is_record(batch[0]) else tuple(batch)


def inputs_in(inputs: Any) -> list[Any]:
    """Each input of a batch, a `DataLoader` or any iterable. A short tuple holds a batch's several inputs."""
    if isinstance(inputs, DataLoader) and inputs.batch_sampler is not None:
        return [one for batch in _in_order(inputs) for one in members_of(_collated_inputs(batch))]
    are_several = isinstance(inputs, tuple) and 0 < len(inputs) < _FEWEST_IN_A_TUPLE
    is_batch = are_several or is_record(inputs) or is_xarray(inputs) or hasattr(inputs, "iloc")
    return list(members_of(inputs) if is_batch else inputs)


def batches_in(inputs: Any, targets: Any = None) -> Iterator[tuple[Tensor, Tensor]]:
    """Pairs of arrays, stacked into batches of a moderate size and of one shape."""
    pairs = examples_in(inputs, targets)
    return _stacked((as_tensor("an input", x), as_tensor("a target", y)) for x, y in pairs)


def count_in(inputs: Any) -> int | None:
    """How many examples there are, where that can be told beforehand."""
    data = inputs.dataset if isinstance(inputs, DataLoader) else inputs
    return None if is_record(data) else (_length(data) if is_xarray(data) else length_hint(data)) or None
