"""Training a mixture by hard EM: each example trains the one component that it is assigned to.

In hundreds of dimensions one component takes nearly all of an example's responsibility, so this bound is
close to the exact likelihood, at a small part of its cost.
"""

from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Any, NamedTuple

import torch
from torch import Tensor
from torch.nn import functional
from tqdm import tqdm

from lrd.data.examples import Examples
from lrd.data.options import ReadOptions
from lrd.errors import LrdError
from lrd.mixtures import MixtureArchitecture, MixtureNetwork
from lrd.model import Model
from lrd.nn.head import VARIANCE_FLOOR
from lrd.nn.likelihood import low_rank_nll
from lrd.nn.mixture_head import Components
from lrd.storage import runs
from lrd.storage.models import write_model
from lrd.tasks.opening import open_data
from lrd.training.batches import INITIALISATION, ORDER, seed_for
from lrd.training.clustering import likeliest_clusters
from lrd.training.recipes import Recipe

_MEAN_WEIGHT, _ASSIGNMENT_WEIGHT = 4.0, 10.0
_WEIGHT_DECAY, _WARM_UP_STEPS = 0.05, 40
_CANDIDATES, _STEPS_BETWEEN_ASSIGNMENTS = 3, 750
_EXAMPLES_PER_PASS = 200


class _Data(NamedTuple):
    """All examples, in memory."""

    pixels: Tensor
    targets: Tensor
    candidates: Tensor
    """(N, 3): the components that each example may be assigned to."""


def labelled_examples(
    recipe: Recipe, paths: Sequence[Path], stated: ReadOptions | None = None
) -> list[Examples]:
    """The training examples of each of the architecture's labels, or all as one group if it has none."""
    assert isinstance(recipe.architecture, MixtureArchitecture)
    if recipe.exclude_digit in recipe.architecture.labels:
        raise LrdError(f"the digit {recipe.exclude_digit} is left out, so it cannot be one of the labels")
    choices: list[list[int] | None] = [[label] for label in recipe.architecture.labels]
    return [open_data(paths, recipe.task, digits, stated)["train"] for digits in choices or [recipe.digits]]


def _clustered(network: MixtureNetwork, groups: Sequence[Examples], components: int) -> _Data:
    parts = []
    for number, examples in enumerate(groups):
        if len(examples) < components:
            raise LrdError(f"{len(examples)} training examples are too few for {components} components")
        inputs, outputs = examples.batch(range(len(examples)))
        targets = network.task.select(outputs)
        candidates = likeliest_clusters(targets, components, _CANDIDATES) + number * components
        parts.append((network.visible_pixels(inputs), targets, candidates))
    return _Data(*map(torch.cat, zip(*parts, strict=True)))


def _cost(components: Components, targets: Tensor) -> Tensor:
    """Twice each example's NLL, less a constant. Float32 is enough to choose between components."""
    whiten = components.cov_diag.rsqrt()
    columns, residual = (
        components.cov_factor.mT * whiten[:, None],
        (targets - components.logit.sigmoid()) * whiten,
    )
    lower = torch.linalg.cholesky(columns @ columns.mT + torch.eye(columns.shape[1], device=columns.device))
    explained = torch.linalg.solve_triangular(lower, columns @ residual[..., None], upper=False)
    log_det = 2 * lower.diagonal(dim1=1, dim2=2).log().sum(1) + components.cov_diag.log().sum(1)
    return residual.square().sum(1) - explained.square().sum((1, 2)) + log_det


@torch.no_grad()
def _reassigned(network: MixtureNetwork, data: _Data) -> Tensor:
    best = []
    for pixels, targets, candidates in zip(*(part.split(_EXAMPLES_PER_PASS) for part in data), strict=True):
        features = network.body(pixels)
        costs = [_cost(network.mixture_head.components(features, which), targets) for which in candidates.T]
        best.append(candidates.gather(1, torch.stack(costs, 1).argmin(1, keepdim=True))[:, 0])
    return torch.cat(best)


