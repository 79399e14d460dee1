"""Weight uncertainty from the user's own trained modules: MC dropout, or an ensemble."""

from collections.abc import Callable, Iterable, Iterator, Sequence
from dataclasses import dataclass, field, replace
from typing import Any

import torch
from torch import Tensor, nn

from lrd.data.rows import as_tensor
from lrd.distributions import checks
from lrd.errors import LrdError
from lrd.families.frozen import as_the_network_takes
from lrd.families.outputs import covariance_in, prediction_in
from lrd.model import Model
from lrd.network import BaseNetwork
from lrd.nn.axes import Axes
from lrd.posterior.combining import Draw, Rank
from lrd.posterior.dropout_mode import SeededDropout, SeededRandomness, eval_copy, with_dropout_on
from lrd.posterior.methods import Ensemble, Posterior
from lrd.tasks import Task
from lrd.tasks.fitted import Fitted
from lrd.uncertainty import Uncertainty


def _mean_in(output: Any) -> Tensor:
    return checks.as_real("the network's output", prediction_in(output))


class WrappedNetwork(BaseNetwork):
    """A user's module or function, for outputs of any shape. `noise_variance` is added to every entry."""

    def __init__(self, task: Task, module: Callable[[Tensor], Any], noise_variance: float = 0.0) -> None:
        super().__init__(task)
        checks.require_variances("noise_variance", checks.as_real("noise_variance", noise_variance))
        self.module, self.noise_variance = eval_copy(module), noise_variance

    def forward(self, x: Tensor, generator: torch.Generator | None = None) -> Draw:
        return self.as_draw(self.module(as_the_network_takes(self.module, x)), len(x))

    def as_draw(self, output: Any, batch_size: int) -> Draw:
        mean, size = _mean_in(output), self.task.size
        if mean.numel() != batch_size * size:
            raise LrdError(f"the network gave {mean.numel() // batch_size} entries, but an output has {size}")
        mean = mean.reshape(batch_size, size)
        factor, diag = covariance_in(output, mean) or (mean.new_zeros(*mean.shape, 0), torch.zeros_like(mean))
        return Draw(mean, factor, diag + self.noise_variance)


@dataclass(frozen=True)
class _AnyShape(Task, kind="any-shape"):
    """The task of a module that has seen no example yet. One pass finds the shape of each input's output."""

    module: Callable[[Tensor], Any] = field(kw_only=True, repr=False)

    @classmethod
    def of(cls, module: Callable[[Tensor], Any]) -> "_AnyShape":
        return cls("any-shape", (1, cls.shortest_side, cls.shortest_side), 1, module=eval_copy(module))

    def is_batch(self, x: Any) -> bool:
        return isinstance(x, list | tuple)

    def checked(self, x: Any, device: torch.device) -> Tensor:
        return as_tensor("x", x).clone()

    def for_input(self, x: Tensor) -> Any:
        with torch.no_grad(), SeededRandomness(torch.Generator()):
            shape = _mean_in(self.module(as_the_network_takes(self.module, x[None]))).shape
        return Fitted.of(x, Axes.of(tuple(shape[1:] if shape[:1] == (1,) else shape)))


class _OwnDropout(Posterior):
    """Every random layer of a user's module is on, and draws from our generator."""

    method, max_samples = "dropout", None
    networks: Sequence[WrappedNetwork]

    def draws(self, x: Tensor, count: int, generator: torch.Generator) -> Iterator[Draw]:
        network, random_calls = self.networks[0], 0
        module = with_dropout_on(network.module)
        for _ in range(count):
            with SeededDropout(generator) as dropout, SeededRandomness(generator) as other:
                output = module(as_the_network_takes(module, x[None]))
            random_calls += dropout.calls + other.calls
            yield network.as_draw(output, 1)
        if not random_calls:
            hint = "; it is scripted or traced, and tracing in eval mode removes dropout"
            raise LrdError(
                "the network ran no dropout or other random layer, so its samples would all be equal"
                + (hint if isinstance(module, torch.jit.ScriptModule) else "")
            )


class _OwnEnsemble(Ensemble):
    method, max_samples = "ensemble", None

    def draws(self, x: Tensor, count: int, generator: torch.Generator) -> Iterator[Draw]:
        for network in self.networks[:count]:
            with SeededRandomness(generator):  # a variational layer draws even in eval mode
                drawn = network(x[None])
            yield drawn


def from_dropout(network: nn.Module, noise_variance: float = 0.0) -> Model:
    """A model that draws a network's weights by MC dropout. It takes one input, or a list as a batch.

    The network returns a mean, (mean, variance) or (mean, cov_factor, cov_diag). `noise_variance` is added
    to every entry, which gives a network that predicts only a mean a density. Dropout is on, also within
    attention, recurrent and stochastic depth layers, and all else, batch norm included, is in eval mode.
    A prediction's seed decides every random layer. The network and torch's global seed are left as they were.
    """
    return Model(_OwnDropout([WrappedNetwork(_AnyShape.of(network), network, noise_variance)]))


def from_ensemble(networks: Iterable[Callable[[Tensor], Any]], noise_variance: float = 0.0) -> Model:
    """A model with one weight sample from each network, in eval mode; otherwise like `from_dropout`."""
    if not (networks := list(networks)):
        raise LrdError("wanted one or more networks, but got none")
    task = _AnyShape.of(networks[0])
    return Model(_OwnEnsemble([WrappedNetwork(task, network, noise_variance) for network in networks]))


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
    """`from_dropout` and `predict` in one call, for one input without its batch axis. Its shape is (S,)."""
    return replace(
        from_dropout(network, noise_variance).predict(x, samples, rank, seed, exact=exact), task=None
    )


def predict_ensemble(
    networks: Iterable[Callable[[Tensor], Any]],
    x: Tensor,
    rank: Rank = 64,
    noise_variance: float = 0.0,
    *,
    exact: bool | None = None,
    seed: int = 0,
) -> Uncertainty:
    """The same for `from_ensemble`."""
    model = from_ensemble(networks, noise_variance)
    return replace(model.predict(x, len(model.networks), rank, seed, exact=exact), task=None)
