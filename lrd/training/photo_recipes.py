"""Everything that decides a photo model's training, and the recipes of the three that ship."""

from dataclasses import dataclass, field

from lrd.errors import LrdError, require_count
from lrd.photos import PhotoArchitecture
from lrd.tasks import Task
from lrd.tasks.photo.base import PATCH
from lrd.training.recipes import Recipe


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
        for name in ("augmentation", "exclude_digit", "schedule"):
            if getattr(self, name) != getattr(Recipe, name):
                raise LrdError(f"a photo model has no setting {name}")

    @property
    def view_task(self) -> Task:
        """The task at the size of the training views."""
        if self.crop is None:
            return self.task
        return self.task.resized(*(min(side, self.crop) for side in self.task.input_shape[1:]))


PHOTO_PRESETS = {
    "photo-colorization": PhotoRecipe(
        Task("photo-colorization", (1, 256, 256), 3),
        PhotoArchitecture(reference_variance=0.01),
        steps=1200,
        crop=192,
    ),
    "photo-inpainting": PhotoRecipe(
        Task("photo-inpainting", (3, 256, 256), 3, (80, 176, 80, 176)),
        PhotoArchitecture(reference_variance=0.01),
        steps=900,
        views=1,
        crop=192,
        trunk_dropout=0.15,
    ),
    "photo-flow": PhotoRecipe(
        Task("photo-flow", (6, 192, 256), 2), PhotoArchitecture(reference_variance=4.0), steps=1000, views=1
    ),
}
