"""The settings from which a network is rebuilt for its stored weights."""

from collections.abc import Mapping
from dataclasses import asdict, dataclass
from typing import Any, ClassVar

from lrd.errors import LrdError, require_count
from lrd.network import Network
from lrd.nn.head import Head, LowRankHead
from lrd.nn.templates import TemplateHead
from lrd.nn.unet import GROUPS, PATCH, UNet
from lrd.posterior.base import Posterior, posterior_named
from lrd.tasks import Task

_FAMILIES: dict[str, type["Architecture"]] = {}


@dataclass(frozen=True, kw_only=True)
class Architecture:
    """Builds a trunk and a head for a task.

    A subclass is a frozen dataclass of plain values, declared as `class Mine(Architecture, family="mine")`.
    Its fields go into the model's card, so that `lrd.load` can build the same network again.
    """

    family: ClassVar[str]

    method: str = "dropout"
    """The way to draw weights."""
    rank: int = 8
    members: int = 5
    """The number of networks, if the method is an ensemble."""
    reference_variance: float = 0.02
    """About the mean squared error to expect. It scales the head's first variances, and the loss."""

    def __init_subclass__(cls, family: str | None = None, **keywords: Any) -> None:
        super().__init_subclass__(**keywords)
        cls.family = family or f"{cls.__module__}.{cls.__qualname__}"
        _FAMILIES[cls.family] = cls

    def __post_init__(self) -> None:
        posterior_named(self.method)
        require_count("rank", self.rank, 0, 1024)
        require_count("members", self.members, 2, 1024)
        if not 0 < self.reference_variance < float("inf"):
            raise LrdError(f"the reference variance must be positive, not {self.reference_variance}")

    def build(self, task: Task) -> Network:
        """A network with fresh weights."""
        raise NotImplementedError

    @property
    def posterior(self) -> type[Posterior]:
        return posterior_named(self.method)

    @property
    def network_count(self) -> int:
        return self.members if self.posterior.has_members else 1

    def to_json(self) -> dict[str, Any]:
        return {"family": self.family, **asdict(self)}

    @staticmethod
    def from_json(fields: Mapping[str, Any]) -> "Architecture":
        settings: dict[str, Any] = {k: tuple(v) if isinstance(v, list) else v for k, v in fields.items()}
        family = settings.pop("family", UNetArchitecture.family)
        if family not in _FAMILIES:
            raise LrdError(f"unknown architecture {family!r}; import the module that defines it first")
        return _FAMILIES[family](**settings)


@dataclass(frozen=True, kw_only=True)
class UNetArchitecture(Architecture, family="unet"):
    """A U-Net with an LR+D head and, as its baseline, a diagonal head."""

    widths: tuple[int, ...] = (32, 48, 64)
    dropout: float = 0.1
    templates: int = 0
    """With 0, a convolution predicts the factor. Otherwise it mixes this many learned variants of one."""

    def __post_init__(self) -> None:
        super().__post_init__()
        if self.method in ("mixture", "wide"):
            raise LrdError(
                f"the method {self.method} needs a mixture's network, as in the preset mnist-mixture"
            )
        require_count("templates", self.templates, 0, 256)
        if len(self.widths) < 2 or any(width <= 0 or width % GROUPS for width in self.widths):
            raise LrdError(f"widths must be two or more positive multiples of {GROUPS}, not {self.widths}")
        require_count("the number of widths", len(self.widths), 2, 12)
        require_count("a width", max(self.widths), GROUPS, 4096)
        if not 0 < self.dropout < 1:
            raise LrdError(f"the dropout rate lies between 0 and 1, not {self.dropout}")

    def build(self, task: Task) -> Network:
        dropout_rate = self.dropout if self.method == "dropout" else 0.0
        trunk = UNet(task.feature_channels, self.widths, dropout_rate, variational=self.method == "svi")
        head: Head
        if self.rank and self.templates:
            gate = self._convolution_head(task, rank=1)
            head = TemplateHead(gate, task.predicted_shape, self.rank, self.widths[-1], self.templates)
        else:
            head = self._convolution_head(task, self.rank)
        # At rank 0 the head is already diagonal.
        diagonal_head = self._convolution_head(task, rank=0) if self.rank else None
        return Network(task, trunk, head, diagonal_head)

    def _convolution_head(self, task: Task, rank: int) -> LowRankHead:
        return LowRankHead(
            self.widths[0],
            task.output_channels,
            rank,
            kernel_size=3,
            upscale=PATCH,
            initial_variance=self.reference_variance,
        )
