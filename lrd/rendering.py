"""Predictions as pictures: grey, colour, and optical flow on its colour wheel."""

import colorsys
import math
from dataclasses import dataclass

import numpy as np
import torch
from torch import Tensor
from torch.nn import functional

from lrd.distributions import spectrum
from lrd.distributions.gaussian import LowRankGaussian
from lrd.distributions.on_grid import GridGaussian
from lrd.errors import LrdError
from lrd.storage.predictions import Prediction
from lrd.tasks import Task

__all__ = ["Renderer"]

MASK_COLOUR, MASK_TINT = (1.0, 0.76, 0.04), 0.25
_CLASS_TINT = 0.7
_UNCLIPPED_SHARE = 0.995  # a few extreme pixels would otherwise wash out the rest
_ROUNDING = 1e-4  # T means span T − 1 directions, and float32 leaves a trace in one more


def _wheel() -> Tensor:
    """The 55 hues of the Middlebury wheel (Baker et al., 2011)."""
    corners = torch.tensor([[1.0, 0, 0], [1, 1, 0], [0, 1, 0], [0, 1, 1], [0, 0, 1], [1, 0, 1], [1, 0, 0]])
    arcs = [
        torch.lerp(corners[i], corners[i + 1], torch.arange(steps)[:, None] / steps)
        for i, steps in enumerate((15, 6, 4, 11, 13, 6))
    ]
    return torch.cat(arcs)


FLOW_WHEEL = _wheel()
FIELD_COLOURS = ("#0D1A5C", "#4A2C9B", "#A23E8F", "#E8615A", "#FBA73C", "#F6F19B")
"""From a field's low values to its high ones, ever lighter."""
GAP_COLOUR = 0.6  # grey, where a field has no value, as over land
_FIELD_STOPS = np.array([list(bytes.fromhex(colour[1:])) for colour in FIELD_COLOURS]) / 255


def class_colours(count: int) -> Tensor:
    """(count, 3), with hues a golden angle apart."""
    return torch.tensor([colorsys.hsv_to_rgb(0.58 + 0.382 * n, 0.75, 1 - n % 3 / 5) for n in range(count)])


def to_bytes(image: Tensor) -> np.ndarray:
    """A (1 or 3, H, W) picture in 0..1 as (H, W, 3) bytes."""
    return (image.expand(3, -1, -1).clamp(0, 1) * 255).round().byte().permute(1, 2, 0).numpy(force=True)


def flow_colours(flow: Tensor, limit: float) -> np.ndarray:
    """(2, H, W) flow as (H, W, 3) bytes: the hue is its direction, and `limit` pixels is full colour."""
    flow = flow.float().cpu()
    turn = torch.atan2(flow[1], flow[0]) / (2 * math.pi) % 1 * (len(FLOW_WHEEL) - 1)
    below = turn.long().clamp_max(len(FLOW_WHEEL) - 2)
    hue = torch.lerp(FLOW_WHEEL[below], FLOW_WHEEL[below + 1], (turn - below)[..., None]).permute(2, 0, 1)
    return to_bytes(1 - (torch.hypot(*flow) / limit).clamp_max(1) * (1 - hue))


def flow_key(size: int = 64) -> np.ndarray:
    """The wheel as (size, size, 4) bytes: each point has the colour of the motion from the centre to it."""
    steps = torch.linspace(-1, 1, size)
    flow = torch.stack(torch.meshgrid(steps, steps, indexing="xy"))
    opacity = ((1 - torch.hypot(*flow)) * size / 2).clamp(0, 1)
    return np.dstack([flow_colours(flow, 1), to_bytes(opacity[None])[..., 0]])


def mask_over(picture: Tensor, mask: Tensor) -> np.ndarray:
    """A (3, H, W) picture as bytes, tinted within a (1, H, W) mask, and with that mask's outline."""
    around = functional.pad(mask.cpu(), (1, 1, 1, 1), value=True)
    interior = around[:, :-2, 1:-1] & around[:, 2:, 1:-1] & around[:, 1:-1, :-2] & around[:, 1:-1, 2:]
    share = mask.cpu() * torch.where(interior, MASK_TINT, 1.0)
    return to_bytes(torch.lerp(picture.float(), torch.tensor(MASK_COLOUR).view(3, 1, 1), share))


