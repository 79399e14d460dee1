"""What is being looked at: a picture for a shipped model, or someone's own prediction."""

import hashlib
from collections.abc import Callable, Hashable
from dataclasses import dataclass, field
from typing import Any, TypeVar

from torch import Tensor

import lrd

T = TypeVar("T")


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
    _results: dict[tuple[Hashable, ...], Any] = field(default_factory=dict)

    def remembered(self, key: tuple[Hashable, ...], compute: Callable[[], T]) -> T:
        """For an uploaded prediction, whose results may be too large for the shared store.

        A key starts with its kind. The last two of each kind stay, as Compare needs.
        """
        if (found := self._results.pop(key, None)) is None:
            for older in [other for other in list(self._results) if other[0] == key[0]][:-1]:
                self._results.pop(older, None)
            found = compute()
        self._results[key] = found
        return found


def digest(*contents: bytes) -> str:
    return hashlib.sha256(b"".join(contents)).hexdigest()
