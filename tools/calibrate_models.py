"""Calibrate shipped models in place, as `lrd train` does at its end. Only their cards change.

python tools/calibrate_models.py assets/models/mnist-inpainting/{dropout,svi} --data data/mnist
"""

import argparse
import json
from pathlib import Path

from fit_novelty import splits_of

import lrd
from lrd.storage.cards import version_of
from lrd.storage.folders import CARD
from lrd.training.runs import calibrated


def calibrate(folder: Path, data: list[Path]) -> None:
    card = dict(calibrated(folder, splits_of(lrd.load(folder), data)["validation"]).card)
    card["format_version"] = version_of(card)
    (folder / CARD).write_text(json.dumps(card, indent=2, ensure_ascii=False) + "\n", "utf-8")


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("folders", type=Path, nargs="+")
    parser.add_argument("--data", type=Path, nargs="+", required=True)
    args = parser.parse_args()
    for each in args.folders:
        calibrate(each, args.data)
