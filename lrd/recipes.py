"""Everything that decides a training run's result, and the presets."""

from dataclasses import dataclass, field, replace

from lrd.data.augment import AUGMENTATIONS
from lrd.errors import LrdError, require_count
from lrd.network import Architecture
from lrd.nn.loss import SCHEDULES
from lrd.tasks import Task


@dataclass(frozen=True)
class Recipe:
    """A task, a network and how to train it. `batch_size` counts the examples of a step on all devices."""

    task: Task
    architecture: Architecture = field(default_factory=Architecture)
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
        if self.augmentation not in AUGMENTATIONS:
            raise LrdError(
                f"unknown augmentation {self.augmentation!r}; choose from {', '.join(AUGMENTATIONS)}"
            )
        if self.augmentation != "none" and self.task.kind not in ("inpainting", "colorization"):
            raise LrdError(f"augmentation is for inpainting and colorization, not {self.task.kind}")
        if self.exclude_digit not in (None, *range(10)):
            raise LrdError(f"the digit to leave out is one of 0 to 9, not {self.exclude_digit}")

    @property
    def digits(self) -> list[int] | None:
        """The labels to train on, or None for all examples."""
        return None if self.exclude_digit is None else [d for d in range(10) if d != self.exclude_digit]


def resized(task: Task, height: int, width: int) -> Task:
    """The same task at another size; a hidden box keeps its place in the picture."""
    channels, old_height, old_width = task.input_shape
    top, bottom = (round(edge * height / old_height) for edge in task.box[:2])
    left, right = (round(edge * width / old_width) for edge in task.box[2:])
    hidden = (top, bottom, left, right) if task.hidden else None
    return replace(task, input_shape=(channels, height, width), hidden=hidden)


def _at_the_papers_size(recipe: Recipe, height: int, width: int, batch_size: int) -> Recipe:
    """The paper gives its image sizes, steps and batch sizes, but not its widths."""
    widths = (64, 96, 128) if height < 64 else (48, 64, 96, 128, 192, 256)
    architecture = replace(recipe.architecture, widths=widths, rank=8, members=64, templates=0)
    task = resized(recipe.task, height, width)
    return Recipe(task, architecture, steps=60_000, batch_size=batch_size, learning_rate=0.001)


_PHOTO = Architecture(widths=(24, 32, 48, 64), reference_variance=0.004)
_COLOUR = Task("colorization", (1, 64, 64), 3)
_TOP_ROWS = Task("inpainting", (1, 28, 28), 1, (0, 20, 0, 28))
_TEMPLATES = Architecture(widths=(16, 32, 48), rank=64, templates=8)
_DIGITS = Recipe(_TOP_ROWS, _TEMPLATES, steps=4000, batch_size=64, schedule="joint")
_EYES = Recipe(
    Task("inpainting", (3, 64, 64), 3, (20, 36, 12, 52)),
    replace(_PHOTO, rank=32, templates=4),
    augmentation="portrait",
    schedule="joint",
)
_FACES = Recipe(_COLOUR, _PHOTO, augmentation="portrait")
_FLOW = Recipe(Task("flow", (6, 64, 64), 2), replace(_PHOTO, reference_variance=0.3))

PRESETS = {
    "mnist-inpainting": _DIGITS,
    "mnist-inpainting-no-2": replace(_DIGITS, exclude_digit=2),
    "face-inpainting": _EYES,
    "face-colorization": _FACES,
    "flower-colorization": Recipe(_COLOUR, replace(_PHOTO, reference_variance=0.01), augmentation="free"),
    "optical-flow": _FLOW,
    "paper-mnist-inpainting": _at_the_papers_size(_DIGITS, 28, 28, 256),
    "paper-face-inpainting": _at_the_papers_size(_EYES, 256, 256, 16),
    "paper-face-colorization": _at_the_papers_size(_FACES, 256, 256, 16),
    "paper-optical-flow": _at_the_papers_size(_FLOW, 192, 256, 16),
}
