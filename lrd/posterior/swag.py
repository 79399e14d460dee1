"""SWAG (Maddox et al., 2019): a Gaussian fitted to where SGD takes the trained weights at a constant rate.

Its covariance is half the snapshots' own, which has low rank, and half their variances alone. SGD lowers the
mean's squared error, or labels' cross-entropy, at a rate set by the largest curvature, so that units do not
matter.
"""

import math
from collections.abc import Sequence

import torch
from torch import Tensor, nn
from torch.nn.utils import parameters_to_vector

from lrd.errors import LrdError
from lrd.posterior.linearised import Jacobian, Linearised, Subset, normal_like

SNAPSHOTS, _STEPS_PER_SNAPSHOT, _SKIPPED_SNAPSHOTS = 20, 10, 2
_SHARE_OF_STABLE_RATE = 0.25  # SGD diverges above 2 / curvature
_POWER_STEPS, _BATCHES_FOR_CURVATURE = 8, 4
_MOST_ENTRIES = 1 << 30


def _shaped(vector: Tensor, like: Sequence[Tensor]) -> list[Tensor]:
    parts = vector.split([weight.numel() for weight in like])
    return [part.view(weight.shape).to(weight) for part, weight in zip(parts, like, strict=True)]


def _pulled_back(mean: Tensor, weights: Sequence[Tensor], errors: Tensor) -> Tensor:
    """Jᵀ · errors, as one vector."""
    parts = torch.autograd.grad(mean, weights, errors, retain_graph=True, materialize_grads=True)
    return torch.cat([part.flatten() for part in parts])


def _largest_curvature(mean: Tensor, weights: Sequence[Tensor], generator: torch.Generator) -> float:
    """The largest eigenvalue of JᵀJ, by power iteration."""
    jacobian, vector = Jacobian(mean, weights), normal_like(parameters_to_vector(weights), generator)
    for _ in range(_POWER_STEPS):
        vector = _pulled_back(mean, weights, jacobian.times(_shaped(vector / vector.norm(), weights)))
    return float(vector.norm())


class Swag(Linearised, method="swag"):
    def estimate(
        self, network: nn.Module, weights: list[Tensor], subset: Subset, generator: torch.Generator
    ) -> dict[str, Tensor]:
        if SNAPSHOTS * (size := sum(weight.numel() for weight in weights)) > _MOST_ENTRIES:
            raise LrdError(f"SWAG can hold {_MOST_ENTRIES // SNAPSHOTS:,} weights, not {size:,}")

        def random_batch() -> tuple[Tensor, Tensor]:
            """Its mean, and that mean's errors."""
            chosen = torch.randint(len(subset.inputs), (subset.batch_size,), generator=generator)
            drawn = network(subset.inputs[chosen])
            return drawn.loc, subset.as_regression(drawn, subset.targets[chosen])[0].nan_to_num(0)

        curvatures = [
            _largest_curvature(random_batch()[0], weights, generator) for _ in range(_BATCHES_FOR_CURVATURE)
        ]
        rate, snapshots = _SHARE_OF_STABLE_RATE * 2 / max(curvatures), []
        for _ in range(_SKIPPED_SNAPSHOTS + SNAPSHOTS):
            for _ in range(_STEPS_PER_SNAPSHOT):
                mean, errors = random_batch()
                gradients = _shaped(_pulled_back(mean, weights, errors), weights)
                for weight, gradient in zip(weights, gradients, strict=True):
                    weight.data -= rate * gradient
            snapshots.append(parameters_to_vector(weights).detach().float())

        kept = torch.stack(snapshots[_SKIPPED_SNAPSHOTS:])
        for weight, average in zip(weights, _shaped(kept.mean(0), weights), strict=True):
            weight.data.copy_(average)
        return {"deviations": (kept - kept.mean(0)) / math.sqrt(SNAPSHOTS - 1), "stddev": kept.std(0)}

    def step(self, like: Sequence[Tensor], generator: torch.Generator) -> list[Tensor]:
        deviations, stddev = self.state["deviations"], self.state["stddev"]
        shared = normal_like(deviations[:, 0], generator) @ deviations
        return _shaped((shared + stddev * normal_like(stddev, generator)) / math.sqrt(2), like)
