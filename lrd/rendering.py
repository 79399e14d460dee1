"""Predictions as pictures: grey, colour, and optical flow on its colour wheel."""

import math
from dataclasses import dataclass

import numpy as np
import torch
from torch import Tensor
from torch.nn import functional

from lrd.distributions import spectrum
from lrd.distributions.gaussian import LowRankGaussian
from lrd.errors import LrdError
from lrd.storage.predictions import Prediction
from lrd.tasks import Task

__all__ = ["Renderer"]

MASK_COLOUR, MASK_TINT = (1.0, 0.76, 0.04), 0.25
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


def drawn_directions(gaussian: LowRankGaussian, count: int) -> tuple[Tensor, Tensor]:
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


def drawable(prediction: Prediction) -> Prediction:
    """The prediction itself, or its first channel if it has more than a picture can show."""
    return prediction if prediction.task.style else one_channel(prediction, 0)


def one_channel(prediction: Prediction, channel: int) -> Prediction:
    """The marginal of one output channel, as a prediction of its own."""
    task, whole = prediction.task, prediction.uncertainty
    channels, height, width = task.predicted_shape
    if channel not in range(channels):
        raise LrdError(f"there is no channel {channel!r} among the {channels}, which count from 0")
    kept = slice(channel * height * width, (channel + 1) * height * width)
    alone = Task("regression", (1, height, width), 1)
    truth = None if prediction.truth is None else task.select(prediction.truth)[kept].view(1, height, width)
    return Prediction(whole.marginal(kept, alone), alone, truth=truth)


@dataclass(frozen=True)
class Renderer:
    """Turns one prediction's values into (H, W, 3) bytes, on one scale so that pictures can be compared.

    One channel is grey from `low` to `high`, three are colour, and two are flow with `high` at the rim.
    """

    task: Task
    input: Tensor | None
    low: float
    high: float

    @classmethod
    def of(cls, prediction: Prediction) -> "Renderer":
        return cls.around(prediction.task, prediction.uncertainty.mean, prediction.input, prediction.truth)

    @classmethod
    def around(cls, task: Task, mean: Tensor, input: Tensor | None, truth: Tensor | None) -> "Renderer":
        """A renderer whose scale suits a predicted mean and the truth."""
        if task.style is None:
            raise LrdError(f"a picture has 1 to 3 channels, not {task.output_channels}; see one_channel")
        known = [mean] if truth is None else [mean, task.select(truth).to(mean)]
        values = torch.stack([part.where(part.isfinite(), mean) for part in known]).numpy(force=True)
        if task.style == "flow":
            low, high = 0.0, scale_limit(np.hypot(*np.split(values, 2, axis=1)))
        else:
            low, high = task.value_range(float(values.min()), float(values.max()))
        return cls(task, None if input is None else input.cpu(), low, high)

    @property
    def kind(self) -> str:
        """One of "grey", "flow" and "colour"."""
        return self.task.style or "grey"

    def picture(self, image: Tensor) -> np.ndarray:
        """A whole (C, H, W) output."""
        if self.task.likelihood.has_labels:
            return mask_over(self.under_mask((image.shape[1], image.shape[2])), image > 0)
        if self.kind == "flow":
            return flow_colours(image.nan_to_num(), self.high)
        return to_bytes((image.nan_to_num() - self.low) / (self.high - self.low))

    def under_mask(self, size: tuple[int, int]) -> Tensor:
        """(3, H, W): the input, as the ground that masks of that size are drawn on."""
        if self.input is None:
            return torch.zeros(3, *size)
        shown = self.task.input_pictures(self.input)[0].expand(3, -1, -1)
        return functional.interpolate(shown[None], size, mode="area")[0]

    def partly_known(self, image: Tensor) -> np.ndarray:
        """As `picture`, but with a fourth channel, transparent at NaN, if the image has any."""
        shown, known = self.picture(image), image.isfinite().all(0, keepdim=True)
        return shown if known.all() else np.dstack([shown, to_bytes(known.float())[..., 0]])

    def whole(self, values: Tensor) -> Tensor:
        """(C, H, W): the S predicted entries, within what the model was shown."""
        shown = self.input if self.task.hidden and self.input is not None else 0.0
        return self.task.to_image(values.cpu(), shown)

    def prediction(self, values: Tensor) -> np.ndarray:
        return self.picture(self.whole(values))

    def inputs(self) -> list[np.ndarray]:
        """What the model saw: nothing if that is unknown, and two frames for flow."""
        if self.input is None:
            return []
        return [to_bytes(picture) for picture in self.task.input_pictures(self.input)]

    def maps(self, values: Tensor) -> np.ndarray:
        """(..., S) values as (..., C, H, W) numbers, with NaN where nothing is predicted."""
        return self.task.to_image(values.float(), math.nan).numpy(force=True)

    def spread(self, variances: Tensor) -> np.ndarray:
        """(H, W): the standard deviation, from the mean of the channels' variances."""
        return np.sqrt(self.maps(variances).mean(-3))

    def change(self, step: Tensor, limit: float) -> np.ndarray:
        """A direction as a picture, ±`limit` about mid grey; flow is on its wheel, about white."""
        image = self.task.to_image(step)
        return flow_colours(image, limit) if self.kind == "flow" else to_bytes(0.5 + image / (2 * limit))
