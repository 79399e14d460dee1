"""What the training loop asks of a family: a network, batches, a loss and optimisers."""

from collections.abc import Callable, Collection, Mapping, Sequence
from functools import partial
from pathlib import Path
from typing import TYPE_CHECKING, Any, ClassVar, NamedTuple

import numpy as np
import torch
from torch import Tensor, nn
from torch.optim import Optimizer

from lrd.architecture import Architecture
from lrd.data.examples import Splits
from lrd.data.options import ReadOptions
from lrd.errors import LrdError
from lrd.model import Model
from lrd.network import BaseNetwork
from lrd.storage import checkpoints
from lrd.tasks.opening import open_data
from lrd.training.recipes import Recipe

if TYPE_CHECKING:
    from lightning_fabric import Fabric

INITIALISATION, ORDER, AUGMENTATION, WEIGHT_NOISE = range(4)
"""What a seed is for. Each use gets a stream of its own."""
_WARM_UP_STEPS = 20
_OBJECTIVES: dict[type, type["RecipeObjective"]] = {}


def seed_for(*keys: int) -> int:
    return int(np.random.SeedSequence(keys).generate_state(1)[0])


def generator_for(*keys: int) -> torch.Generator:
    return torch.Generator().manual_seed(seed_for(*keys))


class Objective:
    """One run's training. Its batches and noise follow from the step alone, so it can resume anywhere."""

    advice: ClassVar[str] = "Try a lower learning rate"
    """For a loss that is not finite."""

    run: dict[str, Any]
    """The sections of the model's card that must not change between a run and its resumption."""
    network: BaseNetwork
    """The one being trained."""

    def __init__(self, architecture: Architecture, steps: int, seed: int, fabric: "Fabric") -> None:
        self.architecture, self.steps, self.seed = architecture, steps, seed
        self.fabric, self.device = fabric, fabric.device
        self.process, self.processes = fabric.global_rank, fabric.world_size
        self.attachments: dict[str, Any] = {}
        """What `load` needs beside the model's folder."""

    def __getstate__(self) -> dict[str, Any]:
        """The processes that read batches need no Fabric, and its launcher cannot be sent to them."""
        return {**vars(self), "fabric": None}

    def start(self, member: int) -> nn.Module:
        """Build `network` under torch's global seed, and return the module that a checkpoint stores."""
        raise NotImplementedError

    def optimisers(self) -> list[Optimizer]:
        raise NotImplementedError

    def batch(self, step: int) -> Any:
        """This process's share of a step's examples. A worker process may call this ahead of time."""
        raise NotImplementedError

    def loss(self, batch: Any, step: int) -> Tensor:
        raise NotImplementedError

    def rate_share(self, step: int) -> float:
        """The share of the peak learning rate. It warms up, holds, and falls to zero over the second half."""
        return min((step + 1) / _WARM_UP_STEPS, 1, 2 - 2 * (step / self.steps))

    def after_step(self, steps_done: int) -> None:
        """Called once the weights have been updated."""

    def stops_early(self) -> bool:
        return False

    def trained(self, steps_done: int) -> BaseNetwork:
        """The network as the model is to have it."""
        return self.network

    def model(self, networks: Sequence[BaseNetwork], card: Mapping[str, Any]) -> Model:
        """The model of the trained networks, with whatever is fitted after training."""
        return Model(self.architecture.posterior(networks), card)

    def clean_up(self) -> None:
        """Remove what it wrote for itself, once the model is saved."""


class TrainingData(NamedTuple):
    splits: Splits
    with_labels: Callable[[Collection[int]], Splits]
    """Opens the same paths again for some labels of an idx data set."""

    @classmethod
    def at(cls, paths: Sequence[Path], recipe: Recipe, options: ReadOptions | None = None) -> "TrainingData":
        with_labels = partial(open_data, paths, recipe.task, options=options)
        return cls(with_labels(recipe.digits), with_labels)


class RecipeObjective(Objective):
    """Trains a `Recipe`. `class Mine(RecipeObjective, trains=MyArchitecture)` serves that architecture."""

    def __init_subclass__(cls, trains: type[Architecture], **keywords: Any) -> None:
        super().__init_subclass__(**keywords)
        _OBJECTIVES[trains] = cls

    def __init__(self, recipe: Recipe, data: TrainingData, folder: Path, fabric: "Fabric") -> None:
        super().__init__(recipe.architecture, recipe.steps, recipe.seed, fabric)
        self.recipe, self.examples, self.folder = recipe, data.splits["train"], folder
        if not len(self.examples):
            raise LrdError("the data holds no training examples")
        if recipe.batch_size % self.processes:
            raise LrdError(
                f"a batch of {recipe.batch_size} cannot be shared evenly by {self.processes} processes"
            )
        self.run = recipe.to_json() | {"data": checkpoints.data_record(self.examples)}
        self.prepare(data)

    def prepare(self, data: TrainingData) -> None:
        """Check the recipe, and take what else the family needs from the data."""

    def new_network(self) -> Any:
        network = self.architecture.build(self.recipe.task).to(self.device)
        network.attach(**self.attachments)
        return network

    def positions(self, step: int) -> range:
        """Where this process's share of a step's batch lies in the stream of all the run's examples."""
        size = self.recipe.batch_size
        return range(step * size + self.process, (step + 1) * size, self.processes)


def objective_for(recipe: Recipe, data: TrainingData, folder: Path, fabric: "Fabric") -> RecipeObjective:
    """That of the architecture's family, or else of the nearest family that it derives from."""
    family = next(base for base in type(recipe.architecture).__mro__ if base in _OBJECTIVES)
    return _OBJECTIVES[family](recipe, data, folder, fabric)
