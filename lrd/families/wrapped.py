"""Weight uncertainty from the user's own trained modules: MC dropout, or an ensemble."""

import copy
from collections.abc import Callable, Iterable, Iterator, Sequence
from dataclasses import asdict, dataclass, replace
from pathlib import Path
from typing import Any, Self

import torch
from torch import Tensor, nn

from lrd.architecture import Architecture
from lrd.data.rows import as_tensor
from lrd.data.signature import Signature, unwrapped
from lrd.distributions import checks
from lrd.errors import LrdError
from lrd.families.frozen import output_for
from lrd.families.outputs import covariance_in, prediction_in
from lrd.model import Model
from lrd.network import BaseNetwork
from lrd.nn.axes import Axes, ChannelAxis
from lrd.posterior.combining import Draw, Rank
from lrd.posterior.dropout_mode import SeededDropout, SeededRandomness, eval_copy, with_dropout_on
from lrd.posterior.methods import Ensemble, Posterior
from lrd.storage import cards
from lrd.tasks import Task
from lrd.tasks.arrays import Regression
from lrd.tasks.fitted import Fitted, FittedMasks
from lrd.tasks.likelihoods import CategoricalLikelihood
from lrd.uncertainty import Uncertainty

_WEIGHTS_TOLERANCE = 1e-3  # more than half precision's rounding


class _AnyShape(Regression, kind="any-shape"):
    """Stands in until an input comes, as one pass of the network then finds the shape of its output."""

    def is_batch(self, x: Any) -> bool:
        return False  # the model's signature tells

    def checked(self, x: Any, device: torch.device) -> Tensor:
        return as_tensor("x", x).clone()


class _AnyLabels(_AnyShape, kind="any-labels"):
    likelihood = CategoricalLikelihood()


def _mean_in(output: Any) -> Tensor:
    return checks.as_real("the network's output", prediction_in(output))


def _fingerprint(network: Callable[..., Any]) -> Tensor:
    """Each weight's norm, by which `load` tells one module from another."""
    weights = network.parameters() if isinstance(network, nn.Module) else ()
    return torch.tensor([0.0, *(float(weight.detach().float().norm()) for weight in weights)], device="cpu")


class WrappedNetwork(BaseNetwork):
    """A user's module or function, which is not stored. `noise_variance` is added to every entry."""

    module: Callable[[Tensor], Any]
    fingerprint: Tensor
    _channel_axis: ChannelAxis = "auto"

    def __init__(self, task: Task, noise_variance: float) -> None:
        super().__init__(task)
        checks.require_variances("noise_variance", torch.tensor(noise_variance, device="cpu"))
        self.noise_variance = noise_variance
        self.register_buffer("fingerprint", torch.zeros(0))

    def make_room_for(self, weights: Any) -> None:
        self.fingerprint = torch.empty_like(weights["fingerprint"])

    def state_dict(self, *arguments: Any, **options: Any) -> Any:
        return {"fingerprint": self.fingerprint}

    def attach(self, network: Callable[..., Any] | None = None, trunk: Path | str | None = None) -> None:
        super().attach(trunk=trunk)
        if not callable(network):
            raise LrdError(
                "this model needs your own modules or functions; give them, as in lrd.load(folder, network=…)"
            )
        stored, found = self.fingerprint, _fingerprint(network)
        if len(stored) and not (stored.shape == found.shape and stored.allclose(found, _WEIGHTS_TOLERANCE)):
            raise LrdError(
                "this is not the network that the model was saved with, or not in its order; load its weights"
            )
        self.module, self.fingerprint = eval_copy(network), found

    @property
    def users_network(self) -> Callable[..., Any]:
        return unwrapped(self.module)

    def taking(self, signature: Signature) -> Self:
        view = copy.copy(self)
        view._modules = {}  # or setting the module would change the original too
        view.module, view._channel_axis = signature.around(self.users_network), signature.channel_axis
        return view

    @torch.no_grad()
    def task_for(self, x: Tensor, max_pixels: int | None = None) -> Task:
        super().task_for(x, max_pixels)  # which refuses max_pixels
        with SeededRandomness(torch.Generator()):
            shape = tuple(_mean_in(output_for(self.module, x[None])).shape)
        shape = shape[1:] if shape[:1] == (1,) else shape
        if not self.task.likelihood.has_labels:
            return Fitted.of(x, Axes.of(shape, self._channel_axis))
        return FittedMasks.beside(x, torch.zeros(shape[1:] if len(shape) > 2 else shape), shape, None)

    def forward(self, x: Tensor, generator: torch.Generator | None = None) -> Draw:
        return self.as_draw(output_for(self.module, x), len(x))

    def novelty_features(self, x: Tensor) -> dict[str, Tensor]:
        return BaseNetwork.novelty_features(self.for_task(self.task_for(x[0])), x)

    def as_draw(self, output: Any, batch_size: int) -> Draw:
        mean, size = _mean_in(output), self.task.size
        if mean.numel() != batch_size * size:
            raise LrdError(f"the network gave {mean.numel() // batch_size} entries, but an output has {size}")
        mean = mean.reshape(batch_size, size)
        factor, diag = covariance_in(output, mean) or (mean.new_zeros(*mean.shape, 0), torch.zeros_like(mean))
        return Draw(mean, factor, diag + self.noise_variance)


