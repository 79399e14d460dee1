"""The recipes of the shipped models, and the same tasks at the paper's sizes."""

from dataclasses import replace

from lrd.families.mixture.network import MixtureArchitecture
from lrd.families.photo.network import PhotoArchitecture
from lrd.families.photo.training import PhotoRecipe
from lrd.families.unet import UNetArchitecture
from lrd.tasks import Task
from lrd.training.recipes import Recipe


def _at_the_papers_size(recipe: Recipe, height: int, width: int, batch_size: int) -> Recipe:
    """The paper gives its image sizes, steps and batch sizes, but not its widths."""
    widths = (64, 96, 128) if height < 64 else (48, 64, 96, 128, 192, 256)
    variance = recipe.architecture.reference_variance
    architecture = UNetArchitecture(widths=widths, rank=8, members=64, reference_variance=variance)
    task = recipe.task.resized(height, width)
    return Recipe(task, architecture, steps=60_000, batch_size=batch_size, learning_rate=0.001)


_SMALL_PICTURES = UNetArchitecture(widths=(24, 32, 48, 64), reference_variance=0.004)
_COLOUR = Task("colorization", (1, 64, 64), 3)
_TOP_ROWS = Task("inpainting", (1, 28, 28), 1, (0, 20, 0, 28))
_TEMPLATES = UNetArchitecture(widths=(16, 32, 48), rank=64, templates=8)
_DIGITS = Recipe(_TOP_ROWS, _TEMPLATES, steps=4000, batch_size=64, schedule="joint")
_MIXTURE = MixtureArchitecture(components=12, labels=tuple(range(10)))
_EYES = Recipe(
    Task("inpainting", (3, 64, 64), 3, (20, 36, 12, 52)),
    replace(_SMALL_PICTURES, rank=32, templates=4),
    augmentation="portrait",
    schedule="joint",
)
_FACES = Recipe(_COLOUR, _SMALL_PICTURES, augmentation="portrait")
_FLOW = Recipe(Task("flow", (6, 64, 64), 2), replace(_SMALL_PICTURES, reference_variance=0.3))
_NUCLEI = Recipe(
    Task("segmentation", (3, 256, 256), 1),
    UNetArchitecture(widths=(16, 32, 48, 64), reference_variance=2.0, dropout=0.05),
    steps=2800,
    batch_size=8,
    augmentation="crops",
)
_SEA = Recipe(
    Task("sea-temperature", (4, 18, 72), 1),
    UNetArchitecture(widths=(16, 24, 32), rank=16, reference_variance=0.2),
    steps=600,
    augmentation="mirrors",
)

PRESETS = {
    "mnist-inpainting": _DIGITS,
    "mnist-inpainting-no-2": replace(_DIGITS, exclude_digit=2),
    "mnist-mixture": Recipe(_TOP_ROWS, _MIXTURE, steps=3000, batch_size=192, learning_rate=0.003),
    "face-inpainting": _EYES,
    "face-colorization": _FACES,
    "flower-colorization": Recipe(
        _COLOUR, replace(_SMALL_PICTURES, reference_variance=0.01), augmentation="free"
    ),
    "optical-flow": _FLOW,
    "nuclei-segmentation": _NUCLEI,
    "sea-temperature": _SEA,
    "paper-mnist-inpainting": _at_the_papers_size(_DIGITS, 28, 28, 256),
    "paper-face-inpainting": _at_the_papers_size(_EYES, 256, 256, 16),
    "paper-face-colorization": _at_the_papers_size(_FACES, 256, 256, 16),
    "paper-optical-flow": _at_the_papers_size(_FLOW, 192, 256, 16),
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
