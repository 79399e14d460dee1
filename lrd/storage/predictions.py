"""A prediction as a file: what `lrd predict` writes, or anyone's weight samples."""

import io
from dataclasses import asdict, dataclass, replace
from pathlib import Path
from typing import Any

import numpy as np
import torch
from torch import Tensor

from lrd.data import files
from lrd.data.arrays import read_npz, require_plausible
from lrd.data.rows import as_tensor
from lrd.distributions.calibration import Calibration
from lrd.distributions.gaussian import LowRankGaussian
from lrd.errors import LrdError
from lrd.model import Model
from lrd.nn.axes import Axes
from lrd.photos import PhotoUncertainty
from lrd.posterior.uncertainty import Uncertainty
from lrd.storage import weight_samples
from lrd.tasks import PhotoTask, Task
from lrd.tasks.pictured import as_picture

_FORMAT, _VERSION, _VERSION_WITHOUT_GRID = "lrd-prediction", 2, 1
PARTS = ("joint", "aleatoric", "epistemic")
MAX_UNPACKED_BYTES = 1 << 30
_HARMLESS_BYTES = 1 << 26


@dataclass(frozen=True)
class Prediction:
    """An `Uncertainty` with what is needed to draw it."""

    uncertainty: Uncertainty
    task: Task
    input: Tensor | None = None
    """(C, H, W)"""
    truth: Tensor | None = None
    """The whole true output, (C', H, W)."""

    @classmethod
    def of(
        cls, source: Model | Uncertainty, x: Any = None, truth: Any = None, **options: Any
    ) -> "Prediction":
        """A model's prediction for one input, with `options` for its `predict`; or any `Uncertainty`."""
        uncertainty = source.predict(x, **options) if isinstance(source, Model) else source
        if uncertainty.mean.ndim > 1:
            raise LrdError("a picture shows one prediction, but this is a batch; pick one, as in x[0]")
        if isinstance(uncertainty, PhotoUncertainty):
            task = uncertainty.task
            return cls(
                uncertainty, task, uncertainty.input, None if truth is None else task.truth_from(truth)
            )
        if isinstance(source, Model):
            return cls(*source.task.for_input(x).pictured(uncertainty, x, truth))
        return cls(*as_picture(uncertainty, Axes.of(uncertainty.shape), x, truth))

    def to_bytes(self) -> bytes:
        """The content of a safetensors file that `load_prediction` reads."""
        tensors = {"loc": self.uncertainty.mean, "input": self.input, "truth": self.truth}
        task: Task
        if isinstance(self.uncertainty, PhotoUncertainty):
            version, task = _VERSION, self.uncertainty.task
            tensors |= self.uncertainty.to_tensors()
        else:
            version, task = _VERSION_WITHOUT_GRID, self.task
            for name in PARTS:
                part = getattr(self.uncertainty, name)
                tensors |= {f"{name}.cov_factor": part.cov_factor, f"{name}.cov_diag": part.cov_diag}
        header: dict[str, Any] = {"format": _FORMAT, "format_version": version, "task": asdict(task)}
        if isinstance(self.uncertainty, PhotoUncertainty):
            header["calibration"] = self.uncertainty.calibration.to_json()
        elif self.uncertainty.calibration.region_sizes:  # the parts are stored with its scales applied
            widths = replace(self.uncertainty.calibration, factor_scale=1.0, diagonal_scale=1.0)
            header["calibration"] = widths.to_json()
        stored = {name: as_tensor(name, tensor) for name, tensor in tensors.items() if tensor is not None}
        try:
            _from_parts(stored, header)
        except LrdError as error:
            raise LrdError(f"this prediction cannot be saved, as it would not load: {error}") from None
        return files.pack(stored, header)

    def save(self, path: Path | str) -> None:
        files.write_atomically(Path(path), self.to_bytes())


def load_prediction(
    source: Path | str | bytes, name: str | None = None, rank: int | None = 64, *, layout: str | None = None
) -> Prediction:
    """Read a saved `Prediction` as it was, or combine an npz or safetensors file of T weight samples.

    Weight samples are `means` (T, C, H, W), and optionally `variances` like it, `factors` (T, C, H, W, R),
    `truth` (C, H, W) and `input`. They are truncated to `rank`. `layout` states another order of the axes,
    such as "THWC". `name` stands for the file in messages.
    """
    name = name or ("the file" if isinstance(source, bytes) else str(source))
    with files.reading(name, "npz or safetensors file of predictions"):
        content = source if isinstance(source, bytes) else Path(source).read_bytes()
        if content[:4] in (b"PK\x03\x04", b"PK\x05\x06"):
            arrays = read_npz(io.BytesIO(content), name, weight_samples.ARRAYS, MAX_UNPACKED_BYTES)
            # Combining takes several copies in float32, however narrow the stored type is.
            require_plausible(sum(4 * array.size for array in arrays.values()), len(content), _HARMLESS_BYTES)
            return _from_samples(arrays, rank, layout)
        if content.startswith(b"\x93NUMPY"):
            raise LrdError("is a single .npy array; save it with np.savez(file, means=array)")
        tensors, header = files.unpack(content)
        if not header:
            widened = {key: t.float() if t.dtype == torch.bfloat16 else t for key, t in tensors.items()}
            return _from_samples({key: tensor.numpy() for key, tensor in widened.items()}, rank, layout)
        if header.get("format") == "lrd-model":
            raise LrdError(
                "holds a model's weights; for a prediction, use lrd.Prediction.of(model, x).save(path)"
            )
        files.require_format(header, _FORMAT, _VERSION)
        return _from_parts(tensors, header)


def _from_parts(tensors: dict[str, Tensor], header: dict[str, Any]) -> Prediction:
    task = Task.from_json(header["task"])
    wanted = {"loc": (task.size,), "input": task.input_shape, "truth": task.output_shape}
    for key in wanted.keys() & tensors.keys():
        if tensors[key].shape != wanted[key]:
            raise LrdError(f"{key} has shape {tuple(tensors[key].shape)}; wanted {wanted[key]}")
    calibration = Calibration.from_json(header["calibration"]) if "calibration" in header else Calibration()
    if isinstance(task, PhotoTask) and "grid.shape" in tensors:
        compact = PhotoUncertainty.from_tensors(tensors, task, calibration)
        return Prediction(compact, task, tensors.get("input"), tensors.get("truth"))
    parts = {
        n: LowRankGaussian(tensors["loc"], tensors[f"{n}.cov_factor"], tensors[f"{n}.cov_diag"])
        for n in PARTS
    }
    for name, part in parts.items():
        if part.batch_shape:
            raise LrdError(f"{name} is a batch of shape {tuple(part.batch_shape)}; wanted one distribution")
    uncertainty = Uncertainty(
        parts["aleatoric"], parts["epistemic"], _joint=parts["joint"], calibration=calibration
    )
    return Prediction(task.interpret(uncertainty), task, tensors.get("input"), tensors.get("truth"))


def _from_samples(arrays: dict[str, np.ndarray], rank: int | None, layout: str | None) -> Prediction:
    uncertainty, task, x, truth = weight_samples.combine_arrays(arrays, rank, layout)
    return Prediction(task.interpret(uncertainty), task, x, truth)
