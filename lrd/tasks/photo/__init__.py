"""Tasks on photographs of any size, for models with a pretrained trunk."""

from lrd.tasks.photo.base import PhotoTask
from lrd.tasks.photo.colorization import PhotoColorization
from lrd.tasks.photo.flow import PhotoFlow
from lrd.tasks.photo.inpainting import PhotoInpainting

__all__ = ["PhotoColorization", "PhotoFlow", "PhotoInpainting", "PhotoTask"]
