"""The part of a trunk's maps that lies under the predicted pixels."""

from dataclasses import dataclass

from torch import Tensor


@dataclass(frozen=True)
class Window:
    """Lets a head run on the predicted box alone, instead of on the whole image."""

    maps: Tensor
    """(B, width, h, w): the cells under the box, and a margin about them."""
    coarsest: Tensor
    """The trunk's coarsest maps, which describe the whole image."""
    shape: tuple[int, int, int]
    """The (C, H, W) entries that a head gives for `maps`."""
    rows: slice
    columns: slice

    @classmethod
    def around(
        cls,
        box: tuple[int, int, int, int],
        channels: int,
        maps: Tensor,
        coarsest: Tensor,
        stride: int,
        margin: int | None,
    ) -> "Window":
        """`box` is in pixels and `margin` in cells of `maps`. With no margin, all cells are kept."""
        top, bottom, left, right = box
        margin = max(maps.shape[-2:]) if margin is None else margin
        first_row, first_column = max(top // stride - margin, 0), max(left // stride - margin, 0)
        end_row, end_column = -(-bottom // stride) + margin, -(-right // stride) + margin
        maps = maps[..., first_row:end_row, first_column:end_column]
        shape = (channels, maps.shape[-2] * stride, maps.shape[-1] * stride)
        rows = slice(top - first_row * stride, bottom - first_row * stride)
        columns = slice(left - first_column * stride, right - first_column * stride)
        return cls(maps, coarsest, shape, rows, columns)

    def crop(self, entries: Tensor) -> Tensor:
        """(B, C·H·W, ...) values for the whole window, as (B, S, ...) values for the box."""
        return entries.unflatten(1, self.shape)[:, :, self.rows, self.columns].flatten(1, 3)