def _loss(network: MixtureNetwork, features: Tensor, targets: Tensor, assigned: Tensor) -> Tensor:
    """Cross-entropy trains the means. It is least at the true mean, and minds faint pixels more than MSE."""
    logit, factor, diag = network.mixture_head.components(features, assigned)
    return (
        low_rank_nll(targets - logit.detach().sigmoid(), factor, diag)
        + _MEAN_WEIGHT * functional.binary_cross_entropy_with_logits(logit, targets)
        + _ASSIGNMENT_WEIGHT
        / targets.shape[1]
        * functional.nll_loss(network.mixture_head.log_weights(features), assigned)
    )


@torch.no_grad()
def _fit_correlations(
    network: MixtureNetwork, data: _Data, assigned: Tensor, groups: Sequence[Examples]
) -> None:
    size = data.targets.shape[1]
    scatters = data.targets.new_zeros(len(groups), size, size)
    for scatter, members in zip(
        scatters, torch.arange(len(assigned)).split(list(map(len, groups))), strict=True
    ):
        for rows in members.split(_EXAMPLES_PER_PASS):
            logit, factor, diag = network.mixture_head.components(
                network.body(data.pixels[rows]), assigned[rows]
            )
            variance = diag - 0.9 * VARIANCE_FLOOR + factor.square().sum(-1)
            # Half standardised: raw residuals would ignore faint pixels, and z-scores be ruled by outliers.
            residuals = (data.targets[rows] - logit.sigmoid()) / variance**0.25
            scatter.addmm_(residuals.T, residuals)
    network.wide.fit(scatters)


def _trained(recipe: Recipe, groups: Sequence[Examples], device: torch.device) -> MixtureNetwork:
    architecture = recipe.architecture
    assert isinstance(architecture, MixtureArchitecture)
    with torch.random.fork_rng([]):
        torch.manual_seed(seed_for(recipe.seed, INITIALISATION))
        network = architecture.build(recipe.task)
        data = _clustered(network, groups, architecture.components)
        network.mixture_head.start_from(data.targets, data.candidates[:, 0])
    network, data = network.to(device), _Data._make(part.to(device) for part in data)
    optimiser = torch.optim.AdamW(
        network.parameters(), betas=(0.9, 0.95), weight_decay=_WEIGHT_DECAY, fused=True
    )
    generator, assigned = torch.Generator().manual_seed(seed_for(recipe.seed, ORDER)), data.candidates[:, 0]

    for step in tqdm(range(recipe.steps), "mixture", unit="step", mininterval=2):
        if step and step % _STEPS_BETWEEN_ASSIGNMENTS == 0 and architecture.components > 1:
            assigned = _reassigned(network, data)
        rows = torch.randint(len(assigned), (recipe.batch_size,), generator=generator)
        loss = _loss(network, network.body(data.pixels[rows], generator), data.targets[rows], assigned[rows])
        optimiser.zero_grad()
        loss.backward()
        if not (loss.detach() + torch.nn.utils.clip_grad_norm_(network.parameters(), 1.0)).isfinite():
            raise LrdError(f"the loss is not finite at step {step + 1}. Try a lower learning rate")
        share = min((step + 1) / _WARM_UP_STEPS, 1, 1.5 * (1 - step / recipe.steps))
        optimiser.param_groups[0]["lr"] = recipe.learning_rate * share
        optimiser.step()
    _fit_correlations(network, data, assigned, groups)
    return network


def train_mixture(
    recipe: Recipe, groups: Sequence[Examples], folder: Path, device: torch.device, details: Mapping[str, Any]
) -> None:
    """Train into `folder`, unless it holds this run's model. It takes minutes, and keeps no checkpoints."""
    for name in ("augmentation", "schedule"):
        if getattr(recipe, name) != getattr(Recipe, name):
            raise LrdError(f"a mixture has no setting {name}")
    run = recipe.to_json() | {"data": runs.about(sum(groups, Examples()))}
    if not runs.is_finished(folder, run):
        model = Model(recipe, [_trained(recipe, groups, device).half()], {})
        write_model(folder, model, {**run, **details, "data": {**details.get("data", {}), **run["data"]}})
