"""What is being looked at: a picture for a shipped model, or someone's own prediction."""

import hashlib
from collections.abc import Callable
from dataclasses import dataclass, field

from cachetools import LRUCache
from torch import Tensor

import lrd

_KEPT_RESULTS = 12


@dataclass(frozen=True, eq=False)
class Photograph:
    """A photo model's input, at up to the screen's size. Its distribution covers a smaller copy."""

    input: Tensor
    truth: Tensor | None
    max_pixels: int
    original: Callable[[], Tensor]
    """Reads the input again at its own size, which is too large to keep."""
    with_trunk: bool = True


@dataclass(frozen=True, eq=False)
class Subject:
    """An input for a shipped model, or an uploaded prediction with `at_rank` to truncate it."""

    key: str
    """Stands for the whole content, since visitors share what is computed from it."""
    task: lrd.Task
    input: Tensor | None
    truth: Tensor | None
    sample: str | None = None
    """Its name in the gallery."""
    photograph: Photograph | None = None
    at_rank: Callable[[int | None], lrd.Uncertainty] | None = None
    results: LRUCache = field(default_factory=lambda: LRUCache(_KEPT_RESULTS))
    """What was computed from an uploaded prediction, which may be too large for the shared store."""


def digest(*contents: bytes) -> str:
    return hashlib.sha256(b"".join(contents)).hexdigest()
