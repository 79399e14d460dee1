import torch
from torch import nn

import lrd

task = lrd.Task("colorization", (1, 16, 16), 3)
trunk = nn.Sequential(nn.Conv2d(1, 12, 3, padding=1), nn.ReLU(), nn.Dropout2d(0.2))
model = lrd.Model.from_parts(task, trunk, lrd.LowRankHead(12, 3, rank=4))

u = model.predict(torch.rand(1, 16, 16), samples=8, rank=None)
print(u.joint.size, u.joint.rank)  # 768, 40

class Mirrored(lrd.Posterior, method="mirrored"):
    """Dropout on the picture and on its mirror image, in turn."""

    def draws(self, x, count, generator):
        network = self.networks[0]
        for number in range(count):
            axes = [-1] if number % 2 else []
            mean, factor, diagonal, _ = network(x.flip(axes)[None], generator)
            order = torch.arange(task.size).view(task.predicted_shape).flip(axes).flatten()
            yield mean[0, order], factor[0, order], diagonal[0, order]


model = lrd.Model.from_parts(task, trunk, lrd.LowRankHead(12, 3, rank=4), Mirrored)
print(model.predict(torch.rand(1, 16, 16), samples=8, rank=16).joint.rank)  # 16

from dataclasses import dataclass

import numpy as np


@dataclass(frozen=True, kw_only=True)
class Shallow(lrd.Architecture, family="shallow"):
    width: int = 12

    def build(self, task):
        layers = nn.Conv2d(task.feature_channels, self.width, 3, padding=1), nn.ReLU(), nn.Dropout2d(0.2)
        head = lrd.LowRankHead(self.width, task.output_channels, self.rank)
        return lrd.Network(task, nn.Sequential(*layers), head)


np.savez("pictures.npz", images=np.random.default_rng(0).random((40, 3, 16, 16)))
lrd.train(lrd.Recipe(task, Shallow(method="mirrored", rank=4), steps=10), "pictures.npz", "shallow")
print(lrd.load("shallow").method)
