"""Measuring a model on held-out examples."""

import math
import os
import platform
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import asdict, dataclass
from pathlib import Path
from typing import Any

import numpy as np
import torch
from torch import Tensor
from tqdm import tqdm

from lrd.data.examples import Example, Examples, Splits
from lrd.distributions.gaussian import LowRankGaussian
from lrd.errors import LrdError
from lrd.model import Model
from lrd.posterior.uncertainty import Rank, Uncertainty
from lrd.scoring.masks import evaluate_masks
from lrd.tasks import Task

FORMAT, VERSION = "lrd-evaluation", 1
LEVELS = (0.5, 0.8, 0.9, 0.95, 0.99)
VARIANTS = ("joint", "independent", "diagonal")
"""LR+D; the same with its correlations dropped; and the diagonal head."""
_REGIONS_PER_EXAMPLE, _MOST_TRIES = 8, 1000
_EXAMPLES_FOR_MEAN_FILL = 1000


@dataclass(frozen=True)
class Settings:
    """How each prediction is made; see `Model.predict`."""

    samples: int = 64
    rank: Rank = 64
    seed: int = 0
    update_diagonal: bool = True
    expected_weights: bool = False


def mean_fill(task: Task, examples: Examples) -> Tensor:
    """The average of the predicted entries over (some of) `examples`."""
    chosen = np.linspace(0, len(examples) - 1, min(len(examples), _EXAMPLES_FOR_MEAN_FILL), dtype=int)
    total, count = torch.zeros(task.size), torch.zeros(task.size)
    for number in chosen:
        values = task.select(examples[int(number)][1])
        total, count = total + values.nan_to_num(), count + ~values.isnan()
    return (total / count).nan_to_num(float(total.sum() / count.sum()))


def _random_boxes(task: Task, rng: np.random.Generator) -> Tensor:
    """(K, S) masks, each of one channel in a box whose sides are 1/8 to 1/2 of the predicted area's."""
    first_row, last_row, first_column, last_column = task.box
    sides, masks = (last_row - first_row, last_column - first_column), []
    for _ in range(_MOST_TRIES):  # a box can miss all the holes of a mask
        height, width = (int(rng.integers(math.ceil(side / 8), math.ceil(side / 2) + 1)) for side in sides)
        top = first_row + rng.integers(sides[0] - height + 1)
        left = first_column + rng.integers(sides[1] - width + 1)
        channel = rng.integers(task.output_channels)
        if task.mask[top : top + height, left : left + width].any():
            image = torch.zeros(task.output_shape)
            image[channel, top : top + height, left : left + width] = 1
            masks.append(task.select(image))
        if len(masks) == _REGIONS_PER_EXAMPLE:
            break
    return torch.stack(masks) if masks else torch.ones(1, task.size)


def _covered(errors: Tensor, stddev: Tensor) -> list[float]:
    """The share of errors inside the central interval, at each of `LEVELS`."""
    needed = torch.erf(errors.abs() / stddev / math.sqrt(2))
    return [float((needed <= level).float().mean()) for level in LEVELS]


def _scores(gaussian: LowRankGaussian, target: Tensor, boxes: Tensor) -> dict[str, Any]:
    if not (known := ~target.isnan()).all():
        gaussian, target, boxes = gaussian.marginal(known), target[known], boxes[:, known.cpu()]
        boxes = boxes[boxes.any(1)] if boxes.any() else torch.ones_like(boxes[:1])
    sums = gaussian.linear(boxes)
    return {
        "nll": float(-gaussian.log_prob(target)),
        "entropy": float(gaussian.entropy()),
        "pixels": _covered(target - gaussian.mean, gaussian.stddev),
        "regions": _covered(boxes.to(target) @ target - sums.mean, sums.stddev),
    }


def summary(values: Sequence[float] | np.ndarray) -> dict[str, Any]:
    error = float(np.std(values, ddof=1) / math.sqrt(len(values))) if len(values) > 1 else None
    return {"mean": float(np.mean(values)), "median": float(np.median(values)), "standard_error": error}


def _predict_both(
    model: Model, x: Tensor, settings: Settings, number: int
) -> tuple[Uncertainty, Uncertainty]:
    options: dict[str, Any] = {"rank": settings.rank, "update_diagonal": settings.update_diagonal}
    return model.predict_both(
        x, settings.samples, settings.seed + number, settings.expected_weights, **options
    )


