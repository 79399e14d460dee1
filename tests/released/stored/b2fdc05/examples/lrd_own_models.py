"""A joint distribution from your own dropout network, or from a list of networks."""

import torch
from torch import nn

import lrd


def trained_denoiser() -> nn.Module:
    """Stands for a model that you already have. It predicts only a mean."""
    network = nn.Sequential(
        nn.Conv2d(1, 16, 3, padding=1),
        nn.BatchNorm2d(16),
        nn.ReLU(),
        nn.Dropout2d(0.2),
        nn.Conv2d(16, 1, 3, padding=1),
    )
    optimiser = torch.optim.Adam(network.parameters(), 0.01)
    for _ in range(200):
        clean = torch.linspace(0, 1, 32).view(-1, 1, 1, 1).expand(-1, 1, 8, 8)
        loss = (network(clean + 0.1 * torch.randn_like(clean)) - clean).square().mean()
        optimiser.zero_grad()
        loss.backward()
        optimiser.step()
    return network


torch.manual_seed(0)
networks = [trained_denoiser() for _ in range(3)]
x = 0.7 + 0.1 * torch.randn(1, 8, 8)

# noise_variance is the aleatoric part, for networks that predict no variance of their own.
from_dropout = lrd.predict_dropout(networks[0], x, samples=64, rank=8, noise_variance=0.002)
from_ensemble = lrd.predict_ensemble(networks, x, rank=8, noise_variance=0.002)

average = torch.full((64,), 1 / 64)
for name, u in (("dropout", from_dropout), ("ensemble", from_ensemble)):
    brightness, naive = u.joint.linear(average), u.joint.independent().linear(average)
    print(f"{name}: brightness {brightness.mean:.3f} ± {brightness.stddev:.3f}", end=" ")
    print(f"(± {naive.stddev:.3f} with the correlations dropped)")