class _OwnDropout(Posterior):
    """Every random layer of a user's module is on, and draws from our generator."""

    method, max_samples = "dropout", None
    networks: Sequence[WrappedNetwork]

    def draws(self, x: Tensor, count: int, generator: torch.Generator) -> Iterator[Draw]:
        network, random_calls = self.networks[0], 0
        module = with_dropout_on(network.module)
        for _ in range(count):
            with SeededDropout(generator) as dropout, SeededRandomness(generator) as other:
                output = output_for(module, x[None])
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


@dataclass(frozen=True, kw_only=True)
class WrappedArchitecture(Architecture, family="wrapped"):
    noise_variance: float = 0.0
    count: int = 1
    """Of the networks."""

    def build(self, task: Task) -> WrappedNetwork:
        return WrappedNetwork(task, self.noise_variance)

    @property
    def posterior(self) -> type[Posterior]:
        return _OwnDropout if self.method == "dropout" else _OwnEnsemble

    @property
    def network_count(self) -> int:
        return self.count


def _model_of(modules: list[Any], method: str, noise_variance: float, logits: bool) -> Model:
    if others := [module for module in modules if not callable(module)]:
        raise LrdError(f"a network must be a module or a function, not a {type(others[0]).__name__}")
    task = Task("any-labels" if logits else "any-shape", (1, Task.shortest_side, Task.shortest_side), 1)
    architecture = WrappedArchitecture(
        method=method, noise_variance=float(noise_variance), count=len(modules)
    )
    networks = [architecture.build(task) for _ in modules]
    for network, module in zip(networks, modules, strict=True):
        network.attach(module)
    card = cards.as_stored({"task": asdict(task), "architecture": architecture.to_json()})
    return Model(architecture.posterior(networks), card)


def from_dropout(network: nn.Module, noise_variance: float = 0.0, *, logits: bool = False) -> Model:
    """A model that draws the weights of your own `network` by MC dropout, and leaves it as it was.

    The network returns a mean, (mean, variance) or (mean, cov_factor, cov_diag); or with `logits`, those of a
    mask or of (C, ...) classes. `noise_variance` is added to every entry, which gives a network that predicts
    only a mean a density. Without it, `calibrated` measures one. Dropout is on, also within attention,
    recurrent and stochastic depth layers, and all else, batch norm included, is in eval mode. A prediction's
    seed decides every random layer.
    """
    return _model_of([network], "dropout", noise_variance, logits)


def from_ensemble(
    networks: Iterable[Callable[..., Any]], noise_variance: float = 0.0, *, logits: bool = False
) -> Model:
    """A model with one weight sample from each of your own `networks`, in eval mode.

    What they return, `noise_variance` and `logits` are as for `from_dropout`.
    """
    if callable(networks) and not isinstance(networks, nn.ModuleList):  # a Sequential would give its layers
        raise LrdError("an ensemble is a list of networks, but this is one network")
    if not (networks := list(networks)):
        raise LrdError("wanted one or more networks, but got none")
    return _model_of(networks, "ensemble", noise_variance, logits)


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
    """`from_dropout(network, noise_variance)` and its `predict` in one call, with a result of shape (S,).

    `x` is one input, and `samples`, `rank`, `seed` and `exact` are as for `Model.predict`.
    """
    return replace(
        from_dropout(network, noise_variance).predict(x, samples, rank, seed, exact=exact),
        task=None,
        field=None,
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
    """`from_ensemble(networks, noise_variance)` and its `predict` in one call, with a result of shape (S,).

    `x` is one input, and `rank`, `exact` and `seed` are as for `Model.predict`.
    """
    model = from_ensemble(networks, noise_variance)
    return replace(model.predict(x, len(model.networks), rank, seed, exact=exact), task=None, field=None)
