"""The trainable part of a photo model: a small U-Net that joins the trunk's features to a task's own maps."""

import torch
from torch import Tensor, nn
from torch.nn import functional

from lrd.families.photo.affinity import affinity_maps
from lrd.posterior.dropout_mode import dropout

ATTENTION_HEADS = 4
_PLACE_WEIGHT = 2.0


class _Residual(nn.Module):
    def __init__(self, width: int) -> None:
        super().__init__()
        self.mix = nn.Conv2d(width, width, 3, padding=1)
        self.out = nn.Conv2d(width, width, 1)

    def forward(self, x: Tensor) -> Tensor:
        return x + self.out(functional.silu(self.mix(x)))


class _Attention(nn.Module):
    """Lets each cell read the whole picture."""

    def __init__(self, width: int) -> None:
        super().__init__()
        self.read = nn.Linear(width, 3 * width)
        self.out = nn.Linear(width, width)

    def forward(self, x: Tensor) -> Tensor:
        cells = functional.layer_norm(x.flatten(2).mT, x.shape[1:2])
        query, key, value = self.read(cells).unflatten(-1, (3, ATTENTION_HEADS, -1)).permute(2, 0, 3, 1, 4)
        found = functional.scaled_dot_product_attention(query, key, value).transpose(1, 2).flatten(2)
        return x + self.out(found).mT.unflatten(2, x.shape[2:])


class PhotoHead(nn.Module):
    """Works on a grid four times as fine as the trunk's. Its outputs have one row for each cell.

    Args:
        trunk_channels, maps: the channels of the trunk's features, and of the task's maps on the grid.
        coefficients: how many values decide the mean of a cell.
        free_channels, channels: the dimensions in which a pixel can err, and the channels of the output.
        widths: of the U-Net's three levels, finest first.
        rate: of the dropout in the mean's last two layers, which are the weights that a prediction draws.
    """

    def __init__(
        self,
        trunk_channels: int,
        maps: int,
        coefficients: int,
        free_channels: int,
        channels: int,
        widths: tuple[int, ...],
        rate: float,
    ) -> None:
        super().__init__()
        fine, middle, coarse = widths
        self.rate = rate
        self.neck = nn.Conv2d(trunk_channels, coarse, 1)
        self.down = nn.ModuleList(
            [
                nn.Sequential(nn.Conv2d(maps, fine, 1), _Residual(fine)),
                nn.Sequential(nn.Conv2d(fine, middle, 2, 2), _Residual(middle)),
                nn.Conv2d(middle, coarse, 2, 2),
            ]
        )
        self.bottom = nn.Sequential(_Residual(coarse), _Attention(coarse), _Residual(coarse))
        self.narrow = nn.ModuleList([nn.Conv2d(coarse, middle, 1), nn.Conv2d(middle, fine, 1)])
        self.up = nn.ModuleList([_Residual(middle), nn.Sequential(_Residual(fine), _Residual(fine))])
        self.mean_hidden, self.mean_out = nn.Linear(fine, fine), nn.Linear(fine, coefficients)
        self.covariance_out = nn.Linear(fine, affinity_maps(free_channels))
        self.baseline_out = nn.Linear(fine, channels)
        with torch.no_grad():
            for layer in (self.mean_out, self.covariance_out, self.baseline_out):
                layer.weight.mul_(0.2)
                layer.bias.zero_()

    def forward(self, summary: Tensor, maps: Tensor) -> Tensor:
        """(B, cells, width) features, for the `neck`'s summary of the trunk's features and a task's maps."""
        levels, x = [], maps.contiguous(memory_format=torch.channels_last)
        for layer in self.down:
            levels.append(x := layer(x))
        x = self.bottom(x + summary)
        for narrow, up, skip in zip(self.narrow, self.up, levels[1::-1], strict=True):
            x = up(skip + functional.interpolate(narrow(x), scale_factor=2, mode="bilinear"))
        return x.flatten(2).mT

    def coefficients(self, features: Tensor, generator: torch.Generator | None = None) -> Tensor:
        """One weight sample for each picture of the batch, or the expected weights without a `generator`."""

        def drop(x: Tensor) -> Tensor:
            return x if generator is None else dropout(x.mT, self.rate, generator, shared_axes=1).mT

        return self.mean_out(drop(functional.silu(self.mean_hidden(drop(features)))))

    def covariance(self, features: Tensor, grid: tuple[int, int]) -> Tensor:
        """The maps of an `Affinity`. Two axes of its space start from the cell's place in the picture."""
        maps = self.covariance_out(features).float()
        places = torch.cartesian_prod(*(torch.arange(side).to(maps) for side in grid))
        places = _PLACE_WEIGHT * (places - places.mean(0)) / len(places) ** 0.5
        return maps + functional.pad(places, (0, maps.shape[-1] - 2))
