"""Training a photo model: store the trunk's features, fit the head to them, and calibrate."""

import copy
import math
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from typing import Any, cast

import numpy as np
import torch
from torch import Tensor, nn
from torch.optim import Optimizer
from tqdm import tqdm

from lrd.errors import LrdError, require_count
from lrd.families.photo.loss import photo_loss
from lrd.families.photo.network import PhotoArchitecture, PhotoNetwork
from lrd.families.photo.views import StoredViews, View, favoured_in, view_plan
from lrd.model import Model
from lrd.network import BaseNetwork
from lrd.posterior.dropout_mode import dropout
from lrd.scoring.calibration import FEWEST_EXAMPLES
from lrd.storage import checkpoints
from lrd.tasks import Task
from lrd.tasks.photo.base import PATCH, PhotoTask
from lrd.training.objective import ORDER, WEIGHT_NOISE, RecipeObjective, TrainingData, generator_for, seed_for
from lrd.training.optimisers import muon_and_adam
from lrd.training.recipes import Recipe

VIEWS = "views"
_MOST_TO_CALIBRATE_ON = 96


@dataclass(frozen=True)
class PhotoRecipe(Recipe):
    """The trunk reads each view once. Its features are kept, and only the head is trained on them."""

    architecture: PhotoArchitecture = field(default_factory=PhotoArchitecture)
    batch_size: int = 8
    learning_rate: float = 0.003
    views: int = 2
    """Random crops of each picture."""
    crop: int | None = None
    """The side of the crops, if it is less than the task's. Smaller ones train faster."""
    favour: str | None = None
    """Pictures with this text in their path count four times, in training and in calibration."""
    feature_dropout: float = 0.3
    """The share of the trunk's channels that a step hides, against learning the few pictures by heart."""
    trunk_dropout: float = 0.0
    """The share of the examples whose trunk features are all hidden, so that the head can do without them."""
    weight_decay: float = 0.1

    def __post_init__(self) -> None:
        super().__post_init__()
        if any(side % PATCH or not 64 <= side <= 1024 for side in self.view_task.input_shape[1:]):
            raise LrdError(f"a photo model trains on sides of 64 to 1024 pixels that divide by {PATCH}")
        require_count("views", self.views, 1, 1000)
        if not (0 <= self.feature_dropout < 1 and 0 <= self.trunk_dropout < 1):
            raise LrdError("feature_dropout and trunk_dropout lie in 0..1")
        if not 0 <= self.weight_decay < float("inf"):
            raise LrdError("weight_decay may not be negative")
        self.require_defaults("augmentation", "exclude_digit", "schedule")

    @property
    def view_task(self) -> Task:
        """The task at the size of the training views."""
        if self.crop is None:
            return self.task
        return self.task.resized(*(min(side, self.crop) for side in self.task.input_shape[1:]))


def is_fast_in_bfloat16(device: torch.device) -> bool:
    if device.type == "cuda":
        return torch.cuda.is_bf16_supported(including_emulation=False)
    can_say = hasattr(torch.cpu, "get_capabilities")  # older torch cannot
    return can_say and bool(torch.cpu.get_capabilities().get("avx512_bf16"))


class PhotoObjective(RecipeObjective, trains=PhotoArchitecture):
    recipe: PhotoRecipe
    network: PhotoNetwork

    def prepare(self, data: TrainingData) -> None:
        recipe = self.recipe
        if not isinstance(recipe, PhotoRecipe):
            raise LrdError("a photo model trains by a PhotoRecipe, as in the preset photo-colorization")
        if recipe.favour is not None and not favoured_in(self.examples, recipe.favour):
            raise LrdError(f"no training picture has {recipe.favour!r} in its name, so none can be favoured")
        self.held_out = data.splits["validation"]
        self.views = StoredViews(self.folder / VIEWS, view_plan(self.examples, recipe.views, recipe.favour))
        self.dtype = torch.bfloat16 if is_fast_in_bfloat16(self.device) else torch.float32
        rng = np.random.default_rng(seed_for(self.seed, ORDER))
        epochs = math.ceil(self.steps * recipe.batch_size / len(self.views))
        self.order = np.concatenate([rng.permutation(len(self.views)) for _ in range(epochs)]).tolist()

    def start(self, member: int) -> nn.Module:
        self.network = self.new_network()
        # A checkpoint from the start ties the stored views to these settings.
        path = checkpoints.checkpoint_path(self.folder, member)
        if path.exists():
            checkpoints.restore(path, self.run, self.network, self.optimisers())
        elif any(self.views.folder.glob("*")):
            raise LrdError(
                f"{self.views.folder}: holds files of no known run; move it, or train into another folder"
            )
        elif self.fabric.is_global_zero:
            checkpoints.save(path, self.run, 0, self.network, [])
        self.fabric.barrier()
        if missing := self.views.missing(self.process, self.processes):
            trunk = self.network.trunk()
            trunk = trunk if self.dtype == torch.float32 else copy.deepcopy(trunk).to(self.dtype)
            self.views.make(missing, cast(PhotoTask, self.recipe.view_task), self.examples, trunk, self.seed)
        self.fabric.barrier()
        return self.network

    def optimisers(self) -> list[Optimizer]:
        named = self.network.named_parameters()
        hidden = [weight for name, weight in named if weight.ndim > 1 and "_out." not in name]
        return muon_and_adam(self.network, hidden, self.recipe.learning_rate, self.recipe.weight_decay)

    def batch(self, step: int) -> tuple[View, torch.Generator]:
        """Views with some of the trunk's features hidden, and the generator for the step's other noise."""
        noise = generator_for(self.seed, WEIGHT_NOISE, step, self.process)
        views = self.views.batch([self.order[position] for position in self.positions(step)], noise)
        tokens = views.tokens.to(self.dtype).permute(0, 3, 1, 2)
        tokens = dropout(tokens, self.recipe.feature_dropout, noise, shared_axes=2)
        if self.recipe.trunk_dropout:
            tokens = tokens * (torch.rand(len(tokens), 1, 1, 1, generator=noise) >= self.recipe.trunk_dropout)
        return views._replace(tokens=tokens.permute(0, 2, 3, 1)), noise

    def loss(self, batch: tuple[View, torch.Generator], step: int) -> Tensor:
        return photo_loss(self.network, *batch)

    def model(self, networks: Sequence[BaseNetwork], card: Mapping[str, Any]) -> Model:
        """A head overfits its few pictures, so it is calibrated on others, favoured as in training."""
        model = super().model(networks, card)
        if len(self.held_out) < FEWEST_EXAMPLES:
            return model
        plan = sorted(view_plan(self.held_out, 1, self.recipe.favour))
        chosen = np.linspace(0, len(plan) - 1, min(len(plan), _MOST_TO_CALIBRATE_ON), dtype=int)
        bar = tqdm(chosen, "calibration", unit="picture", mininterval=2, disable=self.process > 0)
        area = math.prod(self.recipe.view_task.input_shape[1:])
        return model.calibrated((self.held_out[plan[number]] for number in bar), max_pixels=area)

    def clean_up(self) -> None:
        self.views.remove()
