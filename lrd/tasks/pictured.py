"""Any prediction as a (C, H, W) picture, which is what files, figures and the app hold."""

from dataclasses import replace
from typing import Any

import torch
from torch import Tensor

from lrd.data.rows import as_tensor
from lrd.distributions.calibration import Calibration
from lrd.distributions.checks import same_layout
from lrd.errors import LrdError
from lrd.nn.axes import Axes
from lrd.nn.pyramid import resize
from lrd.posterior.uncertainty import Uncertainty
from lrd.tasks.base import Pictured, Task


def as_picture(uncertainty: Uncertainty, axes: Axes, x: Any, truth: Any) -> Pictured:
    """For an output of any shape. The input is shown if it is a picture too."""
    channels, height, width = axes.drawn
    size = channels * height * width
    if axes.channel_axis == -1:
        order = axes.to_grid(torch.arange(size)[None]).flatten()
        unscaled = replace(uncertainty, calibration=Calibration())
        aleatoric, epistemic, joint = (
            part[order] for part in (unscaled.aleatoric, unscaled.epistemic, unscaled.joint)
        )
        uncertainty = Uncertainty(aleatoric, epistemic, _joint=joint, calibration=uncertainty.calibration)

    if truth is not None:
        truth = as_tensor("the truth", truth).cpu()
        if not same_layout(truth.shape, axes.shape) and truth.shape != (size,):
            raise LrdError(f"the truth has shape {tuple(truth.shape)}; wanted {axes.shape}")
        truth = axes.to_grid(truth[None]).reshape(axes.drawn).to(uncertainty.mean.dtype)

    shown = None if x is None else _input_picture(as_tensor("x", x).cpu().float(), height, width)
    task = Task("regression", (1 if shown is None else len(shown), height, width), channels)
    return task.interpret(uncertainty), task, shown, truth


def _input_picture(x: Tensor, height: int, width: int) -> Tensor | None:
    axes = Axes.of(tuple(x.shape))
    if (axes.drawn[1] == 1) != (height == 1) or (height == 1 and axes.drawn[2] != width):
        return None
    picture = axes.to_grid(x[None]).reshape(1, *axes.drawn)
    picture = picture if picture.shape[1] == 3 else picture[:, -1:]  # of a history, the latest
    picture = picture.where(picture.isfinite(), torch.nan)
    return resize(picture.nan_to_num(float(picture.nanmean().nan_to_num())), (height, width))[0]
