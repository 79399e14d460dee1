"""What a model asks of any family's network, and the usual one: a task, a trunk and a head."""

import copy
import math
from collections.abc import Callable, Iterator, Mapping, Sequence
from pathlib import Path
from typing import Any, Self

import torch
from torch import Tensor, nn
from torch.nn import functional

from lrd.data.descriptors import texture
from lrd.data.signature import Signature
from lrd.errors import LrdError
from lrd.nn.head import Head, ModuleHead, Window
from lrd.nn.pretrained import Progress
from lrd.nn.trunk import ModuleTrunk, Trunk, VariationalConv2d
from lrd.nn.units import Units
from lrd.posterior.combining import Draw
from lrd.tasks import Task

_PIXELS_PER_PASS = 1 << 17  # more is no faster on a CPU, and memory grows
_THUMBNAIL_VALUES = 28 * 28
_SMOOTH = 0.01  # of an input's standard deviation


class BaseNetwork(nn.Module):
    """Maps a batch of inputs to a mean, a factor and a diagonal. A family need only write `forward`."""

    def __init__(self, task: Task) -> None:
        super().__init__()
        self.task = self.trained_task = task
        self.gallery_features: Mapping[str, Tensor] = {}
        """What it stores of a pretrained trunk's features, so that the sample pictures need no download."""

    def forward(self, x: Tensor, generator: torch.Generator | None = None) -> Draw:
        """One weight sample's Gaussians for a batch `x`, or the mean weights' without a `generator`."""
        raise NotImplementedError

    def sample(self, x: Tensor, count: int, generator: torch.Generator) -> Iterator[Draw]:
        """`count` weight samples for one input `x`, drawn by the `generator`."""
        return (self(x[None], generator) for _ in range(count))

    @property
    def device(self) -> torch.device:
        """Where its weights are."""
        return next((weight.device for weight in self.parameters()), torch.device("cpu"))

    @property
    def least_rank(self) -> int:
        """The columns that a prediction keeps by default, if the posterior's own default has fewer."""
        return 0

    def task_for(self, x: Tensor, max_pixels: int | None = None) -> Task:
        """The task that the prediction for one checked input `x` covers, at up to `max_pixels`."""
        return self.task.at_working_size(x, max_pixels)

    def for_task(self, task: Task) -> Self:
        """A view of the same weights for an input's own task, which may have another size or mask."""
        view = copy.copy(self)
        view.task = task
        return view

    def differentiable(self) -> nn.Module:
        """A module with the same `forward`, whose weights Laplace and SWAG can vary."""
        raise LrdError(f"Laplace and SWAG cannot vary the weights behind this {self.task.kind} model's mean")

    def novelty_features(self, x: Tensor) -> dict[str, Tensor]:
        """What novelty is judged by, by name, with a row for each input of a batch `x`."""
        drawn = self(x)
        variance = drawn.cov_diag + torch.linalg.vector_norm(drawn.cov_factor, dim=-1).square()
        log_variance = variance.clamp_min(1e-30).log().float().unflatten(1, self.task.predicted_shape)
        values = x.double().nan_to_num()[:, None]
        return {
            "texture": texture(values, _SMOOTH * values.flatten(1).std(1, correction=0) + 1e-30),
            "spread": log_variance.flatten(1).mean(1),
            "pixels": thumbnails(x.float().nan_to_num(), self.trained_task.input_shape),
            "variances": thumbnails(log_variance, self.trained_task.predicted_shape),
        }

    # A user's own modules, which may not have seen an example yet.

    @property
    def users_network(self) -> Callable[..., Any] | None:
        """The one that it wraps, if only examples can tell what inputs that takes."""
        return None

    def taking(self, signature: Signature) -> Self:
        """A view in which `users_network` takes inputs that are packed by `signature`."""
        raise NotImplementedError

    # Storage, and the frozen networks that are not stored with the weights.

    def make_room_for(self, weights: Mapping[str, Tensor]) -> None:
        """Add any optional modules that stored `weights` have."""

    def identity(self) -> dict[str, Tensor]:
        """The stored tensors by which it differs from another model's network."""
        return self.state_dict()

    def attach(self, network: Callable[..., Any] | None = None, trunk: Path | str | None = None) -> None:
        """Take the user's frozen `network`, or the folder of a pretrained `trunk`, as `load` does."""
        if network is not None:
            raise LrdError("this model has its own network; only a model from `lrd.fit` takes one")
        if trunk is not None:
            raise LrdError(f"{self.task.kind} has no pretrained trunk; only the photo models do")

    def needs_download(self) -> bool:
        """Whether a new input cannot be predicted until a pretrained trunk is fetched."""
        return False

    def load_trunk(self, progress: Progress | None = None) -> None:
        """Fetch and load any pretrained trunk now. `progress` is told the bytes done and in all."""

    def without_trunk(self) -> Self:
        """A view of the same weights to which the pretrained trunk's features are hidden."""
        raise LrdError(f"{self.task.kind} has no pretrained trunk to do without")