def scale_limit(values: Tensor | np.ndarray) -> float:
    """The end of a colour scale for these values, NaN aside. Never zero."""
    sizes = np.abs(np.asarray(values))
    sizes = sizes[np.isfinite(sizes)]
    return (float(np.quantile(sizes, _UNCLIPPED_SHARE) or sizes.max()) if sizes.size else 0) or 1.0


def angle_text(bound: float) -> str:
    """An angle bound in radians, rounded up to whole degrees."""
    degrees = math.ceil(math.degrees(bound) - 1e-4)
    return f"≤ {max(degrees, 1)}°" if degrees < 90 else "no bound"


def drawn_directions(gaussian: LowRankGaussian | GridGaussian, count: int) -> tuple[Tensor, Tensor]:
    """The (k, S) leading directions that are more than rounding, and their singular values."""
    vectors, values = gaussian.directions(count)
    real = values > _ROUNDING * values[:1]
    return vectors.T[real], values[real]


def drawn_spectrum(gaussian: LowRankGaussian, count: int) -> Tensor:
    """The singular values of `drawn_directions`, without the cost of the directions."""
    count = min(count, gaussian.size)
    squares, _ = spectrum.leading_rotation(gaussian.cov_factor, count, gaussian._cached_gram)
    values = squares.sqrt().to(gaussian.loc)
    return values[values > _ROUNDING * values[:1]]


def drawn_noise(gaussian: LowRankGaussian) -> tuple[str, Tensor]:
    """The title and the variances of the overview's map: the diagonal, or the total if there is none."""
    variance = gaussian.variance
    if (gaussian.cov_diag > _ROUNDING * variance).any():
        return "Diagonal's sd", gaussian.cov_diag
    return "Total sd (D = 0)", variance


