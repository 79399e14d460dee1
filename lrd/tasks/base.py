"""What every task has, with defaults that suit a picture predicted from a picture."""

from collections.abc import Mapping
from dataclasses import dataclass, replace
from functools import cache, partial
from pathlib import Path
from typing import Any, ClassVar, NamedTuple, Self, cast

import torch
from torch import Tensor

from lrd.data.augment import augment
from lrd.data.examples import Example, Splits, splits_of
from lrd.data.field import Field
from lrd.data.pictures import fit_picture, read_picture
from lrd.data.sources import ArrayPairs, DataSource, Pictures, pair_reader
from lrd.distributions import checks
from lrd.errors import LrdError, require_count
from lrd.tasks.layout import Box, OutputLayout
from lrd.tasks.likelihoods import GaussianLikelihood, Likelihood

_LONGEST_SIDE, _MAX_CHANNELS = 8192, 4096
_HIDDEN_GREY = 0.5
_STYLES = {1: "grey", 2: "flow", 3: "colour"}
_TASKS: dict[str, type["Task"]] = {}


@dataclass(frozen=True)
class Task(OutputLayout):
    """What a model predicts: from an input of `input_shape` (C, H, W), maps of `output_channels`.

    Built-in kinds are "inpainting", "colorization", "flow", "segmentation" and "regression". Inpainting
    predicts only its `hidden` box (top, bottom, left, right). Other `fields` belong to one `kind`, such as a
    segmentation's `unknown_label`.

    `Task(kind, ...)` gives an instance of the subclass that was declared with that kind, as in
    `class Deblurring(Task, kind="deblurring")`. The defaults suit a picture that is predicted from a damaged
    copy of itself, so such a task needs only `input_from`.
    """

    kind: str
    input_shape: tuple[int, int, int]
    output_channels: int
    hidden: Box | None = None

    channels: ClassVar[tuple[int, int] | None] = None
    """The input's and the output's number of channels, if the task fixes them."""
    shortest_side: ClassVar[int] = 4
    takes_hidden_box: ClassVar[bool] = False
    input_is_picture: ClassVar[bool] = True
    output_is_picture: ClassVar[bool] = True
    """A picture lies in 0..1. If the output is one, `input_from` makes the input, so it can be augmented."""
    likelihood: ClassVar[Likelihood] = GaussianLikelihood()
    takes_any_size: ClassVar[bool] = False
    """Whether an input keeps its own size, instead of being cropped and scaled to `input_shape`."""
    has_working_size: ClassVar[bool] = False
    """Whether the distribution of a large input covers only a reduced copy of it."""
    standardises: ClassVar[bool] = False
    """Whether its arrays may be in any units, so that training centres and scales them."""
    frames: ClassVar[tuple[str, ...]] = ("picture",)
    """The pictures that make one input."""
    augmentations: ClassVar[tuple[str, ...] | None] = None
    """Those that `training_batch` knows, if they are not the ones for pictures."""
    field: ClassVar[Field | None] = None
    """The names and units of its output, if that is a physical field."""

    def __init_subclass__(cls, kind: str | None = None, **keywords: Any) -> None:
        super().__init_subclass__(**keywords)
        if kind:
            _TASKS[kind] = cls

    def __new__(
        cls,
        kind: str,
        input_shape: tuple[int, int, int],
        output_channels: int,
        hidden: Box | None = None,
        **fields: Any,
    ) -> Self:
        task = object.__new__(_class_for(cast(type, cls), kind))
        if not isinstance(task, cls):  # `dataclasses.replace` changed the kind, and Python would skip this
            type(task).__init__(task, kind, input_shape, output_channels, hidden, **fields)
        return cast(Self, task)

    def __getnewargs__(self) -> tuple[Any, ...]:
        return self.kind, self.input_shape, self.output_channels

    def __post_init__(self) -> None:
        channels, height, width = self.input_shape
        for name, value in (("height", height), ("width", width)):
            require_count(f"the image {name}", value, self.shortest_side, _LONGEST_SIDE)
        given = (channels, self.output_channels)
        for count in given:
            require_count("the number of channels", count, 1, _MAX_CHANNELS)
        if self.channels not in (None, given):
            raise LrdError(f"{self.kind} maps channels as {self.channels}, not {given}")
        if (self.hidden is None) == self.takes_hidden_box:
            raise LrdError(f"{self.kind} takes {'a' if self.takes_hidden_box else 'no'} hidden box")
        top, bottom, left, right = self.box
        if not (0 <= top < bottom <= height and 0 <= left < right <= width):
            raise LrdError(f"the hidden box {self.hidden} does not lie within {height}×{width} pixels")

    @classmethod
    def from_json(cls, fields: Mapping[str, Any]) -> "Task":
        """The task with those `fields` of a model's card."""
        values: dict[str, Any] = {k: tuple(v) if isinstance(v, list) else v for k, v in fields.items()}
        return Task(**values)

    def resized(self, height: int, width: int) -> Self:
        """The same task at another `height` and `width`; a hidden box keeps its place in the picture."""
        channels, old_height, old_width = self.input_shape
        top, bottom = (round(edge * height / old_height) for edge in self.box[:2])
        left, right = (round(edge * width / old_width) for edge in self.box[2:])
        hidden = (top, bottom, left, right) if self.hidden else None
        return replace(self, input_shape=(channels, height, width), hidden=hidden)

    def for_input(self, x: Tensor) -> Self:
        """The task of one input `x`. It differs only if inputs can differ in their size or their mask."""
        return self

    def at_working_size(self, x: Tensor, max_pixels: int | None = None) -> Self:
        """The task that the prediction for a checked input `x` covers, at up to `max_pixels`."""
        if max_pixels is not None:
            raise LrdError(f"max_pixels is for the photo models; {self.kind} never reduces its input")
        return self.for_input(x)

    def cropping_to(self, height: int, width: int) -> Self:
        """The photo task whose examples are all cropped and scaled to one `height` and `width`."""
        raise LrdError(f"the size of examples can be chosen for the photo models, but not for {self.kind}")

    def with_box(self, box: Box) -> Self:
        """The same task with another hidden box."""
        return replace(self, hidden=box)

    def with_mask(self, mask: Tensor) -> Self:
        """The same task with the pixels of an (H, W) `mask` hidden, if it takes any holes."""
        raise LrdError(f"{self.kind} takes no mask; photo-inpainting does")

    def masked(self, x: Any, mask: Tensor) -> Tensor:
        """An input `x` with the pixels of an (H, W) `mask` marked as hidden, if it takes any holes."""
        raise LrdError(f"{self.kind} takes no mask; photo-inpainting does")

    # What the network reads, and what its output means.

    def is_batch(self, x: Any) -> bool:
        """Whether a caller's `x` holds several inputs."""
        first = x[0] if isinstance(x, list | tuple) and x else None
        return getattr(x, "ndim", 1 + getattr(first, "ndim", 0)) == len(self.input_shape) + 1

    def checked(self, x: Any, device: torch.device) -> Tensor:
        """An input `x` as a new (C, H, W) float tensor on `device`, with nothing hidden left in it."""
        x = as_image("x", x, self.input_shape).to(device, torch.float32, copy=True)
        if x.shape != self.input_shape:
            raise LrdError(f"x has shape {tuple(x.shape)}; this model takes (C, H, W) = {self.input_shape}")
        x = self.visible(x)
        checks.require_finite("x", x if (defined := self.defined(x)) is None else x[:, defined])
        if self.input_is_picture:
            require_pixels("x", x)
        return x

    def checked_target(self, y: Any) -> Tensor:
        """A true output `y`, whole or only its predicted part, in `result_shape` with NaN where unknown."""
        y = as_image("the target", y, self.output_shape)
        y = y[None] if y.ndim == 2 and y.shape != self.result_shape else y
        if y.shape not in (self.output_shape, self.predicted_shape, self.result_shape, (self.size,)):
            raise LrdError(f"the target has shape {tuple(y.shape)}; wanted (C, H, W) = {self.output_shape}")
        y = self.select(y) if y.shape == self.output_shape else y
        if self.output_is_picture:
            require_pixels("the target", y)
        return y.reshape(self.result_shape)

    @property
    def result_shape(self) -> tuple[int, ...]:
        """The shape in which a caller gets the predicted entries."""
        return self.predicted_shape

    def full_size(self, values: Tensor, x: Tensor | None) -> Tensor:
        """The whole output for (S,) predicted `values`, at the size of their checked input `x`."""
        image = self.to_image(values, x.cpu() if self.hidden and x is not None else 0.0)
        return image.clamp_(0, 1) if self.output_is_picture else image

    @property
    def feature_channels(self) -> int:
        """How many channels `features` gives."""
        return self.input_shape[0]

    def features(self, x: Tensor) -> Tensor:
        """What the trunk reads for a batch of inputs `x`."""
        return x

    def mean_from(self, raw: Tensor, features: Tensor) -> Tensor:
        """The (B, S) mean for the head's (B, S) `raw` output, perhaps as a correction to `features`."""
        return raw

    def defined(self, x: Tensor) -> Tensor | None:
        """(..., H, W): where the output of inputs `x` has a value, or None if it has everywhere."""
        return None

    def plausible_value(self, value: Tensor, seen: Tensor) -> Tensor:
        """The nearest to a pixel's given `value` that agrees with the input's channels `seen` there."""
        return value

    # Its data.

    def input_from(self, picture: Tensor) -> Tensor:
        """The input for a complete picture, or for a batch of them."""
        return picture

    @property
    def detail_needed(self) -> int:
        """A longest side to read pictures at that leaves detail to spare, even in a cropped panorama."""
        return 16 * max(self.input_shape[1:])

    def fitted(self, picture: Tensor) -> Tensor:
        """A picture with the size and the channels that examples have."""
        return fit_picture(picture, *self.output_shape)

    def example_from(self, *pictures: Tensor) -> tuple[Tensor, Tensor | None]:
        """The input for `pictures`, one for each of `frames`, and the true output if they hold it."""
        whole = self.fitted(pictures[0])
        return self.input_from(whole), whole

    def input_of(self, *pictures: Tensor) -> Tensor:
        """The input alone for those `pictures`. A task that takes any size keeps their own."""
        return self.example_from(*pictures)[0]

    def examples(self, source: DataSource) -> Splits:
        """The training, validation and test examples in a source."""
        if isinstance(source, ArrayPairs):
            return splits_of(pair_reader(source, self), *source.keys)
        if not (isinstance(source, Pictures) and self.output_is_picture):
            raise LrdError(f"{source.path}: holds {source.contents}, but the model's task is {self.kind}")
        return splits_of(partial(self._example_in, source), *source.keys)

    def _example_in(self, source: Pictures, key: Any) -> Example:
        whole = self.fitted(source.read(key, self.detail_needed))
        return self.input_from(whole), whole

    def read_sample(self, path: Path) -> Example:
        """The input and the whole true output in the gallery's file at `path`."""
        picture = read_picture(path)
        return self.input_from(picture), picture

    # How it is trained.

    def training_batch(self, x: Tensor, y: Tensor, augmentation: str, generator: torch.Generator) -> Example:
        """The inputs and the loss's targets for a batch `x`, `y`, after `augmentation` by the `generator`."""
        if augmentation != "none":
            y = augment(y, augmentation, generator)
            x = self.input_from(y)
        return x, self.select(y)

    # What it is measured against.

    def baselines(self, x: Tensor) -> dict[str, Tensor]:
        """(S,) predictions for `x` that need no network, by name. "trivial" defaults to the training mean."""
        return {}

    def errors(self, residual: Tensor) -> dict[str, float]:
        """The sizes of an (S,) `residual`, by name."""
        return {"mae": float(residual.abs().mean()), "rmse": float(residual.square().mean().sqrt())}

    # How it is drawn.

    def pictured(self, x: Any, truth: Any) -> "Pictured":
        """An input `x` and its `truth`, either of which may be None, as files and figures hold them."""
        x = None if x is None else self.checked(x, torch.device("cpu"))
        if truth is not None:
            background = x if self.hidden and x is not None else 0.0
            truth = self.to_image(self.checked_target(truth).flatten().cpu().float(), background)
        return Pictured(self, x, truth)

    @property
    def style(self) -> str | None:
        """One of "grey", "flow" and "colour", or None if no one picture can show the output."""
        return _STYLES.get(self.output_channels)

    def value_range(self, smallest: float, largest: float) -> tuple[float, float]:
        """The values to draw as black and as white, given the `smallest` and the `largest` to be drawn."""
        return 0.0, 1.0

    def input_pictures(self, x: Tensor) -> list[Tensor]:
        """An input `x` as a list of grey or colour pictures in 0..1."""
        seen = self.visible(x, _HIDDEN_GREY)
        return list(seen.split(3 if len(seen) % 3 == 0 else len(seen)))


