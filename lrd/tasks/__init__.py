"""What a model sees and what it predicts: one file for each task. Declaring a task makes its kind known."""

from lrd.tasks import arrays, colorization, fitted, flow, inpainting, photo, sea, segmentation  # noqa: F401
from lrd.tasks.base import Task as Task
