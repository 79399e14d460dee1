"""The kinds of data that a path can hold. A task makes its examples from those that suit it."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any, ClassVar

import numpy as np
from torch import Tensor


@dataclass(frozen=True)
class Source:
    contents: ClassVar[str]
    """What it holds, as an error message would say it."""

    path: Path
    keys: Sequence[Sequence[Any]]
    """What names the training, the validation and the test examples."""


@dataclass(frozen=True)
class Pictures(Source):
    contents = "only pictures"

    read: Callable[[Any, int | None], Tensor]
    """The picture for a key. The second argument is a longest side that a large one may be reduced to."""


@dataclass(frozen=True)
class ArrayPairs(Source):
    contents = "arrays of inputs and targets"

    inputs: np.ndarray
    targets: np.ndarray
    """Both (N, C, H, W), and indexed by the keys."""


@dataclass(frozen=True)
class FlowPairs(Source):
    contents = "optical flow pairs"

    read: Callable[[Any], tuple[list[Tensor], Tensor]]
    """Two frames, and the (2, H, W) flow from the first to the second."""