def _over_logits(
    model: Model, examples: Iterable[Example], settings: Settings
) -> Iterator[tuple[dict[str, LowRankGaussian], Tensor]]:
    for number, (x, truth) in enumerate(examples):
        low_rank, diagonal = (both.joint for both in _predict_both(model, x, settings, number))
        yield dict(zip(VARIANTS, (low_rank, low_rank.independent(), diagonal), strict=True)), truth > 0


def evaluate(
    model: Model, examples: Iterable[Example], settings: Settings, fill: Tensor | None = None
) -> dict[str, Any]:
    """NLL, entropy, error and interval coverage; docs/formats.md lists the result's keys.

    Example i is predicted with the seed `settings.seed + i`. `fill` is the trivial prediction of a
    task that has none of its own. True values that are NaN are left out.
    """
    if not model.task.has_real_targets:
        return evaluate_masks(_over_logits(model, examples, settings), settings.seed)
    rng = np.random.default_rng(settings.seed)
    scores: dict[str, list[dict[str, Any]]] = {variant: [] for variant in VARIANTS}
    errors: dict[str, list[dict[str, float]]] = {}
    variances, unknown = [], []
    for number, (x, truth) in enumerate(examples):
        low_rank, diagonal = _predict_both(model, x, settings, number)
        task, joint = model.task.for_input(x), low_rank.joint
        target, boxes = task.select(truth), _random_boxes(task, rng)
        if target.isnan().all():
            raise LrdError(f"example {number} has no known value among those that are predicted")
        unknown.append(float(target.isnan().float().mean()))
        for variant, gaussian in zip(VARIANTS, (joint, joint.independent(), diagonal.joint), strict=True):
            scores[variant].append(_scores(gaussian, target.to(joint.loc), boxes))
        if model.posterior.has_expected_weights and not model.posterior.shares_covariance:
            expected = low_rank.with_aleatoric(model.predict_expected(x)[0]).with_rank(None).joint
            scores.setdefault("expected", []).append(_scores(expected, target.to(joint.loc), boxes))
        variances.append([float(joint.variance.sum()), float(diagonal.epistemic.variance.sum())])
        guesses = {"model": joint.mean.cpu(), "trivial": fill} | task.baselines(x)
        for name, guess in guesses.items():
            if guess is not None:
                errors.setdefault(name, []).append(task.errors((target - guess)[~target.isnan()]))

    def column(variant: str, key: str) -> list[Any]:
        return [row[key] for row in scores[variant]]

    return {
        "examples": len(scores["joint"]),
        **({"unknown_share": float(np.mean(unknown))} if any(unknown) else {}),
        "nll": {variant: summary(column(variant, "nll")) for variant in VARIANTS},
        "gain": {
            v: summary(np.subtract(column(v, "nll"), column("joint", "nll")).tolist()) for v in VARIANTS[1:]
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
        "per_example": {
            **{key: {v: np.round(column(v, key), 1).tolist() for v in scores} for key in ("nll", "entropy")},
            "variance": [float(f"{total:.4g}") for total, _ in variances],
            "epistemic_variance": [float(f"{epistemic:.4g}") for _, epistemic in variances],
        },
    }


def hardware(device: torch.device) -> str:
    if device.type == "cuda":
        return torch.cuda.get_device_name(device)
    info = Path("/proc/cpuinfo")
    lines = info.read_text().splitlines() if info.is_file() else []
    names = [line.partition(":")[2].strip() for line in lines if line.startswith("model name")]
    return (
        f"{names[0] if names else platform.machine()}, {torch.get_num_threads()} of {os.cpu_count()} threads"
    )


def first(examples: Examples, count: int | None, label: str | None = None) -> Iterable[Example]:
    """The first `count` examples, behind a progress bar if there is a terminal."""
    numbers = range(min(len(examples), count or len(examples)))
    return (
        examples[i] for i in tqdm(numbers, label, unit="example", mininterval=2, leave=False, disable=None)
    )


def report(
    model: Model, splits: Splits, split: str, limit: int | None, settings: Settings, command: str
) -> dict[str, Any]:
    """`evaluate` on the first examples of a split, with how it was done."""
    x = splits["train"][0][0] if len(splits["train"]) else None
    needs_fill = (
        x is not None
        and model.task.has_real_targets
        and "trivial" not in model.task.for_input(x).baselines(x)
    )
    fill = mean_fill(model.task, splits["train"]) if needs_fill else None
    return {
        "format": FORMAT,
        "format_version": VERSION,
        "command": command,
        "hardware": hardware(model.device),
        "method": model.method,
        "weights": model.digest(),
        "split": split,
        **asdict(settings),
        **evaluate(model, first(splits[split], limit), settings, fill),
    }
