"""A joint distribution from a user's own dropout network, or list of networks."""

import copy
import inspect
from collections.abc import Callable, Iterable, Sequence
from typing import Any

import torch
from torch import Tensor, nn
from torch.nn import functional
from torch.overrides import TorchFunctionMode

from lrd.combining import Uncertainty, combine
from lrd.errors import LrdError, require_count
from lrd.gaussian import checks
from lrd.gaussian.distribution import LowRankGaussian
from lrd.nn.stochastic import dropout

_SHARED_AXES = {
    functional.dropout: 0,
    functional.dropout1d: 1,
    functional.dropout2d: 2,
    functional.dropout3d: 3,
}


class _SeededDropout(TorchFunctionMode):
    """In this thread alone, makes every dropout call active and draws it from our generator."""

    def __init__(self, seed: int) -> None:
        super().__init__()
        self.generator = torch.Generator().manual_seed(seed)
        self.calls = 0

    def __torch_function__(self, func: Any, types: Any, args: Sequence[Any] = (), kwargs: Any = None) -> Any:
        if func not in _SHARED_AXES:
            return func(*args, **(kwargs or {}))
        call = inspect.signature(func).bind(*args, **(kwargs or {}))
        call.apply_defaults()
        x, rate = call.arguments["input"], call.arguments["p"]
        self.calls += rate > 0
        # dropout2d reads a 3D input as (N, C, L).
        shared_axes = (
            min(_SHARED_AXES[func], x.ndim - 2) if func is functional.dropout2d else _SHARED_AXES[func]
        )
        dropped = dropout(x, rate, self.generator, shared_axes)
        return x.copy_(dropped) if call.arguments["inplace"] else dropped


def _evaluating(network: Callable[[Tensor], Any]) -> Callable[[Tensor], Any]:
    """A twin in eval mode that shares the weights, so that the caller's own flags stay as they are."""
    if not isinstance(network, nn.Module):
        return network
    held = [
        value for module in network.modules() for value in vars(module).values() if isinstance(value, Tensor)
    ]
    shared = {id(tensor): tensor for tensor in (*network.parameters(), *network.buffers(), *held)}
    return copy.deepcopy(network, shared).eval()


def _parameters(output: Any) -> tuple[Tensor, Tensor, Tensor]:
    """(S,), (S, R) and (S,) from a network's output for a batch of one."""
    if isinstance(output, LowRankGaussian | torch.distributions.LowRankMultivariateNormal):
        output = output.loc, output.cov_factor, output.cov_diag
    parts = [output] if isinstance(output, Tensor) else output
    if not (
        isinstance(parts, list | tuple) and 1 <= len(parts) <= 3 and all(isinstance(p, Tensor) for p in parts)
    ):
        raise LrdError(
            "the network must return a mean, (mean, variance) or (mean, cov_factor, cov_diag), "
            f"not {type(output).__name__}"
        )
    mean = parts[0].flatten()
    factor = parts[1] if len(parts) == 3 else mean.new_zeros(len(mean), 0)
    diag = parts[-1].flatten() if len(parts) > 1 else torch.zeros_like(mean)
    if factor.shape[:-1].numel() != len(mean) or diag.shape != mean.shape:
        shapes = ", ".join(str(tuple(part.shape)) for part in parts)
        raise LrdError(
            f"the network returned shapes {shapes}; wanted S entries in each, and the factor's columns last"
        )
    return mean, factor.reshape(len(mean), factor.shape[-1]), diag


def _combine(
    outputs: Iterable[Any], rank: int | tuple[int, int] | None, noise_variance: float
) -> Uncertainty:
    checks.require_variances("noise_variance", checks.as_real("noise_variance", noise_variance))
    parameters = [_parameters(output) for output in outputs]
    if len(shapes := {tuple(factor.shape) for _, factor, _ in parameters}) != 1:
        raise LrdError(
            f"wanted one or more networks with outputs of one shape (S, R), but got {sorted(shapes)}"
        )
    means, factors, diags = map(torch.stack, zip(*parameters, strict=True))
    return combine(means, factors, diags + noise_variance, rank)


@torch.no_grad()
def predict_dropout(
    network: nn.Module,
    x: Tensor,
    samples: int = 64,
    rank: int | tuple[int, int] | None = 64,
    seed: int = 0,
    noise_variance: float = 0.0,
) -> Uncertainty:
    """MC dropout for one input `x`, without its batch axis.

    The network returns a mean, (mean, variance) or (mean, cov_factor, cov_diag). `noise_variance` is added
    to every entry, which gives a network that predicts only a mean a density. Dropout is on and all else,
    batch norm included, is in eval mode. The network and torch's global seed are left as they were.
    """
    require_count("samples", samples, 1)
    require_count("seed", seed)
    twin = _evaluating(network)
    with _SeededDropout(seed) as mode:
        outputs = [twin(x[None].clone()) for _ in range(samples)]
    if not mode.calls:
        raise LrdError(
            "the network ran no dropout (nn.Dropout, Dropout1d, 2d or 3d), so its samples would all be equal"
        )
    return _combine(outputs, rank, noise_variance)


@torch.no_grad()
def predict_ensemble(
    networks: Iterable[Callable[[Tensor], Any]],
    x: Tensor,
    rank: int | tuple[int, int] | None = 64,
    noise_variance: float = 0.0,
) -> Uncertainty:
    """One weight sample from each network, in eval mode; otherwise like `predict_dropout`."""
    return _combine((_evaluating(network)(x[None].clone()) for network in networks), rank, noise_variance)
