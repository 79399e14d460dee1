"""An incremental SVD: the strongest directions of a factor whose columns arrive a few at a time."""

import torch
from torch import Tensor

from lrd.distributions.spectrum import truncate

_SPARE_COLUMNS = 6


class Sketch:
    """Holds at most about 1.6 times `rank` columns, however many are added.

    Whenever it is full, its weakest directions are dropped and their variance is added to `dropped`. So
    every entry's variance stays exact, and only weak correlations are lost.
    """

    def __init__(self, like: Tensor, rank: int, total: int) -> None:
        """`like` is an (S,) tensor of the right type and device, and `total` columns are to come."""
        # A direction that is weak so far may yet join the strongest, so more than `rank` are kept.
        self._kept = rank + rank // 4 + _SPARE_COLUMNS
        capacity = min(total, self._kept + rank // 3 + _SPARE_COLUMNS)
        self._columns = like.new_empty(len(like), capacity)
        self._filled = 0
        self.dropped = torch.zeros_like(like)
        self.is_whole = True

    def add(self, columns: Tensor) -> None:
        """Take in (S, k) more columns."""
        capacity = self._columns.shape[1]
        while columns.shape[1]:
            if self._filled == capacity:
                self._drop_the_weakest()
            taken = min(capacity - self._filled, columns.shape[1])
            self._columns[:, self._filled : self._filled + taken] = columns[:, :taken]
            self._filled += taken
            columns = columns[:, taken:]

    def _drop_the_weakest(self) -> None:
        strongest, lost = truncate(self._columns[:, : self._filled], self._kept)
        self._columns[:, : self._kept] = strongest
        self._filled, self.is_whole = self._kept, False
        self.dropped += lost

    def finish(self) -> Tensor:
        """The factor, in no more memory than it needs."""
        if not self.is_whole and self._filled > self._kept:
            self._drop_the_weakest()
        self._columns = self._columns[:, : self._filled].contiguous()
        return self._columns
