"""Put the LR+D head and loss on your own network.

The task: a wave's picture is known except for its strength. The head should learn that every pixel's
error is one multiple of the wave.
"""

import torch
from torch import nn

import lrd


def waves(count: int) -> tuple[torch.Tensor, torch.Tensor]:
    x = torch.sin(torch.linspace(0, 6, 12) + 6 * torch.rand(count, 1, 1, 1)).expand(-1, 1, 12, 12)
    return x, x * (1 + 0.2 * torch.randn(count, 1, 1, 1)) + 0.02 * torch.randn_like(x)


torch.manual_seed(0)
network = nn.Sequential(
    nn.Conv2d(1, 16, 3, padding=1),
    nn.SiLU(),
    lrd.LowRankHead(in_channels=16, out_channels=1, rank=2),
)
optimiser = torch.optim.Adam(network.parameters(), 0.01)
steps = 300
for step in range(steps):
    x, y = waves(32)
    loss = lrd.scheduled_loss(network(x), y, progress=step / steps)
    optimiser.zero_grad()
    loss.backward()
    optimiser.step()

with torch.no_grad():
    x, y = waves(100)
    prediction = lrd.LowRankGaussian(*network(x))
    gain = prediction.log_prob(y.flatten(1)) - prediction.independent().log_prob(y.flatten(1))
    match = torch.cosine_similarity(prediction.directions(1).vectors[..., 0], x.flatten(1)).abs()
print(f"Correlations gain {gain.mean():.0f} nats an image.")
print(f"Cosine between the first direction and the wave: {match.mean():.3f}")
