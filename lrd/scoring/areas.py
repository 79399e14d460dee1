"""Calibrating and evaluating masks and label maps, by the areas of their classes."""

import math
from collections import defaultdict
from collections.abc import Iterable, Mapping
from typing import Any, NamedTuple

import numpy as np
import torch
from torch import Tensor

from lrd.distributions.calibration import Calibration
from lrd.distributions.classes import Logits, by_class, with_background
from lrd.distributions.labels import LabelUncertainty, central_interval, dice
from lrd.scoring.forecasts import LEVELS
from lrd.uncertainty import Uncertainty

_LEVEL = 0.9
_MOST_PIXELS, _MOST_ENTRIES, _MOST_HELD = 1 << 13, 1 << 15, 1 << 28
_DRAWS, _EVALUATED_DRAWS, _STEPS = 79, 400, 16
_LARGEST_LOG_SCALE, _LONGEST_STEP = math.log(16), 0.6
_EVEN_SHARE = 0.2
_PULL_TOGETHER, _PULL_TO_ZERO = 1.0, 0.1  # in examples, for a unit of a log scale or a bias


class _Survey(NamedTuple):
    """Some pixels of one example, with how many each stands for."""

    logits: Logits
    counts: Tensor
    true_areas: Tensor
    weights: Tensor
    """(R, draws): the factor's."""


def _surveyed(loc: Tensor, most: int) -> tuple[Tensor, Tensor]:
    """Up to `most` of the N pixels of (C, N) logits, and how many each stands for.

    Each class has an equal share of them, where it is in doubt, so that small classes are seen.
    """
    if loc.shape[1] <= most:
        return torch.arange(loc.shape[1]), torch.ones(loc.shape[1])
    chance = (with_background(loc, 0) / 2).softmax(0)
    doubt = (chance * (1 - chance)).clamp_min(1e-12)
    shares = (doubt / doubt.sum(1, keepdim=True)).mean(0).double() + _EVEN_SHARE / loc.shape[1]
    inclusion = (most * shares / shares.sum()).clamp_max(1)
    # In a fixed order, even steps would fall in columns.
    order = torch.randperm(len(shares), generator=torch.Generator().manual_seed(0))
    passed = inclusion[order].cumsum(0).floor()
    chosen = order[passed.diff(prepend=passed.new_zeros(1)) > 0]
    return chosen, inclusion[chosen].reciprocal().round().float()


