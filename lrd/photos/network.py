"""A photo model's trainable network, and the settings that rebuild it."""

import math
from dataclasses import dataclass

import torch
from torch import Tensor, nn

from lrd.architecture import Architecture
from lrd.errors import LrdError, require_count
from lrd.network import Network
from lrd.nn.affinity import Affinity
from lrd.nn.head import VARIANCE_FLOOR
from lrd.nn.photo_head import ATTENTION_HEADS, PhotoHead
from lrd.nn.pretrained import TrunkSource
from lrd.posterior import Dropout, Posterior
from lrd.tasks import Task
from lrd.tasks.photo import PhotoTask

_LARGEST_LOG_SD = 8.0


class MeanDropout(Dropout):
    """MC dropout in the mean's last two layers. All draws share the trunk's pass, and one aleatoric part."""

    has_expected_weights = False  # they would give that same part


MeanDropout.method = Dropout.method


@dataclass(frozen=True, kw_only=True)
class PhotoArchitecture(Architecture, family="photo"):
    """A `PhotoHead` over a pretrained trunk. `rank` counts the modes of its kernel."""

    rank: int = 48
    widths: tuple[int, ...] = (32, 48, 96)
    dropout: float = 0.1
    trunk_name: str = TrunkSource.name
    trunk_sha256: str = TrunkSource.sha256
    trunk_layers: tuple[int, ...] = TrunkSource.layers
    trunk_width: int = TrunkSource.width

    def __post_init__(self) -> None:
        super().__post_init__()
        if self.method != Dropout.method:
            raise LrdError(f"a photo model draws its weights by dropout, not by {self.method}")
        require_count("rank", self.rank, 1, 256)
        if len(self.widths) != 3 or any(not 0 < w <= 1024 or w % ATTENTION_HEADS for w in self.widths):
            raise LrdError(
                f"widths must be three multiples of {ATTENTION_HEADS} up to 1024, not {self.widths}"
            )
        if not 0 < self.dropout < 1:
            raise LrdError(f"the dropout rate lies between 0 and 1, not {self.dropout}")

    @property
    def trunk(self) -> TrunkSource:
        return TrunkSource(self.trunk_name, self.trunk_sha256, self.trunk_layers, self.trunk_width)

    @property
    def posterior(self) -> type[Posterior]:
        return MeanDropout

    def build(self, task: Task) -> "PhotoNetwork":
        if not isinstance(task, PhotoTask):
            raise LrdError(f"a pretrained trunk serves the photo tasks, not {task.kind}")
        return PhotoNetwork(task, self)


class PhotoNetwork(Network):
    """Turns the outputs of a `PhotoHead` into a mean and a covariance. It does not hold the trunk."""

    def __init__(self, task: PhotoTask, architecture: PhotoArchitecture) -> None:
        nn.Module.__init__(self)
        self.task: PhotoTask = task
        self.architecture, self.scale = architecture, math.sqrt(architecture.reference_variance)
        channels, self.free_channels = task.basis.shape
        self.body = PhotoHead(
            architecture.trunk.channels,
            task.map_count,
            task.guess_count + self.free_channels,
            self.free_channels,
            channels,
            architecture.widths,
            architecture.dropout,
        )

    def coefficients(self, features: Tensor, generator: torch.Generator | None = None) -> Tensor:
        """(B, cells, K + C): the weights of the task's K guesses, then the correction to their mixture."""
        logits, correction = (
            self.body.coefficients(features, generator)
            .float()
            .split([self.task.guess_count, self.free_channels], -1)
        )
        with torch.autocast(features.device.type, enabled=False):
            return torch.cat([logits.softmax(-1), self.scale * correction @ self.task.basis.to(logits).T], -1)

    def affinity(self, maps: Tensor) -> Affinity:
        return Affinity.from_maps(maps, self.free_channels, self.scale)

    def baseline_variance(self, log_sd: Tensor) -> Tensor:
        return (self.scale * log_sd.clamp_max(_LARGEST_LOG_SD).exp()).square() + VARIANCE_FLOOR


def mixed(coefficients: Tensor, guesses: Tensor, gain: Tensor | float = 1.0) -> Tensor:
    """(..., C) means, for (..., K + C) coefficients and (..., K, C) guesses."""
    weights, correction = coefficients.split(list(guesses.shape[-2:]), -1)
    return torch.einsum("...k,...kc->...c", weights, guesses) + correction * gain