def thumbnails(batch: Tensor, shape: Sequence[int]) -> Tensor:
    """(B, D): each member averaged down to at most 784 values. `shape` is that of those it was trained on."""
    if len(shape) == 3 and batch.ndim == 4 and shape[0] <= _THUMBNAIL_VALUES:
        side = math.isqrt(_THUMBNAIL_VALUES // shape[0])
        return functional.adaptive_avg_pool2d(batch, (min(shape[1], side), min(shape[2], side))).flatten(1)
    rows = batch.reshape(len(batch), -1)
    return functional.adaptive_avg_pool1d(rows, min(rows.shape[1], _THUMBNAIL_VALUES))


class Network(BaseNetwork):
    """The usual network for a `task`, as an `Architecture` builds it: a `trunk` and then a `head`.

    The trunk is a `Trunk`, or any module that keeps the image's size. The head maps its features to (mean,
    cov_factor, cov_diag). `diagonal_head` is an optional baseline, which shares the trunk and the mean.
    """

    def __init__(
        self, task: Task, trunk: nn.Module, head: nn.Module, diagonal_head: Head | None = None
    ) -> None:
        super().__init__(task)
        self.trunk = trunk if isinstance(trunk, Trunk) else ModuleTrunk(trunk)
        self.head = head if isinstance(head, Head) else ModuleHead(head)
        self.diagonal_head = diagonal_head
        self.units: Units | None = None
        """Set once it is trained on standardised arrays. It then takes and gives the user's own units."""

    def features(self, x: Tensor) -> Tensor:
        """What the trunk reads for a batch of inputs `x`."""
        return self.task.features(x if self.units is None else self.units.standard_input(x))

    def forward(self, x: Tensor, generator: torch.Generator | None = None) -> Draw:
        features = self.features(x)
        return self._decode(self.trunk.encode(features, generator), x, features, generator)

    def sample(self, x: Tensor, count: int, generator: torch.Generator) -> Iterator[Draw]:
        """`count` dropout samples for `x` by the `generator`, which share one pass through the encoder."""
        features = self.features(x[None])
        levels = self.trunk.encode(features)
        per_pass = max(1, _PIXELS_PER_PASS // x[0].numel())
        for done in range(0, count, per_pass):
            batch_size = min(per_pass, count - done)
            repeated = [level.expand(batch_size, -1, -1, -1) for level in levels]
            yield self._decode(repeated, x[None], features, generator)

    def _decode(
        self, levels: list[Tensor], x: Tensor, features: Tensor, generator: torch.Generator | None
    ) -> Draw:
        task, maps = self.task, self.trunk.decode(levels, generator)
        window = Window.around(
            task.box, task.output_channels, maps, levels[-1], self.trunk.stride, self.head.margin
        )
        raw_mean, factor, diag = self.head.predict(window)
        if (defined := task.defined(x)) is not None:  # the factor is not trained elsewhere
            factor = factor * defined.flatten(1).repeat(1, task.output_channels)[..., None]
        baseline_diag = None if self.diagonal_head is None else self.diagonal_head.predict(window).cov_diag
        draw = Draw(task.mean_from(raw_mean, features), factor, diag, baseline_diag)
        return draw if self.units is None else self.units.restored(draw)

    def make_room_for(self, weights: Mapping[str, Tensor]) -> None:
        if "units.inputs" in weights:
            self.units = Units(self.task.input_shape[0], self.task.output_channels)

    def differentiable(self) -> nn.Module:
        return self

    def kl(self) -> Tensor | float:
        """KL(posterior ‖ prior) of all variational layers."""
        return sum(layer.kl() for layer in self.modules() if isinstance(layer, VariationalConv2d))
