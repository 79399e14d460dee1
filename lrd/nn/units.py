"""Standardising a user's arrays, so that any units train the same network."""

from collections.abc import Iterable

import torch
from torch import Tensor, nn

from lrd.errors import LrdError
from lrd.posterior.combining import Draw

_SCALES = (1e-15, 1e15)  # beyond these, a variance would leave float32's range


def _moments(images: Iterable[Tensor]) -> Tensor:
    """(2, C, 1, 1): each channel's mean and standard deviation, without NaN. A constant one's is 1."""
    counts, means, scatters = [], [], []
    for image in images:
        values = image.double().flatten(1)
        counts.append((~values.isnan()).sum(1))
        means.append(values.nanmean(1).nan_to_num())
        scatters.append((values - means[-1][:, None]).square().nansum(1))
    count, mean, scatter = map(torch.stack, (counts, means, scatters))
    total = count.sum(0).clamp_min(1)
    centre = (count * mean).sum(0) / total
    scale = ((scatter + count * (mean - centre).square()).sum(0) / total).sqrt()
    is_constant = scale <= centre.abs() * 1e-12
    return torch.stack([centre, scale.masked_fill(is_constant, 1)])[..., None, None]


class Units(nn.Module):
    """The centre and the scale of each channel of the inputs and of the outputs."""

    inputs: Tensor
    outputs: Tensor

    def __init__(self, input_channels: int, output_channels: int) -> None:
        super().__init__()
        self.register_buffer("inputs", torch.ones(2, input_channels, 1, 1))
        self.register_buffer("outputs", torch.ones(2, output_channels, 1, 1))

    @classmethod
    def measured(cls, inputs: Iterable[Tensor], outputs: Iterable[Tensor]) -> "Units":
        """From (C, H, W) examples."""
        of_inputs, of_outputs = _moments(inputs), _moments(outputs)
        for scale in of_outputs[1].flatten().tolist():
            if not _SCALES[0] < scale < _SCALES[1]:
                raise LrdError(
                    f"the targets' standard deviation is {scale:.3g}; it must lie between "
                    f"{_SCALES[0]:g} and {_SCALES[1]:g}"
                )
        units = cls(of_inputs.shape[1], of_outputs.shape[1])
        units.inputs.copy_(of_inputs)
        units.outputs.copy_(of_outputs)
        return units

    def standard_input(self, x: Tensor) -> Tensor:
        return (x - self.inputs[0]) / self.inputs[1]

    def _for_entries(self, size: int) -> Tensor:
        return self.outputs.flatten(1).repeat_interleave(size // self.outputs.shape[1], 1)

    def standard_target(self, target: Tensor) -> Tensor:
        centre, scale = self._for_entries(target.shape[-1])
        return (target - centre) / scale

    def restored(self, draw: Draw) -> Draw:
        """A prediction in the targets' own units."""
        centre, scale = self._for_entries(draw.loc.shape[-1])
        return draw._replace(
            loc=draw.loc * scale + centre,
            cov_factor=draw.cov_factor * scale[:, None],
            cov_diag=draw.cov_diag * scale.square(),
            baseline_diag=None if draw.baseline_diag is None else draw.baseline_diag * scale.square(),
        )
