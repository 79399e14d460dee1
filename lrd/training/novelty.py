"""Fitting a trained model's novelty score to its data, and storing it beside the weights."""

from collections.abc import Iterator
from pathlib import Path

import numpy as np
from torch import Tensor

from lrd.data.examples import Examples, Splits
from lrd.distributions.familiarity import FEWEST_INPUTS
from lrd.model import Model
from lrd.storage import weights

# Training inputs and held-out ones. A large picture costs a hundred times as much as a digit.
_SMALL_PIXELS, _MOST_SMALL, _MOST_MEDIUM, _MOST_LARGE = 32 * 32, (3000, 600), (400, 120), (100, 50)
_MEDIUM_PIXELS = 128 * 128


def _spread(examples: Examples, most: int) -> Iterator[Tensor]:
    numbers = np.linspace(0, len(examples) - 1, min(most, len(examples)), dtype=int)
    return (examples[int(number)][0] for number in numbers)


def has_enough_for_novelty(splits: Splits) -> bool:
    return min(len(splits["train"]), len(splits["validation"])) >= FEWEST_INPUTS


def store_novelty(model: Model, splits: Splits, folder: Path) -> Model:
    """The model with its novelty fitted to the training split, and scaled by the validation split."""
    pixels = model.task.input_shape[1] * model.task.input_shape[2]
    most = (
        _MOST_SMALL if pixels <= _SMALL_PIXELS else _MOST_MEDIUM if pixels <= _MEDIUM_PIXELS else _MOST_LARGE
    )
    fitted = model.with_novelty(_spread(splits["train"], most[0]), _spread(splits["validation"], most[1]))
    assert fitted.familiarity is not None
    weights.write_tensors(weights.novelty_path(folder), fitted.familiarity.tensors)
    return fitted
