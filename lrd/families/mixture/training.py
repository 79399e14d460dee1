"""Training a mixture by hard EM: each example trains the one component that it is assigned to.

In hundreds of dimensions one component takes nearly all of an example's responsibility, so this bound is
close to the exact likelihood, at a small part of its cost.
"""

from collections.abc import Sequence

import torch
from torch import Tensor, nn
from torch.nn import functional
from torch.optim import AdamW, Optimizer

from lrd.data.examples import Examples
from lrd.distributions import density
from lrd.errors import LrdError
from lrd.families.mixture.layers import ComponentOutput
from lrd.families.mixture.network import MixtureArchitecture, MixtureNetwork
from lrd.network import BaseNetwork
from lrd.nn.head import VARIANCE_FLOOR
from lrd.nn.likelihood import low_rank_nll
from lrd.storage import checkpoints
from lrd.training.objective import ORDER, WEIGHT_NOISE, RecipeObjective, TrainingData, generator_for
from lrd.training.optimisers import ADAM_BETAS

_MEAN_WEIGHT, _ASSIGNMENT_WEIGHT = 4.0, 10.0
_WEIGHT_DECAY, _WARM_UP_STEPS = 0.05, 40
_CANDIDATES, _STEPS_BETWEEN_ASSIGNMENTS = 3, 750
_EXAMPLES_PER_PASS = 200
_CLUSTER_ITERATIONS, _ADDED_VARIANCE = 8, 1e-3


def likeliest_clusters(points: Tensor, count: int, kept: int) -> Tensor:
    """(N, `kept`): for each of (N, S) points, the likeliest of `count` clusters, best first.

    k-means comes first. Giving each cluster its own variances then sorts pictures by where they are blank,
    which is what the likelihood rewards most.
    """
    squares = points.square()
    means = points[torch.randperm(len(points))[:count]]
    variances = torch.ones_like(means)
    for iteration in range(2 * _CLUSTER_ITERATIONS):
        costs = squares @ variances.reciprocal().T - 2 * points @ (means / variances).T
        costs += (means.square() / variances + variances.log()).sum(1)
        members = functional.one_hot(costs.argmin(1), count).T.to(points)
        # The average point joins every cluster, so that none is empty.
        sizes = members.sum(1, keepdim=True) + 1
        means = (members @ points + points.mean(0)) / sizes
        if iteration + 1 >= _CLUSTER_ITERATIONS:
            variances = (members @ squares + squares.mean(0)) / sizes - means.square() + _ADDED_VARIANCE
    return costs.topk(min(kept, count), largest=False).indices


def _cost(components: ComponentOutput, targets: Tensor) -> Tensor:
    """Twice each example's NLL, less a constant."""
    distance, log_det, _ = density.terms(targets, components.logit.sigmoid(), *components[1:])
    return distance + log_det


class MixtureObjective(RecipeObjective, trains=MixtureArchitecture):
    """Holds all examples in memory, in one group for each of the architecture's labels."""

    architecture: MixtureArchitecture
    network: MixtureNetwork

    def prepare(self, data: TrainingData) -> None:
        recipe = self.recipe
        recipe.require_defaults("augmentation", "schedule")
        if recipe.exclude_digit in self.architecture.labels:
            raise LrdError(f"the digit {recipe.exclude_digit} is left out, so it cannot be one of the labels")
        by_label = [data.with_labels([label])["train"] for label in self.architecture.labels]
        self.groups: Sequence[Examples] = by_label or [self.examples]
        self.run["data"] = checkpoints.data_record(sum(self.groups, Examples()))

    def start(self, member: int) -> nn.Module:
        self.network, count, parts = self.new_network().cpu(), self.architecture.components, []
        for number, examples in enumerate(self.groups):
            if len(examples) < count:
                raise LrdError(f"{len(examples)} training examples are too few for {count} components")
            inputs, outputs = examples.batch(range(len(examples)))
            targets = self.recipe.task.select(outputs)
            candidates = likeliest_clusters(targets, count, _CANDIDATES) + number * count
            parts.append((self.network.visible_pixels(inputs), targets, candidates))
        pixels, targets, candidates = map(torch.cat, zip(*parts, strict=True))
        self.network.mixture_head.start_from(targets, candidates[:, 0])

        self.pixels, self.targets, self.candidates = self.fabric.to_device([pixels, targets, candidates])
        self.assigned = self.candidates[:, 0].clone()
        state = nn.ModuleDict({"mixture": self.network.to(self.device)})
        state.register_buffer("assigned", self.assigned)
        return state

    def optimisers(self) -> list[Optimizer]:
        weights, rate = self.network.parameters(), self.recipe.learning_rate
        return [AdamW(weights, rate, ADAM_BETAS, weight_decay=_WEIGHT_DECAY, fused=True)]

    def rate_share(self, step: int) -> float:
        return min((step + 1) / _WARM_UP_STEPS, 1, 1.5 * (1 - step / self.steps))

    def batch(self, step: int) -> Tensor:
        generator = generator_for(self.seed, ORDER, step)
        rows = torch.randint(len(self.targets), (self.recipe.batch_size,), generator=generator)
        return rows[self.process :: self.processes]

    def loss(self, batch: Tensor, step: int) -> Tensor:
        """Cross-entropy trains the means: it is least at the true one, and weighs faint pixels more."""
        head, targets, assigned = self.network.mixture_head, self.targets[batch], self.assigned[batch]
        noise = generator_for(self.seed, WEIGHT_NOISE, step, self.process)
        features = self.network.body(self.pixels[batch], noise)
        logit, factor, diag = head.components(features, assigned)
        assignment = functional.nll_loss(head.log_weights(features), assigned) / targets.shape[1]
        return (
            low_rank_nll(targets - logit.detach().sigmoid(), factor, diag)
            + _MEAN_WEIGHT * functional.binary_cross_entropy_with_logits(logit, targets)
            + _ASSIGNMENT_WEIGHT * assignment
        )

    @torch.no_grad()
    def after_step(self, steps_done: int) -> None:
        """Now and then, move each example to the likeliest of its candidate components."""
        is_due = steps_done % _STEPS_BETWEEN_ASSIGNMENTS == 0 and steps_done < self.steps
        if not is_due or self.architecture.components == 1:
            return
        head = self.network.mixture_head
        for rows in torch.arange(len(self.targets)).split(_EXAMPLES_PER_PASS):
            features, candidates = self.network.body(self.pixels[rows]), self.candidates[rows]
            costs = [_cost(head.components(features, which), self.targets[rows]) for which in candidates.T]
            self.assigned[rows] = candidates.gather(1, torch.stack(costs, 1).argmin(1, keepdim=True))[:, 0]

    @torch.no_grad()
    def trained(self, steps_done: int) -> BaseNetwork:
        """With each group's residual correlations, and rounded so that it is stored in half precision."""
        network, size = self.network, self.targets.shape[1]
        scatters = self.targets.new_zeros(len(self.groups), size, size)
        members = torch.arange(len(self.targets)).split([len(group) for group in self.groups])
        for scatter, own in zip(scatters, members, strict=True):
            for rows in own.split(_EXAMPLES_PER_PASS):
                features = network.body(self.pixels[rows])
                logit, factor, diag = network.mixture_head.components(features, self.assigned[rows])
                variance = diag - 0.9 * VARIANCE_FLOOR + factor.square().sum(-1)
                # Half standardised: raw residuals ignore faint pixels, and outliers dominate z-scores.
                residuals = (self.targets[rows] - logit.sigmoid()) / variance**0.25
                scatter.addmm_(residuals.T, residuals)
        network.wide.fit(scatters)
        return network.half().float()
