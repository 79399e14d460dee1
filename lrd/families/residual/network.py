"""A frozen network with a head beside it that describes its errors: what `fit` builds."""

import math
from collections.abc import Callable
from contextlib import suppress
from dataclasses import dataclass
from fractions import Fraction
from pathlib import Path
from typing import Any, Literal

import numpy as np
import torch
from torch import Tensor, nn

from lrd.architecture import Architecture
from lrd.errors import LrdError, require_count
from lrd.families.frozen import Frozen, output_for
from lrd.families.outputs import covariance_in, prediction_in
from lrd.families.residual.head import HeadDesign, MeasuredHead, ResidualHead
from lrd.families.residual.label_head import LabelHead
from lrd.families.residual.tiles import LARGEST_WHOLE, in_tiles
from lrd.families.residual.windows import stretched
from lrd.network import BaseNetwork
from lrd.posterior.combining import Draw
from lrd.tasks import Task
from lrd.tasks.fitted import Fitted

Stated = Literal["variances", "covariance"] | None
_FLOAT32_UNITS = (1e-12, 1e12)  # beyond these, a variance would leave float32's range
_EPISTEMIC_COLUMNS = 32
_LEAST_TOLERANCE = 0.05  # of the usual error; more than another device's rounding


@dataclass(frozen=True, kw_only=True)
class ResidualArchitecture(Architecture, family="residual"):
    method: str = "none"
    width: int = 24
    """Of the head's own small network. With 0 it has none."""
    stated: Stated = None
    """What is kept of a covariance that the network itself returns."""
    stride: int | None = None
    """Of the grid on which a `LabelHead` works, if the head is one."""

    def build(self, task: Task) -> "ResidualNetwork":
        if not isinstance(task, Fitted):
            raise LrdError(f"a residual head is for models from `lrd.fit`, not for {task.kind}")
        design = HeadDesign(task.own_input_shape, task.axes, self.rank, self.width)
        if self.stride is not None:
            require_count("stride", self.stride, 1)
            return ResidualNetwork(task, LabelHead(design, self.stride), self.stated)
        return ResidualNetwork(task, (ResidualHead if self.width else MeasuredHead)(design), self.stated)


def shape_in(output: Any, count: int) -> tuple[int, ...]:
    """That of one prediction in the output for a batch. A batch of one may have been squeezed."""
    shape = tuple(np.shape(prediction_in(output)))
    return shape[1:] if shape[:1] == (count,) else shape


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


class _Differentiable(nn.Module):
    """Its weights are the user's module's alone."""

    def __init__(self, module: nn.Module, draw: Callable[[Tensor, Any], Draw]) -> None:
        super().__init__()
        self.module, self._draw = module, draw

    def forward(self, x: Tensor) -> Draw:
        return self._draw(x, output_for(self.module, x))


