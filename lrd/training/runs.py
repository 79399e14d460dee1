"""Training from Python, as `lrd train` does from a shell."""

from collections.abc import Sequence
from pathlib import Path
from typing import Any

import torch
from tqdm import tqdm

from lrd.data.examples import Examples, Splits
from lrd.data.options import ReadOptions, ValueRange
from lrd.errors import require_count
from lrd.model import Model, load
from lrd.posterior.methods import method_names, posterior_named
from lrd.scoring.calibration import FEWEST_EXAMPLES
from lrd.scoring.evaluation import spread
from lrd.scoring.novelty import FEWEST_INPUTS
from lrd.training import supervised  # noqa: F401  (declaring an objective makes it known)
from lrd.training.devices import start_fabric
from lrd.training.loop import Trainer
from lrd.training.objective import TrainingData, objective_for
from lrd.training.recipes import Recipe

# The most entries of an output, and then how many held-out examples calibrate it.
_CALIBRATION_EXAMPLES = ((1024, 600), (float("inf"), 150))
# The most pixels of a picture, and then how many training and held-out inputs its novelty is fitted to.
# A large picture costs a hundred times as much as a digit.
_NOVELTY_INPUTS = ((32 * 32, 6000, 1000), (128 * 128, 1200, 200), (float("inf"), 200, 60))


def train(
    recipe: Recipe,
    data: Path | str | Sequence[Path | str],
    folder: Path | str,
    *,
    credit: str | None = None,
    limits: str | None = None,
    command: str | None = None,
    accelerator: str = "auto",
    devices: int = 1,
    nodes: int = 1,
    workers: int = 0,
    checkpoint_every: int = 100,
    trunk: Path | str | None = None,
    layout: str | None = None,
    value_range: ValueRange | None = None,
) -> Model:
    """Train a `recipe` on the `data` at one or more paths, into `folder`, and return the calibrated model.

    A checkpoint is written every `checkpoint_every` steps, and the same call resumes from it. `credit`
    (who made the data), `limits` (where not to trust the model) and `command` go into the model's card.
    `layout` states the order of arrays' axes, such as "NHWC", and `value_range` the stored values of black
    and white. `trunk` is as for `load`.

    `accelerator` is "auto", "cpu", "cuda" or "mps". It runs `devices` processes on each of `nodes` machines,
    and each has `workers` more that read data ahead.
    """
    require_count("checkpoint_every", checkpoint_every, 1)
    paths = [Path(data)] if isinstance(data, Path | str) else [Path(path) for path in data]
    opened, folder = TrainingData.at(paths, recipe, ReadOptions(layout, value_range)), Path(folder)
    splits = opened.splits
    about_data: dict[str, Any] = {"sources": [path.name for path in paths], "credit": credit}
    about_data |= {f"{split}_examples": len(splits[split]) for split in ("validation", "test")}

    fabric = start_fabric(accelerator, devices, nodes)
    objective = objective_for(recipe, opened, folder, fabric)
    objective.attachments["trunk"] = trunk
    details = {"command": command, "data": about_data, "limits": limits}
    Trainer(folder, checkpoint_every, workers).train(objective, details)

    model = load(folder, trunk=trunk)  # on the CPU, wherever it was trained
    fabric.barrier()  # every process has read it before it changes
    can_calibrate = len(splits["validation"]) >= FEWEST_EXAMPLES
    if fabric.is_global_zero and not model.calibration.examples and can_calibrate:
        model = calibrated(folder, splits["validation"], fabric.device, trunk).to("cpu")
        model.save(folder)
    has_enough = min(len(splits["train"]), len(splits["validation"])) >= FEWEST_INPUTS
    if fabric.is_global_zero and model.familiarity is None and has_enough:
        model = store_novelty(model, splits, folder)
    if model.familiarity and (weakness := model.familiarity.whole.weakness):
        fabric.print(f"The model gives no verdict on novelty: {weakness}")
    if not model.calibration.examples and not can_calibrate:
        fabric.print(f"The model is not calibrated: that needs {FEWEST_EXAMPLES} validation examples")
    fabric.print(f"The model is in {folder}")
    return model


def calibrated(
    folder: Path, held_out: Examples, device: torch.device | str = "cpu", trunk: Path | str | None = None
) -> Model:
    """The folder's model, calibrated. So is each other method that reads its weights, in its card."""

    def for_method(method: str | None) -> Model:
        model = load(folder, method, trunk=trunk).to(device)
        count = min(len(held_out), next(n for size, n in _CALIBRATION_EXAMPLES if model.task.size <= size))
        examples = tqdm(spread(held_out, count), "calibration", count, mininterval=2)
        return model.calibrated(examples, one_scale=True)

    model = for_method(None)
    others = [name for name in method_names() if posterior_named(name).reads_weights_of == model.method]
    cards = {name: for_method(name).card for name in others}
    if cards:
        keys = ("calibration", "baseline_calibration")
        by_method = {name: {key: card[key] for key in keys} for name, card in cards.items()}
        model.card = {**model.card, "other_methods": by_method}
    return model


def store_novelty(model: Model, splits: Splits, folder: Path) -> Model:
    """The model with its novelty fitted to the training split, and scaled by the validation split."""
    pixels = model.task.input_shape[1] * model.task.input_shape[2]
    training, held_out = next(counts for most, *counts in _NOVELTY_INPUTS if pixels <= most)
    training //= 2 if model.task.has_working_size else 1  # each takes a pass through a pretrained trunk
    fitted = model.with_novelty(
        (x for x, _ in spread(splits["train"], int(training))),
        (x for x, _ in spread(splits["validation"], int(held_out))),
    )
    fitted.save(folder)
    return fitted
