"""What a model sees and what it predicts: one file for each task."""

from lrd.tasks.arrays import Regression
from lrd.tasks.base import Task
from lrd.tasks.colorization import Colorization
from lrd.tasks.flow import Flow
from lrd.tasks.inpainting import Inpainting
from lrd.tasks.photo import PhotoTask
from lrd.tasks.segmentation import Segmentation

__all__ = ["Colorization", "Flow", "Inpainting", "PhotoTask", "Regression", "Segmentation", "Task"]
