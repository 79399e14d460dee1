"""Calibrating both heads of a photo model on held-out pictures of any sizes."""

import math
from collections.abc import Iterable
from typing import Any

import torch
from torch import Tensor

from lrd.data.examples import Example
from lrd.distributions.calibration import Calibration
from lrd.distributions.gaussian import LowRankGaussian
from lrd.photos import PhotoModel
from lrd.scoring.calibration import HeldOut
from lrd.tasks import Task


def _in_its_box(gaussian: LowRankGaussian, target: Tensor, task: Task) -> tuple[LowRankGaussian, Tensor]:
    """A prediction and its truth over a rectangle, so that regions are boxes. Visible pixels are unknown."""
    top, bottom, left, right = task.box
    predicted = task.mask[top:bottom, left:right].expand(task.output_channels, -1, -1)
    if predicted.all():
        return gaussian, target.view(predicted.shape)
    entries = (predicted.flatten().cumsum(0) - 1).clamp_min(0)
    spread = LowRankGaussian(gaussian.loc[entries], gaussian.cov_factor[entries], gaussian.cov_diag[entries])
    return spread, target[entries].view(predicted.shape).where(predicted, math.nan)


def calibrate_photo_model(model: PhotoModel, examples: Iterable[Example], **options: Any) -> PhotoModel:
    """The diagonal head gets its likeliest scale, so that it stays a fair baseline."""
    plain = model.with_calibration(Calibration()).with_baseline_calibration(Calibration())
    held_out, squared_scores = HeldOut(), []
    options.setdefault("rank", 64)
    for x, truth in examples:
        low_rank, diagonal = plain.predict_both(x, **options)
        task = low_rank.task
        target = task.select(task.truth_from(truth))
        held_out.add(*_in_its_box(low_rank.joint, target, task))
        baseline = diagonal.joint
        squared_scores.append(((target - baseline.mean).square() / baseline.variance).nanmean())
    calibration, scale = held_out.calibration(), float(torch.stack(squared_scores).nanmean().sqrt())
    return model.with_calibration(calibration).with_baseline_calibration(Calibration(scale, scale))
