"""A task's whole network: trunk and heads."""

from dataclasses import dataclass
from typing import NamedTuple

import torch
from torch import Tensor, nn

from lrd.errors import LrdError, require_count
from lrd.nn.head import HeadOutput, LowRankHead
from lrd.nn.stochastic import VariationalConv2d
from lrd.nn.templates import TemplateHead
from lrd.nn.unet import GROUPS, PATCH, UNet
from lrd.tasks import Task

METHODS = ("dropout", "svi", "ensemble", "none")
_PIXELS_PER_PASS = 1 << 17  # more is no faster on a CPU, and memory grows


@dataclass(frozen=True)
class Architecture:
    """All that is needed to rebuild a network for its weights."""

    method: str = "dropout"
    widths: tuple[int, ...] = (32, 48, 64)
    rank: int = 8
    dropout: float = 0.1
    members: int = 5
    reference_variance: float = 0.02
    templates: int = 0
    """With 0, a convolution predicts the factor. Otherwise it mixes this many learned variants of one."""

    def __post_init__(self) -> None:
        if self.method not in METHODS:
            raise LrdError(f"unknown method {self.method!r}; choose from {', '.join(METHODS)}")
        require_count("rank", self.rank, 0, 1024)
        require_count("templates", self.templates, 0, 256)
        require_count("members", self.members, 2, 1024)
        if len(self.widths) < 2 or any(width <= 0 or width % GROUPS for width in self.widths):
            raise LrdError(f"widths must be two or more positive multiples of {GROUPS}, not {self.widths}")
        require_count("the number of widths", len(self.widths), 2, 12)
        require_count("a width", max(self.widths), GROUPS, 4096)
        if not 0 < self.dropout < 1:
            raise LrdError(f"the dropout rate lies between 0 and 1, not {self.dropout}")
        if not 0 < self.reference_variance < float("inf"):
            raise LrdError(f"the reference variance must be positive, not {self.reference_variance}")

    @property
    def network_count(self) -> int:
        return self.members if self.method == "ensemble" else 1


class NetworkOutput(NamedTuple):
    """Both heads' Gaussians over the predicted entries. They share their mean."""

    low_rank: HeadOutput
    diagonal: HeadOutput


class Network(nn.Module):
    """A U-Net with an LR+D head and, as its baseline, a diagonal head on the same trunk."""

    def __init__(self, task: Task, architecture: Architecture) -> None:
        super().__init__()
        self.task, self.method = task, architecture.method
        rate = architecture.dropout if self.method == "dropout" else 0.0
        self.trunk = UNet(task.feature_channels, architecture.widths, rate, self.method == "svi")

        def head(rank: int) -> LowRankHead:
            width, variance = architecture.widths[0], architecture.reference_variance
            return LowRankHead(
                width, task.output_channels, rank, kernel_size=3, upscale=PATCH, initial_variance=variance
            )

        rank, variants = architecture.rank, architecture.templates
        self.head = (
            TemplateHead(head(1), task.predicted_shape, rank, architecture.widths[-1], variants)
            if rank and variants
            else head(rank)
        )
        # At rank 0 the head is already diagonal.
        self.diagonal_head = head(0) if rank else None

    def forward(self, x: Tensor, generator: torch.Generator | None = None) -> NetworkOutput:
        """One weight sample for a batch, or the expected weights without a `generator`."""
        features = self.task.features(x)
        return self._decode(self.trunk.encode(_pad(features), generator), features, generator)

    def sample(self, x: Tensor, count: int, generator: torch.Generator) -> list[NetworkOutput]:
        """`count` weight samples for one (C, H, W) input, as a list of batches."""
        features = self.task.features(x[None])
        if self.method == "svi":
            levels = (self.trunk.encode(_pad(features), generator) for _ in range(count))
            return [self._decode(level, features, generator) for level in levels]
        shared = self.trunk.encode(_pad(features))
        per_pass = max(1, _PIXELS_PER_PASS // x[0].numel())
        sizes = [min(per_pass, count - done) for done in range(0, count, per_pass)]
        return [self._decode([s.expand(n, -1, -1, -1) for s in shared], features, generator) for n in sizes]

    def _decode(
        self, levels: list[Tensor], features: Tensor, generator: torch.Generator | None
    ) -> NetworkOutput:
        hidden = self.trunk.decode(levels, generator)
        # The heads run on the predicted box alone, with a margin for their 3×3 kernels.
        top, bottom, left, right = self.task.box
        row, column = max(top // PATCH - 1, 0), max(left // PATCH - 1, 0)
        hidden = hidden[..., row : -(-bottom // PATCH) + 1, column : -(-right // PATCH) + 1]
        shape = (self.task.output_channels, hidden.shape[-2] * PATCH, hidden.shape[-1] * PATCH)
        rows, columns = (
            slice(top - row * PATCH, bottom - row * PATCH),
            slice(left - column * PATCH, right - column * PATCH),
        )

        def crop(entries: Tensor) -> Tensor:
            return entries.unflatten(1, shape)[:, :, rows, columns].flatten(1, 3)

        if isinstance(self.head, TemplateHead):
            raw, factor, diag = self.head(hidden, levels[-1].mean((2, 3)), crop)
        else:
            raw, factor, diag = map(crop, self.head(hidden))
        loc = self.task.mean_from(raw, features)
        alone = diag if self.diagonal_head is None else crop(self.diagonal_head(hidden).cov_diag)
        return NetworkOutput(HeadOutput(loc, factor, diag), HeadOutput(loc, factor[..., :0], alone))

    def kl(self) -> Tensor | float:
        """KL(posterior ‖ prior) of all variational layers."""
        return sum(layer.kl() for layer in self.modules() if isinstance(layer, VariationalConv2d))


def _pad(features: Tensor) -> Tensor:
    height, width = features.shape[-2:]
    return nn.functional.pad(features, (0, -width % PATCH, 0, -height % PATCH))
