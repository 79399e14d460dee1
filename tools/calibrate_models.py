"""Calibrate shipped models in place, as `lrd train` does at its end. Only their cards change.

python tools/calibrate_models.py assets/models/mnist-inpainting/{dropout,svi} --data data/mnist
"""

import argparse
import json
from pathlib import Path

import lrd
from lrd.storage.cards import version_of
from lrd.storage.folders import CARD
from lrd.tasks.opening import open_data
from lrd.training.runs import calibrated


def calibrate(folder: Path, data: list[Path]) -> None:
    model = lrd.load(folder)
    left_out = model.card["training"].get("exclude_digit")
    digits = None if left_out is None else [digit for digit in range(10) if digit != left_out]
    card = dict(calibrated(folder, open_data(data, model.task, digits)["validation"]).card)
    card["format_version"] = version_of(card)
    (folder / CARD).write_text(json.dumps(card, indent=2, ensure_ascii=False) + "\n", "utf-8")


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("folders", type=Path, nargs="+")
    parser.add_argument("--data", type=Path, nargs="+", required=True)
    args = parser.parse_args()
    for each in args.folders:
        calibrate(each, args.data)
