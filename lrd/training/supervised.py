"""The objective of any trunk and head: the task's own loss, on shuffled and augmented examples."""

from collections.abc import Iterator, Mapping, Sequence
from pathlib import Path
from typing import Any

import numpy as np
from torch import Tensor, nn
from torch.optim import Optimizer

from lrd.architecture import Architecture
from lrd.data.examples import Example
from lrd.model import Model
from lrd.network import BaseNetwork, Network
from lrd.nn.units import Units
from lrd.scoring.evaluation import spread
from lrd.storage import checkpoints
from lrd.training.objective import (
    AUGMENTATION,
    ORDER,
    WEIGHT_NOISE,
    RecipeObjective,
    TrainingData,
    generator_for,
    seed_for,
)
from lrd.training.optimisers import muon_and_adam

_WEIGHT_DECAY = 0.05
_EXAMPLES_FOR_UNITS = 256


def unstandardised_run(folder: Path) -> dict[str, Any] | None:
    """The run in `folder`, if it was begun on arrays in their own units. It must resume in that way."""
    run = checkpoints.run_in(folder)
    return None if run is None or run.get("data", {}).get("standardised") else run


class SupervisedObjective(RecipeObjective, trains=Architecture):
    network: Network

    def prepare(self, data: TrainingData) -> None:
        self.units = None
        if self.recipe.task.standardises and not unstandardised_run(self.folder):
            inputs = (x for x, _ in spread(self.examples, _EXAMPLES_FOR_UNITS))
            outputs = (y for _, y in spread(self.examples, _EXAMPLES_FOR_UNITS))
            self.units = Units.measured(inputs, outputs).to(self.device)
            self.run["data"]["standardised"] = True

    def start(self, member: int) -> nn.Module:
        self.network, self.member = self.new_network(), member
        self._epoch, self._order = -1, np.arange(0)
        return self.network

    def optimisers(self) -> list[Optimizer]:
        named = self.network.trunk.named_parameters()
        kernels = [weight for name, weight in named if weight.ndim == 4 and name.endswith("weight")]
        return muon_and_adam(self.network, kernels, self.recipe.learning_rate, _WEIGHT_DECAY)

    def _example_at(self, position: int) -> int:
        epoch, place = divmod(position, len(self.examples))
        if epoch != self._epoch:
            rng = np.random.default_rng(seed_for(self.seed, self.member, ORDER, epoch))
            self._epoch, self._order = epoch, rng.permutation(len(self.examples))
        return int(self._order[place])

    def batch(self, step: int) -> Example:
        x, y = self.examples.batch([self._example_at(position) for position in self.positions(step)])
        generator = generator_for(self.seed, self.member, AUGMENTATION, step, self.process)
        return self.recipe.task.training_batch(x, y, self.recipe.augmentation, generator)

    def loss(self, batch: Example, step: int) -> Tensor:
        recipe, (x, target) = self.recipe, batch
        if self.units is not None:
            x, target = self.units.standard_input(x), self.units.standard_target(target)
        output = self.network(x, generator_for(self.seed, self.member, WEIGHT_NOISE, step, self.process))
        variance = self.architecture.reference_variance
        loss = recipe.task.likelihood.loss(output, target, step / self.steps, recipe.schedule, variance)
        return loss + self.network.kl() / (len(self.examples) * target[0].numel())

    def trained(self, steps_done: int) -> BaseNetwork:
        self.network.units = self.units
        return self.network

    def model(self, networks: Sequence[BaseNetwork], card: Mapping[str, Any]) -> Model:
        model = super().model(networks, card)
        model.posterior.fit(self._in_order())
        return model

    def _in_order(self) -> Iterator[Example]:
        """One pass over the examples as (inputs, targets) batches, each read only when it is asked for."""
        count, size = len(self.examples), self.recipe.batch_size
        for start in range(0, count, size):
            x, y = self.examples.batch(range(start, min(start + size, count)))
            yield x.to(self.device), self.recipe.task.select(y).to(self.device)
