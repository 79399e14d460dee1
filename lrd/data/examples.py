"""Lazy collections of examples, and their division into training, validation and test."""

import hashlib
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import Any

import torch
from propcache import cached_property
from torch import Tensor

SPLITS = ("train", "validation", "test")

Example = tuple[Tensor, Tensor]
"""An input and the whole true output, each (C, H, W)."""


@dataclass(frozen=True)
class Examples:
    """Examples that are read one at a time, so that a data set never has to fit in memory."""

    parts: Sequence[tuple[Callable[[Any], Example], Sequence[Any]]] = ()
    """For each source: how to read an example, and the keys of those that belong here."""
    digests: Sequence[Callable[[], str]] = ()
    """For each source that was opened from a path: a hash of what it holds."""

    def __len__(self) -> int:
        return sum(len(keys) for _, keys in self.parts)

    def __getitem__(self, index: int) -> Example:
        for read, keys in self.parts:
            if index < len(keys):
                return read(keys[index])
            index -= len(keys)
        raise IndexError(index)

    def __add__(self, other: "Examples") -> "Examples":
        return Examples((*self.parts, *other.parts), (*self.digests, *other.digests))

    @cached_property
    def digest(self) -> str | None:
        """It changes with the data's content, order and division, but not with where it is kept."""
        return "+".join(digest() for digest in self.digests) or None

    def batch(self, indices: Sequence[int]) -> Example:
        inputs, outputs = zip(*(self[index] for index in indices), strict=True)
        return torch.stack(inputs), torch.stack(outputs)


Splits = dict[str, Examples]


def splits_of(read: Callable[[Any], Example], *keys: Sequence[Any]) -> Splits:
    return {split: Examples([(read, chosen)]) for split, chosen in zip(SPLITS, keys, strict=True)}


def divide(
    keys: Sequence[Any], groups: Sequence[str] | None = None, held_out_share: float = 0.1
) -> tuple[list[Any], ...]:
    """By a hash of each key's group (by default, of itself). Validation and test each take the share."""
    groups = [str(key) for key in keys] if groups is None else groups
    order = sorted(set(groups), key=lambda group: hashlib.sha256(group.encode(errors="replace")).digest())
    held_out = max(1, round(len(order) / (1 / held_out_share))) if len(order) >= 3 else 0
    split_of = dict.fromkeys(order[:held_out], 2) | dict.fromkeys(order[held_out : 2 * held_out], 1)
    divided: tuple[list[Any], ...] = ([], [], [])
    for key, group in zip(keys, groups, strict=True):
        divided[split_of.get(group, 0)].append(key)
    return divided
