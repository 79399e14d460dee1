"""The colour model's error on photographs at their own size, and after hints at the pixels that it suggests.

python benchmarks/photo_hints.py FOLDER_OR_ZIP [MODEL]
"""

import sys

import numpy as np
from scipy import stats

import lrd
from lrd import exploring
from lrd.data.examples import Examples
from lrd.revealing import Revealer
from lrd.tasks.opening import open_data

HINTS = (0, 1, 3, 10)

model = lrd.load(sys.argv[2] if sys.argv[2:] else "photo-colorization")
examples = sum(open_data([sys.argv[1]], model.task).values(), Examples())
errors = []
for number in range(len(examples)):
    grey, truth = examples[number]
    u = model.predict(grey)
    pixels, target = exploring.suggested_pixels(u.joint, u.task, max(HINTS)), u.task.select(truth)
    revealer = Revealer(u.joint, u.task)
    told = (revealer.given({p: truth[:, *p] for p in pixels[:n]}).correlated for n in HINTS)
    errors.append([float((truth - grey).square().mean().sqrt()), *(each.rms_error(target) for each in told)])

greys, *columns = np.transpose(errors)
print(f"{len(errors)} photographs\n\n| Hints | RMSE | Below the grey picture's |\n| --- | --- | --- |")
print(f"| grey | {greys.mean():.4f} | |")
for count, column in zip(HINTS, columns, strict=True):
    ratio = column.mean() / greys.mean()
    standard_error = stats.sem(column - ratio * greys) / greys.mean()  # of a ratio of paired means
    print(f"| {count} | {column.mean():.4f} | {100 * (1 - ratio):.1f} ± {100 * standard_error:.1f} % |")
