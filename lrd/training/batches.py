"""Each step's batch. It follows from the seed and the step alone, so that a run can resume anywhere."""

from dataclasses import dataclass

import numpy as np
import torch
from torch.utils.data import Dataset

from lrd.data.examples import Example, Examples
from lrd.errors import LrdError
from lrd.training.recipes import Recipe

INITIALISATION, ORDER, AUGMENTATION, WEIGHT_NOISE = range(4)
"""What a seed is for. Each use gets a stream of its own."""


def seed_for(*keys: int) -> int:
    return int(np.random.SeedSequence(keys).generate_state(1)[0])


@dataclass
class Batches(Dataset):
    """This process's share of the batch for each step."""

    recipe: Recipe
    examples: Examples
    member: int
    process: int
    processes: int
    _order: tuple[int, np.ndarray] | None = None

    def _example_at(self, position: int) -> int:
        epoch, place = divmod(position, len(self.examples))
        if self._order is None or self._order[0] != epoch:
            rng = np.random.default_rng(seed_for(self.recipe.seed, self.member, ORDER, epoch))
            self._order = epoch, rng.permutation(len(self.examples))
        return int(self._order[1][place])

    def __getitem__(self, step: int) -> Example | str:
        recipe = self.recipe
        positions = range(step * recipe.batch_size, (step + 1) * recipe.batch_size)
        try:
            x, y = self.examples.batch(
                [self._example_at(p) for p in positions[self.process :: self.processes]]
            )
        except LrdError as error:
            return str(error)  # a loader process would wrap the message in a traceback
        seed = seed_for(recipe.seed, self.member, AUGMENTATION, step, self.process)
        return recipe.task.training_batch(x, y, recipe.augmentation, torch.Generator().manual_seed(seed))
