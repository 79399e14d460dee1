"""What the parts share: their data, the models that they train, and evaluations that are made only once."""

from collections import defaultdict
from collections.abc import Callable, Collection, Iterable, Mapping, Sequence
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any, TypeVar

import numpy as np
import torch
from torch import Tensor
from torch.distributions import Distribution

from lrd.data import files
from lrd.data.examples import Example, Examples, Splits
from lrd.errors import LrdError
from lrd.families.presets import PRESETS
from lrd.model import Model, load
from lrd.posterior.methods import PredictOptions
from lrd.scoring import evaluation
from lrd.storage.cards import as_stored
from lrd.tasks import Task
from lrd.tasks.opening import open_data
from lrd.training.devices import start_fabric
from lrd.training.loop import Trainer
from lrd.training.objective import TrainingData, objective_for
from lrd.training.recipes import Recipe

DIGITS = PRESETS["mnist-inpainting"]
_STEP_FORMAT, _STEP_VERSION = "lrd-reproduction-step", 1
_Key = TypeVar("_Key")


@dataclass(frozen=True)
class Lab:
    """`limit`, `steps` and `largest` cap the test images, the training steps and S, for a quick look."""

    data: Mapping[str, Path]
    out: Path
    command: str
    device: torch.device
    seed: int = 0
    limit: int | None = None
    steps: int | None = None
    largest: int = 3 * 256 * 256

    def count(self, wanted: int) -> int:
        return min(wanted, self.limit or wanted)

    def open(self, name: str, task: Task = DIGITS.task, digits: Collection[int] | None = None) -> Splits:
        splits = open_data([self.data[name]], task, digits)
        if len(splits["test"]) < 2:
            raise LrdError(f"{self.data[name]}: has fewer than two test examples of the kind needed")
        return splits

    def test_digits(self, wanted: int) -> Iterable[Example]:
        return evaluation.first(self.open("mnist")["test"], self.count(wanted))

    def digit_nlls(
        self, wanted: int, predict: Callable[[Tensor, int], Iterable[tuple[_Key, Distribution]]]
    ) -> dict[_Key, list[float]]:
        """Each test digit's NLL under each of the named distributions that `predict(x, seed)` gives."""
        nlls = defaultdict(list)
        for number, (x, truth) in enumerate(self.test_digits(wanted)):
            target = DIGITS.task.select(truth).to(self.device)
            for name, distribution in predict(x, self.seed + number):
                nlls[name].append(-float(distribution.log_prob(target)))
        return dict(nlls)

    def shipped(self, name: str, method: str = "dropout") -> Model:
        """Without its calibration, which is no part of the paper's method."""
        return load(name, method).uncalibrated().to(self.device)

    def trained(self, name: str, recipe: Recipe, examples: Examples | None = None) -> Model:
        """A model of the recipe, on MNIST unless `examples` are given. An earlier run is resumed."""
        recipe = replace(recipe, steps=min(recipe.steps, self.steps or recipe.steps), seed=self.seed)
        folder, fabric = self.out / "runs" / name, start_fabric(self.device.type)
        data = TrainingData.at([self.data["mnist"]], recipe)
        if examples is not None:
            data.splits["train"] = examples
        Trainer(folder).train(objective_for(recipe, data, folder, fabric), {"command": self.command})
        return load(folder).to(self.device)

    def cached(self, name: str, settings: Mapping[str, Any], compute: Callable[[], Any]) -> Any:
        """What `compute` gives, unless an earlier run stored it for the same settings and seed."""
        path, settings = self.out / "results" / f"{name}.json", {**settings, "seed": self.seed}
        if path.is_file():
            earlier = files.read_json(path, "stored step", _STEP_FORMAT, _STEP_VERSION)
            if earlier.get("settings") == settings:
                return earlier["found"]
        step = {"format": _STEP_FORMAT, "format_version": _STEP_VERSION, "settings": settings}
        found = compute()
        files.write_atomically(path, files.json_lines(step | {"found": found}).encode())
        return found

    def evaluated(self, name: str, model: Model, splits: Splits, wanted: int) -> dict[str, Any]:
        """What `lrd evaluate` gives. An earlier result of the same model, data and settings is reused."""
        path, settings = self.out / "results" / f"{name}.json", PredictOptions(seed=self.seed)
        count = min(self.count(wanted), len(splits["test"]))
        same = evaluation.recorded(settings) | {"weights": model.digest(), "examples": count, "split": "test"}
        calibration = as_stored(model.calibration.to_json()) if model.calibration.examples else None
        extra = {"data": splits["test"].digest, "calibration": calibration}
        if path.is_file():
            earlier = files.read_json(path, "evaluation", evaluation.FORMAT, evaluation.VERSION)
            if all(earlier.get(key) == value for key, value in (same | extra).items()):
                return earlier
        report = evaluation.report(model, splits, "test", count, settings, self.command) | extra
        files.write_atomically(path, files.json_lines(report).encode())
        return report


def with_architecture(recipe: Recipe, **architecture: Any) -> Recipe:
    return replace(recipe, architecture=replace(recipe.architecture, **architecture))


def describe(values: Sequence[float] | np.ndarray) -> dict[str, Any]:
    """The mean, median, standard deviation and standard error."""
    found = evaluation.summary(values) | {"sd": float(np.std(values, ddof=1))}
    return {name: round(value, 3) for name, value in found.items()}


def gain(worse: Sequence[float], better: Sequence[float]) -> dict[str, Any]:
    """By how much the second NLL is lower, image by image."""
    return describe(np.subtract(worse, better))


def nll_row(nlls: Sequence[float], baseline: Sequence[float]) -> dict[str, Any]:
    return {"nll": describe(nlls), "gain": gain(baseline, nlls)}


def to_digits(value: float, digits: int = 4) -> float:
    """The value rounded to that many significant digits, which keeps a record short."""
    return float(f"{value:.{digits}g}")
