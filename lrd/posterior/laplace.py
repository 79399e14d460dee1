"""Laplace's approximation for the last layer: N(θ, (F + λI)⁻¹), with F the Fisher information.

F is that of the network's own Gaussian, correlations included, and is estimated from the gradients of
sampled targets. It is taken as diagonal in a Kronecker product of two bases, one for the layer's outputs and
one for its inputs (George et al., 2018). The prior's precision λ maximises the evidence (MacKay, 1992).
"""

import math
from collections.abc import Iterator, Sequence

import torch
from torch import Tensor, nn

from lrd.distributions.gaussian import LowRankGaussian
from lrd.posterior.linearised import Linearised, Subset, normal_like

_FEWEST_GRADIENTS, _MOST_GRADIENTS = 256, 2048
_LARGEST_BASIS = 2048  # a longer side keeps its own axes
_EVIDENCE_STEPS = 50


def _as_matrix(weights: Sequence[Tensor]) -> Tensor:
    """A layer's weight and bias side by side, with a row for each output."""
    return torch.cat([weight.detach().reshape(len(weight), -1) for weight in weights], 1)


def _sampled_gradients(
    network: nn.Module, weights: list[Tensor], subset: Subset, generator: torch.Generator
) -> Iterator[Tensor]:
    """Matrices whose outer products sum to an estimate of F for all the data.

    The examples' gradients are independent with mean zero, so one pass can add up a whole batch's.
    """
    rows, columns = _as_matrix(weights).shape
    batches = subset.batches()
    wanted = min(max(4 * columns // rows, _FEWEST_GRADIENTS), _MOST_GRADIENTS)
    repeats = math.ceil(wanted / len(batches))
    for x, target in batches:
        drawn = network(x)
        errors, diag = subset.as_regression(drawn, target)
        gaussian = LowRankGaussian(drawn.loc, drawn.cov_factor.detach(), diag)
        for _ in range(repeats):
            sampled = gaussian.sample(generator=generator).masked_fill(errors.isnan(), torch.nan)
            log_prob = gaussian.log_prob(sampled, missing="marginalize").sum()
            gradient = _as_matrix(torch.autograd.grad(log_prob, weights, retain_graph=True))
            yield gradient.cpu().double() * math.sqrt(subset.total / len(subset.inputs) / repeats)


def _rotated(rows: Tensor, matrix: Tensor, columns: Tensor) -> Tensor:
    """rows · matrix · columns, where an empty basis is the identity."""
    matrix = rows @ matrix if rows.numel() else matrix
    return matrix @ columns if columns.numel() else matrix


def _prior_precision(curvature: Tensor, weights: Tensor) -> Tensor:
    """By MacKay's fixed point, for each row, as the outputs may each have a unit of their own."""
    matters = curvature > 1e-12 * curvature.amax(1, keepdim=True)  # other weights say nothing of the prior
    squared_length = (weights * matters).square().sum(1, keepdim=True).clamp_min(1e-30)
    precision = 1 / squared_length
    for _ in range(_EVIDENCE_STEPS):
        precision = (curvature / (curvature + precision)).sum(1, keepdim=True).clamp_min(1) / squared_length
    return precision


class Laplace(Linearised, method="laplace"):
    def estimate(
        self, network: nn.Module, weights: list[Tensor], subset: Subset, generator: torch.Generator
    ) -> dict[str, Tensor]:
        matrix = _as_matrix(weights).cpu().double()
        sides = (side if side <= _LARGEST_BASIS else 0 for side in matrix.shape)
        by_rows, by_columns = (matrix.new_zeros(side, side) for side in sides)
        for gradient in _sampled_gradients(network, weights, subset, generator):
            by_rows += gradient[: len(by_rows)] @ gradient[: len(by_rows)].T
            by_columns += gradient[:, : len(by_columns)].T @ gradient[:, : len(by_columns)]
        rows, columns = (torch.linalg.eigh(moments).eigenvectors for moments in (by_rows, by_columns))

        # Fresh gradients, since the bases make those that they came from look sparser than they are.
        curvature = torch.zeros_like(matrix)
        for gradient in _sampled_gradients(network, weights, subset, generator):
            curvature += _rotated(rows.T, gradient, columns).square()
        precision = curvature + _prior_precision(curvature, _rotated(rows.T, matrix, columns))
        state = {"rows": rows, "columns": columns, "stddev": precision.rsqrt()}
        return {name: tensor.to(weights[0].device, torch.float32) for name, tensor in state.items()}

    def step(self, like: Sequence[Tensor], generator: torch.Generator) -> list[Tensor]:
        rows, columns, stddev = (self.state[name] for name in ("rows", "columns", "stddev"))
        matrix = _rotated(rows, stddev * normal_like(stddev, generator), columns.T)
        parts = matrix.split([weight[0].numel() for weight in like], 1)
        return [part.reshape(weight.shape).to(weight) for part, weight in zip(parts, like, strict=True)]