class ResidualNetwork(BaseNetwork):
    """The user's network gives the mean, and is no part of this module's weights.

    Its output for one made-up input stays with the head, so that `load` can tell it from another network.
    """

    tolerance: Tensor
    trained_task: Fitted

    def __init__(self, task: Fitted, errors: MeasuredHead | LabelHead, stated: Stated) -> None:
        super().__init__(task)
        self._stated = stated
        self.errors, self._axes, self._dtype = errors, task.axes, getattr(torch, task.input_dtype)
        self.frozen: Frozen | None = None
        # Stored files fix these names. The made-up input has no target, so the third stays unknown.
        self.example_input = _StoredArray(task.own_input_shape)
        self.example_output = _StoredArray(task.own_output_shape)
        self.example_target = _StoredArray(task.own_output_shape)
        self.register_buffer("tolerance", torch.zeros(()))

    @property
    def device(self) -> torch.device:
        return self.errors.unit.device

    @property
    def least_rank(self) -> int:
        return self.errors.design.rank + _EPISTEMIC_COLUMNS

    def remember(self, frozen: Frozen, probe: Tensor) -> None:
        """Store the network's output for a made-up input."""
        self.frozen = frozen
        self.example_input.store(probe)
        for stored in (self.example_output, self.example_target):
            stored.store(torch.tensor(torch.nan))
        with suppress(Exception):  # a network may refuse that input in any way, and then goes unchecked
            self.example_output.store(self._probed(frozen)[0])
            self.tolerance.fill_(_LEAST_TOLERANCE + 3 * self._departure(frozen))  # it may be random

    def _probed(self, frozen: Frozen) -> Tensor:
        task = self.trained_task
        return task.as_mean(frozen(self.example_input().to(self._dtype)[None], task.network_shape))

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
        if self.example_target.known.any():  # an older file, which has one of the user's own examples
            own = self.example_input()
            low, high = own[own.isfinite()].aminmax()
            probe = torch.lerp(low, high, torch.rand(own.shape, generator=torch.Generator().manual_seed(0)))
            self.remember(frozen, probe.where(own.isfinite(), own))

    def novelty_features(self, x: Tensor) -> dict[str, Tensor]:
        """At the fitted size, so that inputs of all sizes can be compared."""
        return super().novelty_features(stretched(x, (len(x), *self.trained_task.own_input_shape)))

    def identity(self) -> dict[str, Tensor]:
        return self.errors.state_dict()

    def differentiable(self) -> nn.Module:
        module = self.frozen and self.frozen.network
        if not isinstance(module, nn.Module):
            raise LrdError("the weights of a function cannot be varied; give the network as a torch module")
        if any(isinstance(part, torch.jit.ScriptModule) for part in module.modules()):
            raise LrdError(
                "the network is scripted or traced, so its weights cannot be varied; pass the module"
            )
        # Through a function, a copy of the module shares this head.
        return _Differentiable(module, lambda x, output: self._draw(x, *self._read(x, output), output))

    @property
    def _scales(self) -> list[Fraction]:
        """How many times longer the output is than the input, along each axis that they share."""
        shape, shared = self.trained_task.own_input_shape, self.errors.design.input_axes
        return [Fraction(side, shape[axis]) for side, axis in zip(self._axes.grid[1:], shared, strict=False)]

    def _task_by_rule(self, shape: tuple[int, ...]) -> Fitted | None:
        """That of an input of this shape, if it follows without running the network."""
        task, shared = self.trained_task, self.errors.design.input_axes
        if shape == task.own_input_shape:
            return task
        channels = [axis for axis in range(-len(shape), 0) if shared and axis not in shared]
        if any(shape[axis] != task.own_input_shape[axis] for axis in channels):
            raise LrdError(f"x has shape {shape}; wanted the channels of {task.own_input_shape}, at any size")
        if set(self._scales) != {1}:
            return None
        return task.with_shapes(shape, self._axes.with_space([shape[axis] for axis in shared]).shape)

    def _read(self, x: Tensor, output: Any) -> tuple[Fitted, Tensor]:
        """The task and the mean, for a batch of inputs and the network's output for them."""
        if (task := self._task_by_rule(tuple(x.shape[1:]))) is None:
            task = self.trained_task.for_output(x.shape[1:], shape_in(output, len(x)))
        return task, task.as_mean(Frozen.mean_in(output, len(x), task.network_shape))

    def _run(self, x: Tensor) -> tuple[Fitted, Tensor, Any]:
        """The task, the mean and the whole output. A large input goes in tiles, if the network takes them."""
        assert self.frozen is not None
        run, shared = self.frozen.run, self.errors.design.input_axes

        def maps_of(tile: Tensor) -> Tensor:
            task, mean = self._read(tile, run(tile))
            return task.axes.to_grid(mean)

        is_large = math.prod(x.shape[axis] for axis in shared) > LARGEST_WHOLE
        if is_large and x.shape[1:] != self.trained_task.own_input_shape and self._stated is None:
            with suppress(LrdError):
                maps = in_tiles(maps_of, x, shared, self._scales)
                axes = self._axes.with_space(maps.shape[2:])
                mean = axes.to_entries(maps.flatten(1)).view(len(x), *axes.shape)
                return self.trained_task.with_shapes(x.shape[1:], axes.shape), mean, None
        output = run(x)
        return *self._read(x, output), output

    @torch.no_grad()
    def task_for(self, x: Tensor, max_pixels: int | None = None) -> Task:
        super().task_for(x, max_pixels)  # which refuses max_pixels
        return self._task_by_rule(tuple(x.shape)) or self._run(x[None])[0]

    @torch.no_grad()
    def forward(self, x: Tensor, generator: torch.Generator | None = None) -> Draw:
        return self._draw(x, *self._run(x))

    def _draw(self, x: Tensor, task: Fitted, mean: Tensor, output: Any) -> Draw:
        head, axes, mean = self.errors, task.axes, mean.to(self.device)
        loc = mean
        if (absent := ~mean.isfinite()).any():
            if (lost := absent & stretched(head.always_predicted, axes.shape)).any():
                raise LrdError(
                    f"the network gave NaN or infinite values at {int(lost.sum())} entries that it always "
                    "predicted when the head was fitted; does the input have NaN?"
                )
            loc = torch.where(absent, stretched(head.usual_target, axes.shape), mean)
        factor, diag = head.covariance(*head.design.features(x.to(mean.device), mean.detach(), axes))
        fits_float32 = _FLOAT32_UNITS[0] < head.unit.min() and head.unit.max() < _FLOAT32_UNITS[1]
        unit = head.unit.view(-1, 1).to(mean.dtype if fits_float32 else torch.float64)
        # In place, since a large picture's factor takes most of the memory.
        factor = factor.to(unit).unflatten(1, (len(unit), -1)).mul_(unit[..., None]).flatten(1, 2)
        diag = diag.to(unit).unflatten(1, (len(unit), -1)).mul_(unit.square()).flatten(1)
        loc, factor, diag = loc.reshape(len(x), -1).to(unit), axes.to_entries(factor), axes.to_entries(diag)
        if self._stated is None:
            return Draw(loc, factor, diag)
        if (own := covariance_in(output, loc)) is None:
            raise LrdError(
                f"the network no longer returns the {self._stated} that this model was fitted with"
            )
        if self._stated == "covariance":
            return Draw(loc, *own)
        ratio = own[1] / (diag + factor.square().sum(-1))  # its variances, with the measured correlations
        return Draw(loc, factor * ratio.sqrt()[..., None], diag * ratio)
