"""The kinds of data that a path can hold. A task makes its examples from those that suit it."""

import hashlib
from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any, ClassVar

import numpy as np
from torch import Tensor

from lrd.data.options import ValueRange


@dataclass(frozen=True)
class Source:
    contents: ClassVar[str]
    """What it holds, as an error message would say it."""

    path: Path
    keys: Sequence[Sequence[Any]]
    """What names the training, the validation and the test examples."""
    content: Callable[[], Iterable[bytes]] = field(default=tuple, kw_only=True)
    """Gives the stored values, piece by piece, for a digest that ties a run to its data."""

    def digest(self, stated: object) -> str:
        """`stated` is whatever else decides how the values are read."""
        digest = hashlib.sha256(repr(([list(keys) for keys in self.keys], stated)).encode())
        for piece in self.content():
            digest.update(piece)
        return digest.hexdigest()[:16]


@dataclass(frozen=True)
class Pictures(Source):
    contents = "only pictures"

    read: Callable[[Any, int | None], Tensor]
    """The picture for a key. The second argument is a longest side that a large one may be reduced to."""


@dataclass(frozen=True)
class MaskedPictures(Pictures):
    """A task that has no use for the masks takes these as plain pictures."""

    contents = "pictures with masks"

    read_with_mask: Callable[[Any], tuple[Tensor, Tensor]]
    """The whole picture, and its (1, H, W) mask of 0 and 1."""


@dataclass(frozen=True)
class ArrayPairs(Source):
    contents = "arrays of inputs and targets"

    inputs: np.ndarray
    targets: np.ndarray
    """Both (N, C, H, W), and indexed by the keys."""
    value_range: ValueRange | None = None
    """As stated, for those of the two that are pictures."""


@dataclass(frozen=True)
class FlowPairs(Source):
    contents = "optical flow pairs"

    read: Callable[[Any], tuple[list[Tensor], Tensor]]
    """Two frames, and the (2, H, W) flow from the first to the second, with NaN where it is unknown."""
