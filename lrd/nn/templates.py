"""A head whose factor is a set of learned pictures, scaled pixel by pixel.

A convolution can give only a few independent directions, each of them local. Where images are aligned, the
directions recur from image to image, so they can be stored instead: P = diag(g) · (B₀ + Σ uₖ Bₖ). The
network predicts only the gate g, which says where the image is uncertain, and the mixture u.
"""

import torch
from torch import nn
from torch.nn import functional

from lrd.nn.head import Head, HeadOutput, LowRankHead
from lrd.nn.window import Window

_GAIN = 4.0  # on the stored values, so that they learn that much faster than the other weights
_INITIAL_SIZE = 0.1
_LARGEST_LOG_GATE = 3.0


class TemplateHead(Head):
    """`shape` is the predicted (C, H, W), and `pixels` a rank-1 head whose column becomes the gate."""

    def __init__(
        self, pixels: LowRankHead, shape: tuple[int, int, int], rank: int, context_width: int, variants: int
    ) -> None:
        super().__init__()
        self.pixels, self.margin = pixels, pixels.margin
        channels, height, width = shape
        coarse = torch.randn(rank, channels, -(-height // 2), -(-width // 2))
        smooth = functional.interpolate(coarse, (height, width), mode="bicubic").flatten(1)
        self.templates = nn.Parameter(smooth * _INITIAL_SIZE / _GAIN)
        self.variants = nn.Parameter(torch.zeros(variants, *smooth.shape))
        self.mixture = nn.Linear(context_width, variants)

    def predict(self, window: Window) -> HeadOutput:
        loc, log_diag, log_ratio = window.crop(self.pixels.maps(window.maps).mT).unbind(-1)
        context = window.coarsest.mean((2, 3))
        scale = _GAIN * self.pixels.initial_variance**0.5
        gate = ((log_diag + log_ratio) / 2).clamp_max(_LARGEST_LOG_GATE).exp() * scale
        mixed = torch.addmm(self.templates.flatten(), self.mixture(context), self.variants.flatten(1))
        columns = gate[:, None] * mixed.unflatten(1, self.templates.shape)
        return HeadOutput(loc, columns.mT, self.pixels.variance(log_diag))
