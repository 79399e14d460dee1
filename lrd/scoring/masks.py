"""Calibrating and measuring a Gaussian over logits, by the foreground's area."""

import math
from collections.abc import Iterable
from typing import Any

import numpy as np
import torch
from torch import Tensor

from lrd.distributions.calibration import Calibration
from lrd.distributions.gaussian import LowRankGaussian
from lrd.errors import LrdError
from lrd.posterior.labels import central_interval, sample_areas
from lrd.scoring.calibration import FEWEST_EXAMPLES, SCALED_LEVEL
from lrd.scoring.conformal import conformal_widths

LEVELS = (0.5, 0.8, 0.9, 0.95, 0.99)
_DRAWS, _BISECTIONS, _LOG_SCALES = 400, 7, (math.log(1 / 16), math.log(16))
_MOST_PIXELS_DRAWN = 1 << 16


def _scale_needed(logits: LowRankGaussian, mask: Tensor, generator: torch.Generator) -> float:
    """The least multiple of the factor at which the area's interval holds the true area."""
    known = (~mask.isnan()).nonzero()[:, 0]
    known = known[:: math.ceil(len(known) / _MOST_PIXELS_DRAWN)]
    few, area = logits.marginal(known), float(mask[known].sum())
    shared = torch.randn(_DRAWS, few.rank, generator=generator).to(few.loc) @ few.cov_factor.T
    own = few.loc + few.cov_diag.sqrt() * torch.randn(shared.shape, generator=generator)
    too_small, enough = _LOG_SCALES
    for _ in range(_BISECTIONS):
        middle = (too_small + enough) / 2
        areas = torch.add(own, shared, alpha=math.exp(middle)).gt_(0).sum(1)
        low, high = central_interval(areas, SCALED_LEVEL)
        too_small, enough = (too_small, middle) if low <= area <= high else (middle, enough)
    return math.exp(enough)


def calibrate_areas(examples: Iterable[tuple[LowRankGaussian, Tensor]], seed: int = 0) -> Calibration:
    """The factor's scale at which 90 % intervals for a mask's area hold, by split conformal prediction."""
    generator = torch.Generator().manual_seed(seed)
    scales = [
        np.array([_scale_needed(logits.to("cpu"), mask.flatten().cpu(), generator)])
        for logits, mask in examples
        if not mask.isnan().all()
    ]
    if len(scales) < FEWEST_EXAMPLES:
        raise LrdError(f"calibrating needs {FEWEST_EXAMPLES} or more pictures with a mask, not {len(scales)}")
    return Calibration(factor_scale=conformal_widths(scales, [SCALED_LEVEL])[0], examples=len(scales))


def dice(labels: Tensor, mask: Tensor) -> float:
    """Twice the overlap over the sum of the areas. Two empty masks agree."""
    total = int(labels.sum() + mask.sum())
    return 2 * int((labels & mask).sum()) / total if total else 1.0


def evaluate_masks(
    examples: Iterable[tuple[dict[str, LowRankGaussian], Tensor]], seed: int
) -> dict[str, Any]:
    """For each picture: Gaussians over its logits by name, which share their mean, and the true mask."""
    dices: list[float] = []
    areas: list[int] = []
    held: dict[str, list[list[bool]]] = {}
    widths: dict[str, list[float]] = {}
    for variants, truth in examples:
        mask = truth.flatten().bool()
        areas.append(int(mask.sum()))
        for name, logits in variants.items():
            drawn = sample_areas(logits.to("cpu"), torch.ones_like(mask), _DRAWS, seed + len(dices))
            ends = {level: central_interval(drawn, level) for level in LEVELS}
            held.setdefault(name, []).append([bool(low <= areas[-1] <= high) for low, high in ends.values()])
            widths.setdefault(name, []).append(float(ends[0.9][1] - ends[0.9][0]) / max(areas[-1], 1))
        dices.append(dice(logits.mean.cpu() > 0, mask))
    return {
        "examples": len(dices),
        "dice": {"mean": float(np.mean(dices)), "median": float(np.median(dices))},
        "coverage": {
            "levels": list(LEVELS),
            "areas": {name: np.mean(rows, 0).round(4).tolist() for name, rows in held.items()},
        },
        "relative_width": {name: round(float(np.median(own)), 4) for name, own in widths.items()},
        "per_example": {"dice": np.round(dices, 3).tolist(), "area": areas},
    }
