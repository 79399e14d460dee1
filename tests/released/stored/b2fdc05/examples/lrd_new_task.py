"""A task of your own, from outside the package: sharpening a blurred picture."""

import tempfile
from pathlib import Path

import numpy as np
import torch
from torch.nn import functional

import lrd


class Deblurring(lrd.Task, kind="deblurring"):
    """Any folder of pictures trains it, since each picture is its own truth."""

    def input_from(self, picture):
        return functional.avg_pool2d(picture, 5, stride=1, padding=2, count_include_pad=False)

    def mean_from(self, raw, features):
        return features.flatten(1) + raw  # the network only corrects the blurred picture

    def baselines(self, x):
        return {"trivial": x.flatten()}


corners = np.random.default_rng(0).integers(0, 10, (200, 2))
squares = np.zeros((200, 16, 16), np.uint8)
for square, (top, left) in zip(squares, corners, strict=True):
    square[top : top + 6, left : left + 6] = 255

task = lrd.Task("deblurring", input_shape=(1, 16, 16), output_channels=1)
recipe = lrd.Recipe(task, lrd.UNetArchitecture(widths=(16, 16), rank=4), steps=80, learning_rate=0.01)
with tempfile.TemporaryDirectory() as folder:
    np.savez(Path(folder, "squares.npz"), images=squares)
    model = lrd.train(recipe, Path(folder, "squares.npz"), Path(folder, "model"))

x, truth = lrd.example_from(task, torch.from_numpy(squares[:1]) / 255)
u = model.predict(x, samples=16, rank=8)
for name, guess in {"model": u.mean, **task.baselines(x)}.items():
    print(f"{name}: RMSE {task.errors(task.select(truth) - guess)['rmse']:.3f}")
