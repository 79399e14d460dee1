"""Everything that decides a training run's result."""

from dataclasses import asdict, dataclass, field
from typing import Any

from lrd.architecture import Architecture
from lrd.data.augment import AUGMENTATIONS
from lrd.errors import LrdError, require_count
from lrd.nn.loss import SCHEDULES
from lrd.storage.cards import as_stored
from lrd.tasks import Task


@dataclass(frozen=True)
class Recipe:
    """Everything that decides a training run's result: a `task`, an `architecture` and how to train it.

    The architecture is a U-Net by default. Each network takes `steps` steps of `batch_size` examples over all
    devices, at a peak `learning_rate`, from a `seed`. `augmentation` is "none", "portrait" or "free", or
    "crops" for masks. `exclude_digit` leaves one label out of MNIST. `schedule` weights the loss's terms over
    time: "staged" suits a convolutional head, and "joint" one with templates.
    """

    task: Task
    architecture: Architecture = field(default_factory=lambda: Architecture.from_json({}))
    steps: int = 2000
    batch_size: int = 16
    learning_rate: float = 0.005
    augmentation: str = "none"
    exclude_digit: int | None = None
    seed: int = 0
    schedule: str = "staged"

    def __post_init__(self) -> None:
        require_count("steps", self.steps, 1)
        require_count("the batch size", self.batch_size, 1, 65_536)
        require_count("the seed", self.seed)
        if not 0 < self.learning_rate < float("inf"):
            raise LrdError(f"the learning rate must be positive, not {self.learning_rate}")
        if self.schedule not in SCHEDULES:
            raise LrdError(f"unknown schedule {self.schedule!r}; choose from {', '.join(SCHEDULES)}")
        offered = self.task.augmentations or AUGMENTATIONS
        if self.augmentation not in offered:
            raise LrdError(f"unknown augmentation {self.augmentation!r}; choose from {', '.join(offered)}")
        if self.augmentation != "none" and not (self.task.output_is_picture or self.task.augmentations):
            raise LrdError(f"augmentation is for tasks that predict a picture, not {self.task.kind}")
        if self.architecture.posterior.shares_covariance and self.task.likelihood.has_labels:
            raise LrdError(f"{self.architecture.method} is for real targets, not for {self.task.kind}")
        if self.exclude_digit not in (None, *range(10)):
            raise LrdError(f"the digit to leave out is one of 0 to 9, not {self.exclude_digit}")

    @property
    def digits(self) -> list[int] | None:
        """The labels to train on, or None for all examples."""
        return None if self.exclude_digit is None else [d for d in range(10) if d != self.exclude_digit]

    def require_defaults(self, *names: str) -> None:
        """Refuse the settings with these `names` if they were changed, since its family ignores them."""
        for name in names:
            if getattr(self, name) != getattr(Recipe, name):
                raise LrdError(f"a {self.architecture.family} model has no setting {name}")

    def to_json(self) -> dict[str, Any]:
        """The sections of a model's card that describe it, as they read back from JSON."""
        training = asdict(self)
        del training["architecture"]
        sections = {"task": training.pop("task"), "architecture": self.architecture.to_json()}
        return as_stored(sections | {"training": training})
