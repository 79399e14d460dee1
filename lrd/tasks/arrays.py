"""Any maps from any maps, in the user's own units."""

from pathlib import Path

from torch import Tensor

from lrd.data import arrays
from lrd.data.examples import Splits
from lrd.data.files import reading
from lrd.data.options import OPTION_ARRAYS, ReadOptions, channels_first
from lrd.data.pictures import fit_picture
from lrd.data.sources import DataSource, Pictures
from lrd.errors import LrdError
from lrd.tasks.base import Task


class Regression(Task, kind="regression"):
    """Predicts `targets` from `inputs` of the same height and width."""

    shortest_side = 1  # a series is drawn as one row
    input_is_picture = False
    output_is_picture = False
    standardises = True

    @staticmethod
    def posed_by(path: Path, layout: str | None = None) -> Task:
        """The task of an npz file of `inputs` and `targets`."""
        held = arrays.read_npz(path, path, ("inputs", "targets", *OPTION_ARRAYS))
        with reading(path, "npz file"):
            layout = ReadOptions(layout).with_defaults_from(held).layout
            inputs, targets = (channels_first(held[key], key, layout) for key in ("inputs", "targets"))
            return Task("regression", (inputs.shape[1], inputs.shape[2], inputs.shape[3]), targets.shape[1])

    def example_from(self, *pictures: Tensor) -> tuple[Tensor, Tensor | None]:
        return fit_picture(pictures[0], *self.input_shape), None

    def examples(self, source: DataSource) -> Splits:
        if isinstance(source, Pictures):
            raise LrdError(
                f"{source.path}: holds only pictures, and regression needs an npz file of inputs and targets"
            )
        return super().examples(source)

    def value_range(self, smallest: float, largest: float) -> tuple[float, float]:
        """0..1 or 0..255 if the values fill much of it, give or take some overshoot; else their own range."""
        for full in (1.0, 255.0):
            if smallest > -0.15 * full and largest < 1.15 * full and largest - smallest > 0.4 * full:
                return 0.0, full
        return (smallest, largest) if largest > smallest else (smallest - 0.5, smallest + 0.5)

    def input_pictures(self, x: Tensor) -> list[Tensor]:
        shown = x if len(x) == 3 else x[:1]
        shown = shown.nan_to_num(float(shown.nanmean().nan_to_num()))
        low, high = self.value_range(float(shown.min()), float(shown.max()))
        return [(shown - low) / (high - low)]
