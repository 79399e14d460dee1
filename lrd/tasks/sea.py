"""Next month's temperature of the sea's surface."""

from pathlib import Path

import torch
from torch import Tensor

from lrd.data.arrays import read_npz
from lrd.data.examples import Example
from lrd.data.field import Field
from lrd.errors import LrdError
from lrd.tasks.arrays import Regression

_COLDEST, _WARMEST, _USUAL, _USUAL_SPREAD = 265.0, 320.0, 300.0, 2.0  # in kelvin


class SeaTemperature(Regression, kind="sea-temperature"):
    """From the maps of 13, 12, 2 and 1 months before, in kelvin, with north up and NaN over land."""

    channels = (4, 1)
    standardises = False
    augmentations = ("none", "mirrors")
    field = Field(("channel", "latitude", "longitude"), {}, {"temperature": {"units": "K"}})

    def defined(self, x: Tensor) -> Tensor:
        return ~x.isnan().any(-3)

    def checked(self, x: object, device: torch.device) -> Tensor:
        maps = super().checked(x, device)
        sea = maps[:, self.defined(maps)]
        if not sea.numel() or sea.min() < _COLDEST or sea.max() > _WARMEST:
            raise LrdError(f"x must hold some sea, with temperatures of {_COLDEST:g} to {_WARMEST:g} kelvin")
        return maps

    @property
    def feature_channels(self) -> int:
        return 5

    def features(self, x: Tensor) -> Tensor:
        """The latest map, its change in a month and in a year, last year's next change, and the sea."""
        year_before, next_year_before, before, latest = x.unbind(1)
        changes = latest - before, latest - year_before, next_year_before - year_before
        maps = torch.stack([(latest - _USUAL) / _USUAL_SPREAD, *changes, torch.ones_like(latest)], 1)
        return maps.where(self.defined(x)[:, None], 0)

    def mean_from(self, raw: Tensor, features: Tensor) -> Tensor:
        return raw * features[:, -1].flatten(1) + (_USUAL + _USUAL_SPREAD * features[:, 0]).flatten(1)

    def training_batch(self, x: Tensor, y: Tensor, augmentation: str, generator: torch.Generator) -> Example:
        if augmentation == "mirrors":
            axes = [axis for axis in (-2, -1) if torch.rand((), generator=generator) < 0.5]
            x, y = x.flip(axes), y.flip(axes)
        return x, self.select(y)

    def example_from(self, *pictures: Tensor) -> tuple[Tensor, Tensor | None]:
        raise LrdError(
            "sea-temperature takes four maps in kelvin, and no picture; give an npz file as --data"
        )

    def read_sample(self, path: Path) -> Example:
        arrays = read_npz(path, path, ("input", "truth"))
        return torch.tensor(arrays["input"]), torch.tensor(arrays["truth"])

    def input_pictures(self, x: Tensor) -> list[Tensor]:
        return super().input_pictures(x[-1:])

    def baselines(self, x: Tensor) -> dict[str, Tensor]:
        """This month again; and that plus the change that followed a year ago."""
        return {"trivial": x[3].flatten(), "last_year": (x[3] + x[1] - x[0]).flatten()}