class Pictured(NamedTuple):
    """An example as (C, H, W) pictures."""

    task: Task
    input: Tensor | None
    truth: Tensor | None
    """The whole true output."""
    order: Tensor | None = None
    """The predicted entries in the picture's order, if that is not their own."""


def as_image(name: str, image: Any, shape: tuple[int, int, int] | None = None) -> Tensor:
    """A caller's array as floats, with bytes brought to 0..1. One of `shape` may have its channels last."""
    values = checks.as_real(name, image).detach()
    if str(getattr(image, "dtype", "")).endswith("uint8"):
        values = values / 255
    channels_last = shape is not None and values.shape != shape and values.shape == (*shape[1:], shape[0])
    return values.movedim(-1, 0) if channels_last else values


def require_pixels(name: str, values: Tensor) -> None:
    """Refuse values outside 0..1, give or take rounding. NaN passes."""
    if ((values < -1e-3) | (values > 1 + 1e-3)).any():
        known = values[~values.isnan()]
        span = f"{float(known.min()):g} to {float(known.max()):g}"
        raise LrdError(f"{name} runs from {span}; wanted pixels in 0..1, or uint8 for 0..255")


@cache
def _class_for(called: type, kind: str) -> type[Task]:
    """The class that `called(kind, ...)` makes. A subclass with no kind of its own extends that kind's."""
    if kind not in _TASKS:
        known = ", ".join(_TASKS)
        raise LrdError(
            f"unknown task kind {kind!r}; choose from {known}, or import the module that defines it"
        )
    if issubclass(called, _TASKS[kind]):
        return called
    if called is Task or called in _TASKS.values():
        return _TASKS[kind]
    return type(called.__name__, (called, _TASKS[kind]), {})
