"""The colour model's error on photographs at their own size, and after hints at the pixels that it suggests.

python benchmarks/photo_hints.py FOLDER_OR_ZIP [MODEL]
"""

import sys

import numpy as np

import lrd
from lrd import exploring
from lrd.data.examples import Examples
from lrd.tasks.opening import open_data

HINTS = (0, 1, 3, 10)

model = lrd.load(sys.argv[2] if sys.argv[2:] else "photo-colorization")
examples = sum(open_data([sys.argv[1]], model.task).values(), Examples())
errors = []
for number in range(len(examples)):
    grey, truth = examples[number]
    u = model.predict(grey)
    pixels, target = exploring.suggested_pixels(u.joint, u.task, max(HINTS)), u.task.select(truth)
    told = (exploring.reveal(u.joint, u.task, {p: truth[:, *p] for p in pixels[:n]}) for n in HINTS)
    errors.append(
        [float((truth - grey).square().mean().sqrt()), *(exploring.rms_error(g, target) for g in told)]
    )

means = np.mean(errors, 0)
print(f"{len(errors)} photographs\n\n| Hints | RMSE | Below the grey picture's |\n| --- | --- | --- |")
print(f"| grey | {means[0]:.4f} | |")
for count, error in zip(HINTS, means[1:], strict=True):
    print(f"| {count} | {error:.4f} | {100 * (1 - error / means[0]):.1f} % |")
