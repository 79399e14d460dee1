"""The optimisers that the convolutional families share."""

from collections.abc import Iterable, Sequence
from typing import Any

import torch
from torch import Tensor, nn
from torch.optim import AdamW, Optimizer

ADAM_BETAS = (0.9, 0.95)
_NEWTON_SCHULZ = (3.4445, -4.7750, 2.0315)
_MOMENTUM = 0.9


def _orthogonalise(matrix: Tensor) -> Tensor:
    """Push every singular value towards 1."""
    if matrix.shape[0] > matrix.shape[1]:
        return _orthogonalise(matrix.T).T
    linear, cubic, quintic = _NEWTON_SCHULZ
    matrix = matrix / (matrix.norm() + 1e-12)
    for _ in range(5):
        square = matrix @ matrix.T
        matrix = linear * matrix + (cubic * square + quintic * square @ square) @ matrix
    return matrix


class Muon(Optimizer):
    """Momentum, orthogonalised before it is applied (Jordan et al., 2024).

    Steps are scaled to the size of AdamW's, so that the two can share a learning rate. `torch.optim.Muon`
    takes no convolutions, and works in bfloat16, which most CPUs emulate slowly.
    """

    def __init__(self, weights: Iterable[Tensor], lr: float, weight_decay: float) -> None:
        super().__init__(weights, {"lr": lr, "weight_decay": weight_decay})

    @torch.no_grad()
    def step(self, closure: Any = None) -> None:  # type: ignore[override]
        for group in self.param_groups:
            for weight in group["params"]:
                if weight.grad is None:  # frozen, or unused in this step
                    continue
                momentum = self.state[weight].setdefault("momentum", torch.zeros_like(weight))
                momentum.lerp_(weight.grad, 1 - _MOMENTUM)
                update = _orthogonalise(weight.grad.lerp(momentum, _MOMENTUM).flatten(1))
                weight.mul_(1 - group["lr"] * group["weight_decay"])
                weight.sub_(update.reshape(weight.shape), alpha=group["lr"] * 0.2 * max(update.shape) ** 0.5)


def muon_and_adam(
    network: nn.Module, matrices: Sequence[Tensor], learning_rate: float, weight_decay: float
) -> list[Optimizer]:
    """Muon for the `matrices`, and AdamW for the network's other weights. Frozen ones are left out."""
    matrices = [weight for weight in matrices if weight.requires_grad]
    others = [w for w in network.parameters() if w.requires_grad and not any(w is m for m in matrices)]
    adam = AdamW(others, learning_rate, ADAM_BETAS, weight_decay=0)
    return [Muon(matrices, learning_rate, weight_decay), adam] if matrices else [adam]
