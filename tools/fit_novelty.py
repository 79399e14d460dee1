"""Fit the novelty score of models that are already trained, as `lrd train` does at its end.

python tools/fit_novelty.py assets/models/mnist-inpainting/{dropout,svi} --data data/mnist
"""

import argparse
from pathlib import Path

import lrd
from lrd.data.examples import Splits
from lrd.tasks.opening import open_data
from lrd.training.runs import store_novelty


def splits_of(model: lrd.Model, data: list[Path]) -> Splits:
    """The data as the model's training saw it, without any digit that it left out."""
    left_out = model.card["training"].get("exclude_digit")
    digits = None if left_out is None else [digit for digit in range(10) if digit != left_out]
    return open_data(data, model.task, digits)


def fit(folder: Path, data: list[Path], trunk: Path | None = None) -> None:
    model = lrd.load(folder, trunk=trunk)
    store_novelty(model, splits_of(model, data), folder)


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("folders", type=Path, nargs="+")
    parser.add_argument("--data", type=Path, nargs="+", required=True)
    parser.add_argument("--trunk", type=Path)
    args = parser.parse_args()
    for each in args.folders:
        fit(each, args.data, args.trunk)
