"""The model that `fit` starts from, left untrained: what Laplace and SWAG put beside a user's module."""

from dataclasses import asdict
from typing import cast

import torch
from torch import Tensor, nn

from lrd.data.rows import batches_in
from lrd.errors import LrdError
from lrd.families import outputs
from lrd.families.frozen import Frozen
from lrd.families.residual.components import likeliest_components, variance_floor
from lrd.families.residual.head import MeasuredHead
from lrd.families.residual.network import ResidualArchitecture, Stated
from lrd.families.residual.residuals import collect
from lrd.model import Model
from lrd.nn.axes import ChannelAxis
from lrd.storage import cards

_MOST_COLUMNS = 32
_MOST_QUANTITIES = 16  # so few outputs may each have a unit of their own, and borrow no floor from the others
_SPARE_NATS, _SMALLEST_SQUARED_SCORE = 0.15, 0.1


@torch.no_grad()
def _stated_by(frozen: Frozen, inputs: Tensor, targets: Tensor) -> Stated:
    """The second of a pair is a variance if it explains the errors about as well as one number does."""
    errors, variances = [], []
    for x, y in batches_in(inputs, targets):
        output = frozen.run(x)
        mean = frozen.mean_in(output, len(x), tuple(y.shape[1:])).reshape(len(x), -1)
        if (second := outputs.unnamed_map_in(output, mean)) is None:
            covariance = outputs.covariance_in(output, mean)
            return covariance and ("covariance" if covariance[0].numel() else "variances")
        error = y.reshape(mean.shape).cpu().double() - mean.cpu()
        errors.append(error[error.isfinite()])
        variances.append(second.cpu().double()[error.isfinite()])
    squares, variance = torch.cat(errors).square(), torch.cat(variances)
    if not (variance > 0).all():
        return None
    squared_score = (squares / variance).mean()
    excess_nats = (variance.log().mean() + squared_score - squares.mean().log() - 1) / 2
    if excess_nats > _SPARE_NATS or squared_score < _SMALLEST_SQUARED_SCORE:
        raise LrdError(
            "cannot tell whether the network's second output is a variance, as the squared errors are "
            f"{squared_score:.2g} times it on average, or do not follow it; {outputs.ADVICE}"
        )
    return "variances"


def measured_model(module: nn.Module, inputs: Tensor, targets: Tensor, channel_axis: ChannelAxis) -> Model:
    """Each entry's own noise, and as many of the errors' components as held-out examples support."""
    frozen = Frozen(module)
    data = collect(frozen, inputs, targets, channel_axis, fewest=2)
    stated = _stated_by(frozen, inputs, targets)
    components = likeliest_components(data.errors, data.folds, 0 if stated == "covariance" else _MOST_COLUMNS)
    architecture = ResidualArchitecture(rank=len(components.templates), width=0, stated=stated)
    network = architecture.build(data.task).eval()
    head = cast(MeasuredHead, network.errors)
    data.measure_into(head)
    head.stddev, head.templates, head.unexplained = components
    if data.task.size > _MOST_QUANTITIES:
        head.floor = variance_floor(data.errors)
    network.remember(frozen, data.probe)
    card = {"task": asdict(data.task), "architecture": architecture.to_json(), "data": data.record}
    return Model(architecture.posterior([network]), cards.as_stored(card))
