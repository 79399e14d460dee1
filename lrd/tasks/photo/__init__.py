"""Tasks on photographs of any size, for models with a pretrained trunk."""

from lrd.tasks.photo import colorization, flow, inpainting  # noqa: F401
