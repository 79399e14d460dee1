"""Colouring a grey photograph."""

import torch
from torch import Tensor
from torch.nn import functional

from lrd.data.pictures import to_grey
from lrd.distributions.upsampling import upsample_along_edges
from lrd.tasks.colorization import Colorization
from lrd.tasks.photo.base import PhotoTask, Upsample
from lrd.tasks.photo.evidence import APPEARANCE_MAPS, Evidence, appearance, by_pixel, on_grid


class PhotoColorization(PhotoTask, Colorization, kind="photo-colorization"):
    """Predicts RGB from grey. The one guess is the grey itself, and the correction is the colour."""

    guess_count, map_count = 1, 1 + APPEARANCE_MAPS

    @property
    def basis(self) -> Tensor:
        """Warm against cold, and green against magenta: the two changes that leave the grey as it is."""
        luma = to_grey(torch.eye(3)[..., None, None]).flatten()
        warm = torch.tensor([luma[2], 0, -luma[0]])
        return functional.normalize(torch.stack([warm, torch.linalg.cross(luma, warm)], 1), dim=0)

    def evidence(self, x: Tensor, view: Tensor) -> Evidence:
        in_cells, in_pixels = (by_pixel(grey.expand(1, 3, -1, -1)) for grey in (on_grid(view), x))
        # Near black and white there is little room for colour.
        gain = (4 * x * (1 - x) + 0.02).sqrt().reshape(-1, 1)
        return Evidence(view.expand(3, -1, -1), appearance(view), in_cells, in_pixels, x, gain)

    def enlarged(self, image: Tensor, whole: Tensor, upsample: Upsample = upsample_along_edges) -> Tensor:
        """Only the colour is enlarged, so the picture keeps all its detail."""
        return upsample(image - to_grey(image), whole).add_(whole).clamp_(0, 1)
