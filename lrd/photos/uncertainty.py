"""A photo model's prediction. Its linear algebra is done on the grid, and only results reach the pixels."""

from collections.abc import Mapping
from dataclasses import dataclass, field

import torch
from propcache import cached_property
from torch import Tensor

from lrd.distributions import checks
from lrd.distributions.calibration import Calibration
from lrd.distributions.gaussian import LowRankGaussian
from lrd.errors import LrdError, require_count
from lrd.photos.canvas import Canvas, Grid
from lrd.posterior.uncertainty import Uncertainty
from lrd.tasks.photo import PhotoTask

_PARTS = ("joint", "aleatoric", "epistemic")
_LONGEST_GRID_SIDE = 2048


@dataclass(frozen=True, repr=False, eq=False)
class PhotoUncertainty(Uncertainty):
    """An `Uncertainty` over the entries of its own `task`. A part takes its memory when it is first read."""

    _canvas: Canvas = field(kw_only=True)
    _mean: Tensor = field(kw_only=True)
    _whole: Tensor | None = field(kw_only=True)
    """The input at its full size."""

    def __repr__(self) -> str:
        return f"PhotoUncertainty(shape={self.task.output_shape}, size={self.task.size}, rank={self._rank})"

    @property
    def task(self) -> PhotoTask:
        """Says where the entries lie in the picture, at the working size."""
        return self._canvas.task

    @cached_property
    def input(self) -> Tensor:
        """The input at the working size, with any hidden pixels black."""
        if self._whole is None:
            return torch.zeros(self.task.input_shape)
        return self.task.rescaled(self._whole, self.task.input_shape[1:]).nan_to_num()

    @property
    def shape(self) -> tuple[int, ...]:
        """(C, H, W) at the working size; for inpainting, (3, the number of hidden pixels)."""
        return self.task.result_shape

    @property
    def mean(self) -> Tensor:
        return self._mean

    @cached_property
    def _on_grid(self) -> Uncertainty:
        """Not yet calibrated: the scales were measured in the pixels."""
        return self.cast(Uncertainty, calibration=Calibration())

    @cached_property
    def aleatoric(self) -> LowRankGaussian:
        return self._canvas.lift(self._on_grid.aleatoric, self.mean, self.calibration)

    @cached_property
    def epistemic(self) -> LowRankGaussian:
        return self._canvas.lift(self._on_grid.epistemic, self.mean, self.calibration)

    @cached_property
    def joint(self) -> LowRankGaussian:
        return self._canvas.lift(self._on_grid.joint, self.mean, self.calibration)

    def with_aleatoric(self, other: LowRankGaussian) -> Uncertainty:  # type: ignore[override]
        in_pixels = Uncertainty(other, self.with_rank(None).epistemic, self._rank, self._update_diagonal)
        return in_pixels.with_aleatoric(other)

    def full_size(self, values: Tensor | None = None) -> Tensor:
        """The mean, or any (S,) `values` such as a sample, as a (C, H, W) output of the input's size."""
        task = self.task
        values = self.mean if values is None else checks.as_real("values", values).detach().cpu().float()
        if values.shape != self.mean.shape:
            raise LrdError(f"values has shape {tuple(values.shape)}; wanted ({task.size},), like the mean")
        image = task.to_image(values, self.input if task.hidden else 0.0)
        if self._whole is not None and self._whole.shape != task.input_shape:
            image = task.enlarged(image, self._whole)
        return image.clamp_(0, 1) if task.output_is_picture else image

    def to_tensors(self) -> dict[str, Tensor]:
        """A compact form for a file. At the working size, the three factors in full would take 1.8 GB."""
        shape, guide, gain = self._canvas.grid
        tensors = {"loc": self.mean, "grid.shape": torch.tensor(shape), "grid.gain": gain}
        for name in _PARTS:
            part = getattr(self._on_grid, name)
            tensors |= {f"grid.{name}.cov_factor": part.cov_factor, f"grid.{name}.cov_diag": part.cov_diag}
        return tensors if guide is None else tensors | {"grid.guide": guide}

    @classmethod
    def from_tensors(
        cls, tensors: Mapping[str, Tensor], task: PhotoTask, calibration: Calibration
    ) -> "PhotoUncertainty":
        rows, columns = tensors["grid.shape"].tolist()
        for side in (rows, columns):
            require_count("a side of the grid", side, 1, _LONGEST_GRID_SIDE)
        guide, x = tensors.get("grid.guide"), tensors.get("input")
        for name in tensors.keys() & {"loc", "grid.gain", "grid.guide"}:
            checks.require_finite(name, tensors[name])
        if guide is not None and guide.shape[1:] != task.input_shape[1:]:
            raise LrdError(f"grid.guide has shape {tuple(guide.shape)}; wanted the input's height and width")
        canvas = Canvas(task, Grid((rows, columns), guide, tensors["grid.gain"]))
        origin = torch.zeros(task.output_channels * len(canvas.cells))
        joint, aleatoric, epistemic = (
            LowRankGaussian(origin, tensors[f"grid.{n}.cov_factor"], tensors[f"grid.{n}.cov_diag"])
            for n in _PARTS
        )
        return cls(
            aleatoric,
            epistemic,
            _joint=joint,
            calibration=calibration,
            _canvas=canvas,
            _mean=tensors["loc"],
            _whole=x,
        )
