"""A joint distribution from a user's own dropout network, or list of networks."""

import copy
from collections.abc import Callable, Iterable, Iterator
from typing import Any

import torch
from torch import Tensor, nn

from lrd.errors import LrdError, require_count
from lrd.gaussian import checks
from lrd.gaussian.distribution import LowRankGaussian
from lrd.posterior.base import Draw
from lrd.posterior.folding import fold
from lrd.posterior.stochastic import SeededDropout
from lrd.posterior.uncertainty import Rank, Uncertainty


def evaluating(network: Callable[[Tensor], Any]) -> Callable[[Tensor], Any]:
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


def _draws(outputs: Iterable[Any], noise_variance: float) -> Iterator[Draw]:
    checks.require_variances("noise_variance", checks.as_real("noise_variance", noise_variance))
    for output in outputs:
        mean, factor, diag = _parameters(output)
        yield Draw(mean, factor, diag + noise_variance)


def predict_dropout(
    network: nn.Module,
    x: Tensor,
    samples: int = 64,
    rank: Rank = 64,
    seed: int = 0,
    noise_variance: float = 0.0,
    *,
    exact: bool | None = None,
) -> Uncertainty:
    """MC dropout for one input `x`, without its batch axis.

    The network returns a mean, (mean, variance) or (mean, cov_factor, cov_diag). `noise_variance` is added
    to every entry, which gives a network that predicts only a mean a density. Dropout is on and all else,
    batch norm included, is in eval mode. The network and torch's global seed are left as they were.
    `rank` and `exact` are as in `Model.predict`.
    """
    require_count("samples", samples, 1)
    require_count("seed", seed)
    twin, x = evaluating(network), x.clone()

    def outputs() -> Iterator[Any]:
        generator, active = torch.Generator().manual_seed(seed), 0
        for _ in range(samples):
            with torch.no_grad(), SeededDropout(generator) as mode:
                output = twin(x[None].clone())
            active += mode.calls
            yield output
        if not active:
            raise LrdError(
                "the network ran no dropout (nn.Dropout, Dropout1d, 2d or 3d), "
                "so its samples would all be equal"
            )

    return fold(lambda: _draws(outputs(), noise_variance), samples, rank, exact=exact).low_rank


def predict_ensemble(
    networks: Iterable[Callable[[Tensor], Any]],
    x: Tensor,
    rank: Rank = 64,
    noise_variance: float = 0.0,
    *,
    exact: bool | None = None,
) -> Uncertainty:
    """One weight sample from each network, in eval mode; otherwise like `predict_dropout`."""
    twins, x = [evaluating(network) for network in networks], x.clone()
    if not twins:
        raise LrdError("wanted one or more networks, but got none")

    @torch.no_grad()
    def outputs() -> Iterator[Any]:
        for twin in twins:
            yield twin(x[None].clone())

    return fold(lambda: _draws(outputs(), noise_variance), len(twins), rank, exact=exact).low_rank