class HeldOutMasks:
    """Finds a bias and a scale of the factor for each class, from the true areas' ranks among drawn ones.

    The bias centres those ranks, and the scale leaves a tenth of them outside the 90 % interval.
    """

    def __init__(self, seed: int = 0) -> None:
        self._generator = torch.Generator().manual_seed(seed)
        self._surveys: list[_Survey] = []
        self._seen, self._stride = 0, 1

    def add(self, masks: LabelUncertainty, truth: Tensor) -> None:
        """`truth` is 0, 1 or NaN, in the logits' shape."""
        self._seen += 1
        if (self._seen - 1) % self._stride:
            return
        logits = by_class(masks.logits.to("cpu"), masks.classes)
        truth = truth.cpu().reshape(masks.classes, -1)
        known = (~truth[0].isnan()).nonzero()[:, 0]
        chosen, counts = _surveyed(logits.loc[:, known], min(_MOST_PIXELS, _MOST_ENTRIES // masks.classes))
        few = Logits(*(part.detach().float() for part in logits.at(known[chosen])))
        weights = torch.randn(masks.logits.rank, _DRAWS, generator=self._generator)
        self._surveys.append(_Survey(few, counts, truth[:, known[chosen]].float() @ counts, weights))
        if len(self._surveys) * few.factor.numel() > _MOST_HELD:
            self._surveys, self._stride = self._surveys[::2], 2 * self._stride

    def _ranks(self, survey: _Survey, biases: Tensor, scales: Tensor, noise: Tensor) -> Tensor:
        """(2, C): the lowest and the highest quantile that each true area may be, given ties."""
        loc, factor, diag = survey.logits
        drawn = (factor @ survey.weights).mul_(scales[:, None, None]).add_((loc + biases[:, None])[..., None])
        drawn.addcmul_(noise[: drawn.numel()].view_as(drawn), diag.sqrt()[..., None])
        areas = survey.counts @ (drawn.gt_(0) if len(loc) == 1 else drawn.eq_(drawn.amax(0)))
        true = survey.true_areas[:, None]
        return torch.stack([(areas < true).sum(1), (areas <= true).sum(1) + 1]) / (_DRAWS + 1)

    def _shortfalls(self, biases: Tensor, log_scales: Tensor, noise: Tensor) -> Tensor:
        """(2, C), in examples: positive where a bias, or a scale, is too small."""
        ranks = [self._ranks(survey, biases, log_scales.exp(), noise) for survey in self._surveys]
        low, high = torch.stack(ranks, 1)
        tail = (1 - _LEVEL) / 2
        below, above = ((beyond / (high - low)).clamp(0, 1) for beyond in (tail - low, high - (1 - tail)))
        off_centre = (low + high - 1) / 2 + above - below
        # As in split conformal prediction, one miss is kept for the next example.
        allowed = max(2 * tail * len(low) - _LEVEL, tail * len(low) / 4)
        apart = _PULL_TOGETHER * (log_scales - log_scales.mean())
        return torch.stack([off_centre.sum(0), (below + above).sum(0) - allowed - apart])

    def calibration(self) -> Calibration:
        """Ranks have no gradient, so each value's gain grows until it overshoots. All steps share draws."""
        logits = [survey.logits for survey in self._surveys]
        noise = torch.randn(max(own.loc.numel() for own in logits) * _DRAWS, generator=self._generator)
        unit = float(torch.stack([own.stddev.median() for own in logits]).median())
        values, before = torch.zeros(2, 2, len(logits[0].loc))
        gains = torch.full_like(values, 1.5 / len(logits))
        for _ in range(_STEPS):
            shortfalls = self._shortfalls(unit * values[0], values[1], noise) - _PULL_TO_ZERO * values
            gains *= torch.where(shortfalls * before < 0, 0.5, 1.3)
            values, before = values + (gains * shortfalls).clamp(-_LONGEST_STEP, _LONGEST_STEP), shortfalls
            values[1].clamp_(-_LARGEST_LOG_SCALE, _LARGEST_LOG_SCALE)
        biases, common = unit * values[0], values[1].mean()
        biases -= biases.mean() if len(biases) > 1 else 0  # only their differences count
        return Calibration(
            factor_scale=float(common.exp()),
            examples=len(self._surveys),
            class_biases=tuple(biases.tolist()),
            class_scales=tuple((values[1] - common).exp().tolist()) if len(biases) > 1 else (),
        )


def evaluate_areas(cases: Iterable[tuple[Mapping[str, Uncertainty], Tensor]], seed: int) -> dict[str, Any]:
    """Dice, and the coverage of areas, for each example's variants of a prediction and its (S,) truth."""
    dices, areas, means = [], [], []
    ends: dict[str, list[np.ndarray]] = defaultdict(list)
    for number, (variants, target) in enumerate(cases):
        masks = variants["joint"].masks
        true, known = (target > 0).view(masks.classes, -1), ~target.view(masks.classes, -1)[0].isnan()
        found = masks.indicators(masks.labels).cpu().view_as(true) & known
        present = (found | true).any(1) | (masks.classes == 1)
        dices.append(np.mean([dice(*pair) for pair in zip(found[present], true[present], strict=True)]))
        areas.append(true.sum(1).numpy())
        for name, prediction in variants.items():
            drawn = prediction.sample_areas(known.view(masks.shape), _EVALUATED_DRAWS, seed + number)
            drawn = drawn.cpu().view(_EVALUATED_DRAWS, -1).T
            ends[name].append(np.array([torch.stack(central_interval(drawn, p)).numpy() for p in LEVELS]))
            means += [drawn.mean(1).numpy()] if name == "joint" else []

    truths, at_level = np.array(areas), LEVELS.index(_LEVEL)
    # By end, level, example and class.
    bounds = {name: np.transpose(own, (2, 1, 0, 3)) for name, own in ends.items()}
    held = {name: (low <= truths) & (truths <= high) for name, (low, high) in bounds.items()}
    widths = {name: (high - low)[at_level] / truths.clip(1) for name, (low, high) in bounds.items()}
    low, high = bounds["joint"][:, at_level]
    totals = zip(np.sum(means, 0), truths.sum(0), strict=True)
    classes = {
        "truth_below": (truths < low).mean(0).round(4).tolist(),
        "truth_above": (truths > high).mean(0).round(4).tolist(),
        "mean_over_true": [round(float(mean / true), 4) if true else None for mean, true in totals],
    }
    is_mask = truths.shape[1] == 1
    return {
        "examples": len(dices),
        "dice": {"mean": float(np.mean(dices)), "median": float(np.median(dices))},
        "coverage": {
            "levels": list(LEVELS),
            "areas": {name: own.mean((1, 2)).round(4).tolist() for name, own in held.items()},
        },
        "relative_width": {name: round(float(np.median(own)), 4) for name, own in widths.items()},
        **({} if is_mask else {"classes": classes}),
        "per_example": {
            "dice": np.round(dices, 3).tolist(),
            "area": (truths[:, 0] if is_mask else truths).tolist(),
        },
    }
