"""Measuring a model on held-out examples: the scores of each, summed up for both heads."""

import math
import os
import platform
from collections import defaultdict
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import asdict, replace
from pathlib import Path
from typing import Any, NamedTuple, Protocol

import numpy as np
import torch
from torch import Tensor
from tqdm import tqdm

from lrd.data.examples import Example, Examples, Splits
from lrd.data.signature import Signature
from lrd.distributions.gaussian import LowRankGaussian
from lrd.errors import LrdError, SingularCovarianceError
from lrd.posterior.methods import Posterior, PredictOptions
from lrd.scoring.areas import evaluate_areas
from lrd.scoring.forecasts import LEVELS, coverage, forecast_of
from lrd.scoring.regions import mixed_boxes
from lrd.tasks import Task
from lrd.uncertainty import Uncertainty

FORMAT, VERSION = "lrd-evaluation", 1
VARIANTS = ("joint", "independent", "diagonal")
"""The model's prediction; the same with its correlations dropped; and the diagonal head's."""
_REGIONS_PER_EXAMPLE = 8
_EXAMPLES_FOR_MEAN_FILL = 1000


class Predictor(Protocol):
    """What scoring and storage need of a `Model`, which is built on them."""

    task: Task
    posterior: Posterior
    signature: Signature

    @property
    def device(self) -> torch.device: ...

    def digest(self) -> str: ...

    def predict(self, x: Any) -> Uncertainty: ...

    def predict_both(self, x: Any, **options: Any) -> tuple[Uncertainty, Uncertainty]: ...

    def predict_expected(self, x: Any) -> tuple[LowRankGaussian, LowRankGaussian]: ...


class _Case(NamedTuple):
    """One example, with its prediction in each of `VARIANTS`."""

    x: Tensor
    task: Task
    target: Tensor
    """(S,)"""
    variants: dict[str, Uncertainty]


def _cases(model: Predictor, examples: Iterable[Example], options: PredictOptions) -> Iterator[_Case]:
    for number, (x, truth) in enumerate(examples):
        low_rank, diagonal = model.predict_both(x, **asdict(replace(options, seed=options.seed + number)))
        task = low_rank.task
        assert task is not None
        target = task.checked_target(truth).flatten()
        if target.isnan().all():
            raise LrdError(f"example {number} has no known value among those that are predicted")
        independent = low_rank.independent()
        yield _Case(x, task, target, dict(zip(VARIANTS, (low_rank, independent, diagonal), strict=True)))


def _scores(prediction: Uncertainty, target: Tensor, boxes: Tensor) -> dict[str, Any]:
    forecast, known = forecast_of(prediction), ~target.isnan()
    if (nll := forecast.nll(target)) is None:
        raise SingularCovarianceError("the prediction's covariance is singular, so it has no NLL to evaluate")
    joint = prediction.joint if known.all() else prediction.joint.marginal(known)
    return {
        "nll": nll,
        "entropy": float(joint.entropy()),
        "pixels": coverage(forecast, target, LEVELS),
        "regions": coverage(forecast, target, LEVELS, boxes),
    }


def summary(values: Sequence[float] | np.ndarray) -> dict[str, Any]:
    error = float(np.std(values, ddof=1) / math.sqrt(len(values))) if len(values) > 1 else None
    return {"mean": float(np.mean(values)), "median": float(np.median(values)), "standard_error": error}


def _evaluate_values(
    model: Predictor, cases: Iterable[_Case], seed: int, fill: Tensor | None
) -> dict[str, Any]:
    rng = np.random.default_rng(seed)
    scores: dict[str, list[dict[str, Any]]] = defaultdict(list)
    errors: dict[str, list[dict[str, float]]] = defaultdict(list)
    variances, unknown, without_tails = [], [], []
    for x, task, target, variants in cases:
        low_rank, known = variants["joint"], ~target.isnan()
        if model.posterior.has_expected_weights and not model.posterior.shares_covariance:
            variants["expected"] = low_rank.with_aleatoric(model.predict_expected(x)[0]).with_rank(None)
        boxes = mixed_boxes(task, _REGIONS_PER_EXAMPLE, rng) & known
        boxes = boxes[boxes.any(1)] if boxes.any() else known[None]
        for name, prediction in variants.items():
            scores[name].append(_scores(prediction, target.double(), boxes))
        if low_rank.calibration.df is not None:
            without_tails.append(-float((low_rank.mixture or low_rank.joint).log_prob(target, "marginalize")))
        unknown.append(float((~known).float().mean()))
        variances.append([float(g.variance.sum()) for g in (low_rank.joint, variants["diagonal"].epistemic)])
        for name, guess in ({"model": low_rank.mean.cpu(), "trivial": fill} | task.baselines(x)).items():
            if guess is not None:
                errors[name].append(task.errors((target - guess)[known]))

    def column(variant: str, key: str) -> list[Any]:
        return [row[key] for row in scores[variant]]

    nlls = {variant: column(variant, "nll") for variant in VARIANTS}
    nlls |= {"without_tails": without_tails} if without_tails else {}
    return {
        "examples": len(scores["joint"]),
        **({"unknown_share": float(np.mean(unknown))} if any(unknown) else {}),
        "nll": {name: summary(own) for name, own in nlls.items()},
        "gain": {
            name: summary(np.subtract(own, nlls["joint"])) for name, own in nlls.items() if name != "joint"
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


def evaluate(
    model: Predictor, examples: Iterable[Example], options: PredictOptions, fill: Tensor | None = None
) -> dict[str, Any]:
    """NLL, entropy, error and coverage, as `score` finds them; docs/formats.md lists the result's keys.

    Example i is predicted with the seed `options.seed + i`. `fill` is the trivial prediction of a
    task that has none of its own. True values that are NaN are left out.
    """
    cases = _cases(model, examples, options)
    if model.task.likelihood.has_labels:
        return evaluate_areas(((case.variants, case.target) for case in cases), options.seed)
    return _evaluate_values(model, cases, options.seed, fill)


def spread(examples: Examples, most: int) -> Iterator[Example]:
    """At most so many of the examples, evenly spaced."""
    numbers = np.linspace(0, len(examples) - 1, min(len(examples), most), dtype=int)
    return (examples[int(number)] for number in numbers)


def mean_fill(task: Task, examples: Examples) -> Tensor:
    """The average of the predicted entries over (some of) `examples`."""
    total, count = torch.zeros(task.size), torch.zeros(task.size)
    for _, truth in spread(examples, _EXAMPLES_FOR_MEAN_FILL):
        values = task.select(truth)
        total, count = total + values.nan_to_num(), count + ~values.isnan()
    return (total / count).nan_to_num(float(total.sum() / count.sum()))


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


def recorded(options: PredictOptions) -> dict[str, Any]:
    """The options as an evaluation's file states them."""
    return {name: value for name, value in asdict(options).items() if name != "exact"}


def report(
    model: Predictor, splits: Splits, split: str, limit: int | None, options: PredictOptions, command: str
) -> dict[str, Any]:
    """`evaluate` on the first examples of a split, with how it was done."""
    x = splits["train"][0][0] if len(splits["train"]) else None
    needs_fill = (
        x is not None
        and not model.task.likelihood.has_labels
        and "trivial" not in model.task.for_input(x).baselines(x)
    )
    fill = mean_fill(model.task, splits["train"]) if needs_fill else None
    return {
        "format": FORMAT,
        "format_version": VERSION,
        "command": command,
        "hardware": hardware(model.device),
        "method": model.posterior.method,
        "weights": model.digest(),
        "split": split,
        **recorded(options),
        **evaluate(model, first(splits[split], limit), options, fill),
    }
