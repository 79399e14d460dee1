"""Colouring a grey picture."""

from torch import Tensor

from lrd.data.pictures import has_colour, to_grey, with_brightness
from lrd.tasks.base import Task


class Colorization(Task, kind="colorization"):
    """Predicts RGB from grey."""

    channels = (1, 3)

    def features(self, x: Tensor) -> Tensor:
        return 2 * x - 1

    def mean_from(self, raw: Tensor, features: Tensor) -> Tensor:
        """The grey picture, plus colour that leaves its grey unchanged."""
        colour = 0.25 * raw.unflatten(-1, self.output_shape)
        return (colour - to_grey(colour) + (features + 1) / 2).flatten(1)

    def input_from(self, picture: Tensor) -> Tensor:
        return to_grey(picture)

    def example_from(self, *pictures: Tensor) -> tuple[Tensor, Tensor | None]:
        grey, whole = super().example_from(*pictures)
        return grey, whole if whole is not None and has_colour(whole) else None

    def baselines(self, x: Tensor) -> dict[str, Tensor]:
        return {"trivial": x.expand(3, -1, -1).flatten()}

    def plausible_value(self, value: Tensor, seen: Tensor) -> Tensor:
        return with_brightness(value, seen)
