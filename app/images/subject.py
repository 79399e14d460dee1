"""What is being looked at: a picture for a shipped model, or someone's own prediction."""

import hashlib
from collections.abc import Callable
from dataclasses import dataclass

from torch import Tensor

import lrd
from uncertainty_lab.images import catalogue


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
    """An input for a shipped model, or an `uploaded` prediction."""

    key: str
    """Stands for the whole content, since visitors share what is computed from it."""
    task: lrd.Task
    input: Tensor | None
    truth: Tensor | None
    sample: str | None = None
    """Its name in the gallery."""
    photograph: Photograph | None = None
    uploaded: lrd.Uncertainty | None = None

    @property
    def is_large(self) -> bool:
        """Whether it is shown as a photograph, and not pixel by pixel."""
        return self.photograph is not None or self.task.mask.numel() > catalogue.MOST_SMALL_PIXELS


def digest(*contents: bytes) -> str:
    return hashlib.sha256(b"".join(contents)).hexdigest()
