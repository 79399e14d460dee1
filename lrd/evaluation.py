"""Measuring a model on held-out examples."""

import json
import math
from collections.abc import Iterable
from dataclasses import dataclass
from typing import Any

import numpy as np
import torch
from torch import Tensor

from lrd import files
from lrd.data.examples import Example, Examples
from lrd.gaussian.distribution import LowRankGaussian
from lrd.model import Model
from lrd.storage import ASSETS
from lrd.tasks import Task

FORMAT, VERSION = "lrd-evaluation", 1
LEVELS = (0.5, 0.8, 0.9, 0.95, 0.99)
VARIANTS = ("joint", "independent", "diagonal")
"""LR+D; the same with its correlations dropped; and the diagonal head."""
_REGIONS_PER_EXAMPLE = 8
_EXAMPLES_FOR_MEAN_FILL = 1000


@dataclass(frozen=True)
class Settings:
    """How each prediction is made; see `Model.predict`."""

    samples: int = 64
    rank: int | tuple[int, int] | None = 64
    seed: int = 0
    update_diagonal: bool = True
    expected_weights: bool = False


def mean_fill(task: Task, examples: Examples) -> Tensor:
    """The average of the predicted entries over (some of) `examples`."""
    chosen = np.linspace(0, len(examples) - 1, min(len(examples), _EXAMPLES_FOR_MEAN_FILL), dtype=int)
    return sum((task.select(examples[int(i)][1]) for i in chosen), torch.zeros(task.size)) / len(chosen)


def _trivial(task: Task, x: Tensor, fill: Tensor | None) -> Tensor | None:
    if task.kind == "colorization":
        return x.expand(3, -1, -1).flatten()
    return torch.zeros(task.size) if task.kind == "flow" else fill


def _random_boxes(task: Task, rng: np.random.Generator) -> Tensor:
    """(K, S) masks, each of one channel in a box whose sides are 1/8 to 1/2 of the predicted area's."""
    channels, *sides = task.predicted_shape
    masks = torch.zeros(_REGIONS_PER_EXAMPLE, *task.predicted_shape)
    for mask in masks:
        height, width = (int(rng.integers(math.ceil(side / 8), math.ceil(side / 2) + 1)) for side in sides)
        top, left = rng.integers(sides[0] - height + 1), rng.integers(sides[1] - width + 1)
        mask[rng.integers(channels), top : top + height, left : left + width] = 1
    return masks.flatten(1)


def _covered(errors: Tensor, stddev: Tensor) -> list[float]:
    """The share of errors inside the central interval, at each of `LEVELS`."""
    needed = torch.erf(errors.abs() / stddev / math.sqrt(2))
    return [float((needed <= level).float().mean()) for level in LEVELS]


def _errors(task: Task, residual: Tensor) -> dict[str, float]:
    errors = {"mae": float(residual.abs().mean()), "rmse": float(residual.square().mean().sqrt())}
    if task.kind == "flow":
        errors["endpoint"] = float(residual.view(2, -1).norm(dim=0).mean())
    return errors


def _scores(gaussian: LowRankGaussian, target: Tensor, boxes: Tensor) -> dict[str, Any]:
    sums = gaussian.linear(boxes)
    return {
        "nll": float(-gaussian.log_prob(target)),
        "entropy": float(gaussian.entropy()),
        "pixels": _covered(target - gaussian.mean, gaussian.stddev),
        "regions": _covered(boxes.to(target) @ target - sums.mean, sums.stddev),
    }


def _summary(values: list[float]) -> dict[str, float | None]:
    error = float(np.std(values, ddof=1) / math.sqrt(len(values))) if len(values) > 1 else None
    return {"mean": float(np.mean(values)), "median": float(np.median(values)), "standard_error": error}


def evaluate(
    model: Model, examples: Iterable[Example], settings: Settings, fill: Tensor | None = None
) -> dict[str, Any]:
    """NLL, entropy, error and interval coverage; docs/formats.md lists the result's keys.

    Example i is predicted with the seed `settings.seed + i`. `fill` is the trivial prediction for
    inpainting and regression.
    """
    task, rng = model.task, np.random.default_rng(settings.seed)
    scores: dict[str, list[dict[str, Any]]] = {variant: [] for variant in VARIANTS}
    errors: dict[str, list[dict[str, float]]] = {}
    for number, (x, truth) in enumerate(examples):
        low_rank, diagonal = model.predict_both(
            x, settings.samples, settings.seed + number, settings.expected_weights
        )
        joint = low_rank.with_rank(settings.rank, settings.update_diagonal).joint
        target, boxes = task.select(truth), _random_boxes(task, rng)
        for variant, gaussian in zip(VARIANTS, (joint, joint.independent(), diagonal.joint), strict=True):
            scores[variant].append(_scores(gaussian, target.to(joint.loc), boxes))
        guesses = {"model": joint.mean.cpu(), "trivial": _trivial(task, x, fill)}
        if task.kind == "flow":
            guesses["lucas_kanade"] = task.features(x[None])[0, :2].flatten()
        for name, guess in guesses.items():
            if guess is not None:
                errors.setdefault(name, []).append(_errors(task, target - guess))

    def column(variant: str, key: str) -> list[Any]:
        return [row[key] for row in scores[variant]]

    return {
        "examples": len(scores["joint"]),
        "nll": {variant: _summary(column(variant, "nll")) for variant in VARIANTS},
        "gain": {
            v: _summary(np.subtract(column(v, "nll"), column("joint", "nll")).tolist()) for v in VARIANTS[1:]
        },
        "error": {
            name: {k: float(np.mean([r[k] for r in rows])) for k in rows[0]} for name, rows in errors.items()
        },
        "coverage": {"levels": list(LEVELS)}
        | {
            kind: {v: np.mean(column(v, kind), 0).round(4).tolist() for v in VARIANTS}
            for kind in ("pixels", "regions")
        },
        "entropies": [round(entropy, 1) for entropy in column("joint", "entropy")],
    }


def shipped_evaluation(name: str, result: str = "dropout") -> dict[str, Any] | None:
    """A shipped model's measured results, if any. `result` is a method, or like "dropout-fashion"."""
    path = ASSETS / "results" / name / f"{result}.json"
    if not path.is_file():
        return None
    with files.reading(path, "evaluation"):
        report = json.loads(path.read_text("utf-8"))
        files.require_format(report, FORMAT, VERSION)
    return report
