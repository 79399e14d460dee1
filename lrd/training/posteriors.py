"""Weight uncertainty for a network that is already trained: Laplace and SWAG."""

import math
from collections.abc import Iterator
from typing import Any

import torch
from torch import Tensor, nn

from lrd.data.rows import batches_in
from lrd.errors import LrdError
from lrd.fitted import FittedNetwork
from lrd.model import Model, Parts
from lrd.network import Network
from lrd.nn.axes import Axes
from lrd.nn.frozen import as_the_network_takes, first_array
from lrd.posterior import Draw, Laplace, Swag
from lrd.posterior.adapters import gaussian_parameters
from lrd.posterior.linearised import Batch, Linearised
from lrd.posterior.switching import evaluating
from lrd.tasks.fitted import Fitted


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


class OwnNetwork(Network):
    """A user's module, for outputs of any shape."""

    def __init__(self, task: Fitted, module: nn.Module) -> None:
        nn.Module.__init__(self)
        self.task, self.module, self.units, self.noise_variance = task, module, None, 0.0

    def forward(self, x: Tensor, generator: torch.Generator | None = None) -> Draw:
        output = self.module(as_the_network_takes(self.module, x))
        mean, factor, diag = gaussian_parameters(first_array(output) if isinstance(output, dict) else output)
        shape = (len(x), self.task.size)
        if len(mean) != math.prod(shape):
            raise LrdError(f"the network gave {len(mean) // len(x)} entries, but a target has {shape[1]}")
        return Draw(mean.view(shape), factor.unflatten(0, shape), diag.view(shape) + self.noise_variance)


def _own_model(kind: type[Linearised], module: nn.Module, inputs: Any, targets: Any) -> Model:
    if any(isinstance(part, torch.jit.ScriptModule) for part in module.modules()):
        raise LrdError("the network is scripted or traced, so its weights cannot be varied; pass the module")
    network, squares, count = None, 0.0, 0
    for x, y in batches_in(inputs, targets):
        network = network or OwnNetwork(Fitted.of(x[0], Axes.of(tuple(y.shape[1:]))), evaluating(module))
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
    return Model(Parts(network.task, kind), [network], {})


def _twin_model(kind: type[Linearised], model: Model) -> Model:
    if isinstance(model.networks[0], FittedNetwork):
        raise LrdError("a head from `lrd.fit` already describes all of the error; pass the network itself")
    if type(model) is not Model or model.method == "svi" or not model.task.has_real_targets:
        raise LrdError(f"{kind.method} is for networks with plain weights and real targets, not {model!r}")
    card = {key: value for key, value in model.card.items() if key != "calibration"}
    twin = Model(Parts(model.task, kind), model.networks[:1], card)
    twin.familiarity = model.familiarity  # it is judged by the same network's expected weights
    return twin


def _with_posterior(
    kind: type[Linearised], network: Any, inputs: Any, targets: Any, every_layer: bool
) -> Model:
    if isinstance(network, Model):
        model = _twin_model(kind, network)
    elif isinstance(network, nn.Module) and next(network.parameters(), None) is not None:
        inputs = list(inputs) if isinstance(inputs, Iterator) else inputs  # they are read twice
        model = _own_model(kind, network, inputs, targets)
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
