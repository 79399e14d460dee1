"""How often the digit model's intervals hold on test digits, before and after `calibrated`.

python benchmarks/lrd_calibration.py data/mnist
"""

import sys

import numpy as np
import torch

import lrd
from lrd.tasks.opening import open_data

LEVELS, EXAMPLES, SAMPLES = (0.5, 0.8, 0.9, 0.99), 500, 8


def random_boxes(rng: np.random.Generator) -> torch.Tensor:
    masks = torch.zeros(16, 1, 20, 28)
    for mask in masks:
        height, width = rng.integers(2, 11), rng.integers(2, 15)
        top, left = rng.integers(21 - height), rng.integers(29 - width)
        mask[0, top : top + height, left : left + width] = 1
    return masks


def held(ends: tuple[torch.Tensor, torch.Tensor], truth: torch.Tensor) -> float:
    return float(((ends[0] <= truth) & (truth <= ends[1])).float().mean())


def main() -> None:
    model = lrd.load("mnist-inpainting")
    splits = open_data([sys.argv[1]], model.task)
    calibrated = model.calibrated(*splits["validation"].batch(range(EXAMPLES)), samples=SAMPLES)
    for name, each in (("before", model), ("after", calibrated)):
        rng, rows = np.random.default_rng(0), []
        for x, whole in zip(*splits["test"].batch(range(EXAMPLES)), strict=True):
            u, truth, boxes = each.predict(x, SAMPLES), whole[:, :20], random_boxes(rng)
            means = (boxes * truth).sum((1, 2, 3)) / boxes.sum((1, 2, 3))
            rows.append(
                [[held(u.interval(p), truth), held(u.region_interval(boxes, p), means)] for p in LEVELS]
            )
        for kind, shares in zip(("pixels", "regions"), np.mean(rows, 0).T, strict=True):
            print(name, kind, *(f"{share:.1%}" for share in shares), flush=True)


if __name__ == "__main__":
    main()