@dataclass(frozen=True)
class Renderer:
    """Made by `Renderer.of`: it turns one prediction's values into (H, W, 3) bytes, all on one scale.

    One channel is grey from `low` to `high`, three are colour, and two are flow with `high` at the wheel's
    rim. A field is in false colours, and grey in the (H, W) `gaps` where it has no value. `task` and `input`
    are the prediction's.
    """

    task: Task
    input: Tensor | None
    low: float
    high: float
    gaps: Tensor | None = None

    @classmethod
    def of(cls, prediction: Prediction) -> "Renderer":
        """A renderer whose scale suits a `prediction`."""
        return cls.around(prediction.task, prediction.uncertainty.mean, prediction.input, prediction.truth)

    @classmethod
    def around(cls, task: Task, mean: Tensor, input: Tensor | None, truth: Tensor | None) -> "Renderer":
        """A renderer for a `task` and its `input`, whose scale suits an (S,) `mean` and the `truth`."""
        if task.style is None and not task.likelihood.has_labels:
            raise LrdError(f"a picture has 1 to 3 channels, not {task.output_channels}; see one_layer")
        x, gaps = None if input is None else input.cpu(), None
        if x is not None and (defined := task.defined(x)) is not None:
            gaps = ~defined
        elif x is not None and truth is not None and x.shape[1:] == truth.shape[1:]:
            gaps = x.isnan().all(0) & truth.cpu().isnan().all(0)
        gaps = gaps if gaps is not None and gaps.any() and not gaps.all() and not task.hidden else None

        known = [mean] if truth is None else [mean, task.select(truth).to(mean)]
        values = torch.stack([part.where(part.isfinite(), mean) for part in known]).cpu()
        values = values if gaps is None else values[:, ~gaps.flatten().repeat(task.output_channels)]
        if task.style == "flow":
            low, high = 0.0, scale_limit(torch.hypot(*values.chunk(2, 1)))
        else:
            low, high = task.value_range(float(values.min()), float(values.max()))
        return cls(task, x, low, high, gaps)

    @property
    def is_field(self) -> bool:
        """Whether the values are one channel of something other than pixels or labels."""
        return (
            self.kind == "grey"
            and (self.low, self.high) not in ((0, 1), (0, 255))
            and not self.task.likelihood.has_labels
        )

    @property
    def kind(self) -> str:
        """One of "grey", "flow" and "colour"."""
        return self.task.style or "grey"

    def picture(self, image: Tensor) -> np.ndarray:
        """A whole (C, H, W) output `image` as bytes."""
        size = (image.shape[1], image.shape[2])
        if self.task.likelihood.has_labels and len(image) > 1:
            colours = class_colours(len(image))[image.nan_to_num().max(0).indices.cpu()].permute(2, 0, 1)
            return to_bytes(self.under_mask(size).mean(0).lerp(colours, _CLASS_TINT))
        if self.task.likelihood.has_labels:
            return mask_over(self.under_mask(size), image > 0)
        if self.kind == "flow":
            return flow_colours(image.nan_to_num(), self.high)
        shares = (image.nan_to_num().cpu() - self.low) / (self.high - self.low)
        if self.is_field:
            stops = np.linspace(0, 1, len(_FIELD_STOPS))
            shares = torch.tensor(np.stack([np.interp(shares[0], stops, own) for own in _FIELD_STOPS.T]))
        return to_bytes(shares if self.gaps is None else shares.masked_fill(self.gaps_at(size), GAP_COLOUR))

    def gaps_at(self, size: tuple[int, int]) -> Tensor:
        """`gaps` in a picture of another size."""
        assert self.gaps is not None
        return functional.interpolate(self.gaps[None, None].float(), size)[0, 0] > 0

    def under_mask(self, size: tuple[int, int]) -> Tensor:
        """(3, H, W): the input, as the ground that masks of that size are drawn on."""
        if self.input is None:
            return torch.zeros(3, *size)
        shown = self.task.input_pictures(self.input)[0].expand(3, -1, -1)
        return functional.interpolate(shown[None], size, mode="area")[0]

    def partly_known(self, image: Tensor) -> np.ndarray:
        """As `picture`, but with a fourth channel, transparent at NaN, if the image has any."""
        shown, known = self.picture(image), image.isfinite().all(0, keepdim=True)
        known = (
            known.cpu() if self.gaps is None else known.cpu() | self.gaps_at((image.shape[1], image.shape[2]))
        )
        return shown if known.all() else np.dstack([shown, to_bytes(known.float())[..., 0]])

    def whole(self, values: Tensor) -> Tensor:
        """(C, H, W): the S predicted `values`, within what the model was shown."""
        shown = self.input if self.task.hidden and self.input is not None else 0.0
        return self.task.to_image(values.cpu(), shown)

    def prediction(self, values: Tensor) -> np.ndarray:
        """The picture of S predicted `values`, such as the mean or a sample."""
        return self.picture(self.whole(values))

    def inputs(self) -> list[np.ndarray]:
        """What the model saw: nothing if that is unknown, and two frames for flow."""
        if self.input is None:
            return []
        if self.task.field:  # its latest map is of the same quantity
            return [self.picture(self.input[-1:])]
        return [to_bytes(picture) for picture in self.task.input_pictures(self.input)]

    def maps(self, values: Tensor) -> np.ndarray:
        """(..., S) values as (..., C, H, W) numbers, with NaN where nothing is predicted."""
        maps = self.task.to_image(values.float(), math.nan).cpu()
        return (maps if self.gaps is None else maps.masked_fill(self.gaps, math.nan)).numpy(force=True)

    def spread(self, variances: Tensor) -> np.ndarray:
        """(H, W): the standard deviation, from the mean of the channels' variances."""
        return np.sqrt(self.maps(variances).mean(-3))

    def change(self, step: Tensor, limit: float) -> np.ndarray:
        """The picture of an (S,) `step`, with ±`limit` about mid grey; flow is on its wheel, about white."""
        image = self.task.to_image(step)
        return flow_colours(image, limit) if self.kind == "flow" else to_bytes(0.5 + image / (2 * limit))
