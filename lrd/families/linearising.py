"""Laplace and SWAG for a trained model, or for a user's own module."""

from collections.abc import Iterator
from typing import Any

import torch
from torch import nn

from lrd.data.rows import batches_in
from lrd.data.signature import read_examples
from lrd.errors import LrdError
from lrd.families.residual.measuring import measured_model
from lrd.families.wrapped import WrappedNetwork
from lrd.model import Model
from lrd.posterior.laplace import Laplace
from lrd.posterior.linearised import Batch, Linearised, Subset
from lrd.posterior.swag import Swag


def fit_laplace(network: Model | nn.Module, inputs: Any, targets: Any = None) -> Model:
    """A model with Laplace's approximation over the last layer's weights. The mean stays as it is.

    `network` is a `Model`, or a module that returns a mean, (mean, variance) or (mean, cov_factor, cov_diag).
    `inputs` and `targets` are the examples that it was trained on, in any form that `fit` takes, of which up
    to 2,048 are used. What a module leaves unstated of its errors' covariance is measured on them.
    """
    return _with_posterior(Laplace, network, inputs, targets, every_layer=False)


def fit_swag(
    network: Model | nn.Module, inputs: Any, targets: Any = None, *, every_layer: bool = False
) -> Model:
    """A model with SWAG over the last layer, or over `every_layer`. The mean is the averaged weights'.

    `network`, `inputs` and `targets` are as for `fit_laplace`.
    """
    return _with_posterior(Swag, network, inputs, targets, every_layer)


def _checked_batches(model: Model, inputs: Any, targets: Any) -> Iterator[Batch]:
    task, device = model.task, model.device
    for x, y in batches_in(read_examples(inputs, targets, known=model.signature)[1]):
        checked = torch.stack([task.checked(one, device) for one in x])
        yield checked.to(device), torch.stack([task.checked_target(one) for one in y]).to(device)


@torch.inference_mode(False)
def _with_posterior(
    kind: type[Linearised], network: Any, inputs: Any, targets: Any, every_layer: bool
) -> Model:
    if isinstance(network, Model) and isinstance(wrapped := network.networks[0], WrappedNetwork):
        if network.task.likelihood.has_labels:
            raise LrdError(f"beside logits, {kind.method} takes a model from lrd.fit with logits=True")
        network = wrapped.users_network
    if isinstance(network, Model):
        if network.method == "svi":
            raise LrdError(f"{kind.method} is for plain weights, not {network!r}")
        network.networks[0].differentiable()  # refused before the data is read
        model, subset = network, Subset.of(_checked_batches(network, inputs, targets))
    elif isinstance(network, nn.Module) and next(network.parameters(), None) is not None:
        signature, pairs = read_examples(inputs, targets, network)
        subset = Subset.of(batches_in(pairs))
        model = measured_model(
            signature.around(network), subset.inputs, subset.targets, signature.channel_axis
        )
        model.card = {**model.card, **signature.for_card()}
    else:
        raise LrdError(f"wanted a Model or a module with weights, not a {type(network).__name__}")
    posterior = kind(model.networks[:1])
    posterior.fit_to(subset, every_layer)

    # A calibration holds only for the weight samples that it was made with, or for none.
    drew_weights = model.card.get("architecture", {}).get("method") != "none"
    stale = [key for key in model.card if drew_weights and "calibration" in key]
    variant = Model(posterior, {key: value for key, value in model.card.items() if key not in stale})
    variant.familiarity = model.familiarity  # it is judged by the same network's expected weights
    return variant
