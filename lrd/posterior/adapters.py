"""A joint distribution from a user's own dropout network, or list of networks."""

from collections.abc import Callable, Iterable, Iterator
from typing import Any

import torch
from torch import Tensor, nn

from lrd.distributions import checks
from lrd.distributions.gaussian import LowRankGaussian
from lrd.errors import LrdError, require_count
from lrd.posterior.base import Draw
from lrd.posterior.folding import fold
from lrd.posterior.stochastic import SeededDropout
from lrd.posterior.switching import SeededRandomness, evaluating, with_dropout_on
from lrd.posterior.uncertainty import Rank, Uncertainty


def gaussian_parameters(output: Any) -> tuple[Tensor, Tensor, Tensor]:
    """(S,), (S, R) and (S,) from a network's output, with all the entries of its batch in one row."""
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
        mean, factor, diag = gaussian_parameters(output)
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
    to every entry, which gives a network that predicts only a mean a density. Dropout is on, also within
    attention, recurrent and stochastic depth layers, and all else, batch norm included, is in eval mode.
    `seed` decides every random layer's draws. The network and torch's global seed are left as they were.
    `rank` and `exact` are as in `Model.predict`.
    """
    require_count("samples", samples, 1)
    require_count("seed", seed)
    twin, x = with_dropout_on(network), x.clone()

    def outputs() -> Iterator[Any]:
        generator, active = torch.Generator().manual_seed(seed), 0
        for _ in range(samples):
            with torch.no_grad(), SeededDropout(generator) as dropout, SeededRandomness(generator) as other:
                output = twin(x[None].clone())
            active += dropout.calls + other.calls
            yield output
        if not active:
            hint = "; it is scripted or traced, and tracing in eval mode removes dropout"
            raise LrdError(
                "the network ran no dropout or other random layer, so its samples would all be equal"
                + (hint if isinstance(network, torch.jit.ScriptModule) else "")
            )

    return fold(lambda: _draws(outputs(), noise_variance), samples, rank, exact=exact).low_rank


def predict_ensemble(
    networks: Iterable[Callable[[Tensor], Any]],
    x: Tensor,
    rank: Rank = 64,
    noise_variance: float = 0.0,
    *,
    exact: bool | None = None,
    seed: int = 0,
) -> Uncertainty:
    """One weight sample from each network, in eval mode; otherwise like `predict_dropout`."""
    require_count("seed", seed)
    twins, x = [evaluating(network) for network in networks], x.clone()
    if not twins:
        raise LrdError("wanted one or more networks, but got none")

    @torch.no_grad()
    def outputs() -> Iterator[Any]:
        generator = torch.Generator().manual_seed(seed)
        for twin in twins:
            with SeededRandomness(generator):  # a variational layer draws even in eval mode
                output = twin(x[None].clone())
            yield output

    return fold(lambda: _draws(outputs(), noise_variance), len(twins), rank, exact=exact).low_rank
