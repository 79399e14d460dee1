"""Weight uncertainty for the user's own trained modules: MC dropout, an ensemble, Laplace and SWAG."""

import math
from collections.abc import Callable, Iterable, Iterator, Sequence
from dataclasses import dataclass, field, replace
from typing import Any

import torch
from torch import Tensor, nn

from lrd.data.rows import as_tensor, batches_in
from lrd.distributions import checks
from lrd.distributions.gaussian import LowRankGaussian
from lrd.errors import LrdError
from lrd.families.frozen import as_the_network_takes, first_array
from lrd.model import Model
from lrd.network import BaseNetwork
from lrd.nn.axes import Axes
from lrd.posterior.combining import Draw, Rank
from lrd.posterior.dropout_mode import SeededDropout, SeededRandomness, eval_copy, with_dropout_on
from lrd.posterior.laplace import Laplace
from lrd.posterior.linearised import Batch, Linearised
from lrd.posterior.methods import Ensemble, Posterior
from lrd.posterior.swag import Swag
from lrd.tasks import Task
from lrd.tasks.fitted import Fitted
from lrd.uncertainty import Uncertainty


def _output_parts(output: Any) -> Sequence[Tensor]:
    """A network's output as a mean, (mean, variance) or (mean, cov_factor, cov_diag)."""
    if isinstance(output, LowRankGaussian | torch.distributions.LowRankMultivariateNormal):
        return output.loc, output.cov_factor, output.cov_diag
    if isinstance(output, dict) and ("out" in output or len(output) == 1):  # another item could be a variance
        output = first_array(output)
    parts = [output] if isinstance(output, Tensor) else output
    if not (
        isinstance(parts, list | tuple) and 1 <= len(parts) <= 3 and all(isinstance(p, Tensor) for p in parts)
    ):
        raise LrdError(
            "the network must return a mean, (mean, variance) or (mean, cov_factor, cov_diag), "
            f"not {type(output).__name__}"
        )
    return parts


class WrappedNetwork(BaseNetwork):
    """A user's module or function, for outputs of any shape. `noise_variance` is added to every entry."""

    can_be_linearised = True

    def __init__(self, task: Task, module: Callable[[Tensor], Any], noise_variance: float = 0.0) -> None:
        super().__init__(task)
        checks.require_variances("noise_variance", checks.as_real("noise_variance", noise_variance))
        self.module, self.noise_variance = eval_copy(module), noise_variance

    def forward(self, x: Tensor, generator: torch.Generator | None = None) -> Draw:
        return self.as_draw(self.module(as_the_network_takes(self.module, x)), len(x))

    def as_draw(self, output: Any, batch_size: int) -> Draw:
        parts, shape = _output_parts(output), (batch_size, self.task.size)
        mean = parts[0].flatten()
        factor = parts[1] if len(parts) == 3 else mean.new_zeros(len(mean), 0)
        diag = parts[-1].flatten() if len(parts) > 1 else torch.zeros_like(mean)
        if factor.shape[:-1].numel() != len(mean) or diag.shape != mean.shape:
            shapes = ", ".join(str(tuple(part.shape)) for part in parts)
            raise LrdError(
                f"the network returned shapes {shapes}; wanted S entries in each, "
                "and the factor's columns last"
            )
        if len(mean) != math.prod(shape):
            raise LrdError(
                f"the network gave {len(mean) // batch_size} entries, but an output has {shape[1]}"
            )
        factor = factor.reshape(*shape, factor.shape[-1])
        return Draw(mean.view(shape), factor, diag.view(shape) + self.noise_variance)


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
            shape = _output_parts(self.module(as_the_network_takes(self.module, x[None])))[0].shape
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


def fit_laplace(network: Model | nn.Module, inputs: Any, targets: Any = None) -> Model:
    """A model with Laplace's approximation over the last layer's weights. The mean stays as it is.

    Args:
        network: a `Model`, or a module that returns a mean, (mean, variance) or (mean, cov_factor,
            cov_diag). A mean alone is given the variance of its errors on these examples.
        inputs, targets: the examples that it was trained on, in any form that `fit` takes.
    """
    return _with_posterior(Laplace, network, inputs, targets, every_layer=False)


def fit_swag(
    network: Model | nn.Module, inputs: Any, targets: Any = None, *, every_layer: bool = False
) -> Model:
    """The same with SWAG, over the last layer or over `every_layer`. The mean is the averaged weights'."""
    return _with_posterior(Swag, network, inputs, targets, every_layer)


def _model_of_module(kind: type[Linearised], module: nn.Module, inputs: Any, targets: Any) -> Model:
    if any(isinstance(part, torch.jit.ScriptModule) for part in module.modules()):
        raise LrdError("the network is scripted or traced, so its weights cannot be varied; pass the module")
    network, squares, count = None, 0.0, 0
    for x, y in batches_in(inputs, targets):
        network = network or WrappedNetwork(Fitted.of(x[0], Axes.of(tuple(y.shape[1:]))), module)
        with torch.no_grad():
            mean, _, diag = network(x)[:3]
        if diag.any():
            break
        errors = y.reshape(mean.shape).double() - mean.cpu()
        squares, count = squares + float(errors.square().nansum()), count + int((~errors.isnan()).sum())
    else:
        if network is None or not 0 < squares < math.inf:
            raise LrdError("the network has no finite errors on these examples to take its noise from")
        network.noise_variance = squares / count
    return Model(kind([network]))


def _with_other_posterior(kind: type[Linearised], model: Model) -> Model:
    if not model.networks[0].can_be_linearised or model.method == "svi" or model.task.likelihood.has_labels:
        raise LrdError(
            f"{kind.method} is for networks with plain weights and real targets, not {model!r}. For a model "
            "from `lrd.fit`, pass the network itself"
        )
    card = {key: value for key, value in model.card.items() if not key.endswith("calibration")}
    variant = Model(kind(model.networks[:1]), card)
    variant.familiarity = model.familiarity  # it is judged by the same network's expected weights
    return variant


def _with_posterior(
    kind: type[Linearised], network: Any, inputs: Any, targets: Any, every_layer: bool
) -> Model:
    if isinstance(network, Model):
        model = _with_other_posterior(kind, network)
    elif isinstance(network, nn.Module) and next(network.parameters(), None) is not None:
        inputs = list(inputs) if isinstance(inputs, Iterator) else inputs  # they are read twice
        model = _model_of_module(kind, network, inputs, targets)
    else:
        raise LrdError(f"wanted a Model or a module with weights, not a {type(network).__name__}")
    task, device = model.task, model.device

    def batches() -> Iterator[Batch]:
        for x, y in batches_in(inputs, targets):
            checked = torch.stack([task.checked(one, device) for one in x])
            yield checked.to(device), torch.stack([task.checked_target(one) for one in y]).to(device)

    assert isinstance(model.posterior, Linearised)
    model.posterior.fit(batches(), every_layer)
    return model
