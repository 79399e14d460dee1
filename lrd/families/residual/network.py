"""A frozen network with a head beside it that describes its errors: what `fit` builds."""

from collections.abc import Callable
from contextlib import suppress
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import torch
from torch import Tensor, nn

from lrd.architecture import Architecture
from lrd.errors import LrdError
from lrd.families.frozen import Frozen
from lrd.families.residual.head import HeadDesign, ResidualHead
from lrd.network import BaseNetwork
from lrd.posterior.combining import Draw
from lrd.tasks import Task
from lrd.tasks.fitted import Fitted

_FLOAT32_UNITS = (1e-12, 1e12)  # beyond these, a variance would leave float32's range
_LEAST_TOLERANCE = 0.05  # of the usual error; more than another device's rounding


@dataclass(frozen=True, kw_only=True)
class ResidualArchitecture(Architecture, family="residual"):
    method: str = "none"
    width: int = 24

    def build(self, task: Task) -> "ResidualNetwork":
        if not isinstance(task, Fitted):
            raise LrdError(f"a residual head is for models from `lrd.fit`, not for {task.kind}")
        return ResidualNetwork(
            task, ResidualHead(HeadDesign(task.own_input_shape, task.axes, self.rank, self.width))
        )


class _StoredArray(nn.Module):
    """An array that is stored with the weights, where NaN is not allowed."""

    values: Tensor
    known: Tensor

    def __init__(self, shape: tuple[int, ...]) -> None:
        super().__init__()
        self.register_buffer("values", torch.zeros(shape))
        self.register_buffer("known", torch.zeros(shape, dtype=torch.bool))

    def store(self, values: Tensor) -> None:
        self.known.copy_(values.float().isfinite())
        self.values.copy_(values.float().nan_to_num(0, 0, 0))

    def forward(self) -> Tensor:
        return self.values.where(self.known, torch.nan)


class ResidualNetwork(BaseNetwork):
    """The user's network gives the mean, and is no part of this module's weights.

    Its output for one made-up input stays with the head, so that `load` can tell it from another network.
    """

    tolerance: Tensor

    def __init__(self, task: Fitted, errors: ResidualHead) -> None:
        super().__init__(task)
        self.errors, self._axes, self._dtype = errors, task.axes, getattr(torch, task.input_dtype)
        self.frozen: Frozen | None = None
        # Stored files fix these names. The made-up input has no target, so the third stays unknown.
        self.example_input = _StoredArray(task.own_input_shape)
        self.example_output = _StoredArray(task.own_output_shape)
        self.example_target = _StoredArray(task.own_output_shape)
        self.register_buffer("tolerance", torch.zeros(()))

    def remember(self, frozen: Frozen, probe: Tensor) -> None:
        """Store the network's output for a made-up input."""
        self.frozen = frozen
        self.example_input.store(probe)
        with suppress(Exception):  # a network may refuse that input in any way, and then goes unchecked
            self.example_output.store(self._probed(frozen)[0])
            self.tolerance.fill_(_LEAST_TOLERANCE + 3 * self._departure(frozen))  # it may be random

    def _probed(self, frozen: Frozen) -> Tensor:
        return frozen(self.example_input().to(self._dtype)[None], self._axes.shape)

    def _departure(self, frozen: Frozen) -> float:
        """How far a network's output for that input is from the stored one, in usual errors."""
        if not self.example_output.known.any():
            return 0.0
        stored = self.example_output()[None]
        difference = self._probed(frozen).to(stored) - stored
        return float((self._axes.to_grid(difference) / self.errors.unit).square().nanmean().sqrt())

    def attach(self, network: Callable[..., Any] | None = None, trunk: Path | str | None = None) -> None:
        super().attach(trunk=trunk)
        if network is None:
            raise LrdError(
                "this model is a head that was fitted beside your own network, so open it in Python with "
                "lrd.load(folder, network=network). The app opens a prediction that it saves"
            )
        frozen = Frozen(network)
        if not (departure := self._departure(frozen)) <= self.tolerance:
            raise LrdError(
                "this is not the network that the head was fitted beside: its output for a stored input "
                f"differs by {departure:.2g} times the usual error. Load its weights, or fit again"
            )
        self.frozen = frozen

    def forward(self, x: Tensor, generator: torch.Generator | None = None) -> Draw:
        assert self.frozen is not None
        head, axes = self.errors, self._axes
        mean = self.frozen(x, axes.shape).to(head.unit.device)
        absent = ~mean.isfinite()
        if (lost := absent & head.always_predicted).any():
            raise LrdError(
                f"the network gave NaN or infinite values at {int(lost.sum())} entries that it always "
                "predicted when the head was fitted; does the input have NaN?"
            )
        factor, diag = head(*head.design.features(x.to(mean.device), mean))
        unit = head.unit.expand(axes.grid).flatten()
        fits_float32 = _FLOAT32_UNITS[0] < unit.min() and unit.max() < _FLOAT32_UNITS[1]
        unit = unit.to(mean.dtype if fits_float32 else torch.float64)
        loc = torch.where(absent, head.usual_target, mean).reshape(len(x), -1).to(unit)
        return Draw(loc, axes.to_entries(factor * unit[:, None]), axes.to_entries(diag * unit.square()))
