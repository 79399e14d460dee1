"""A prediction as a file: what `lrd predict` writes, or anyone's weight samples."""

import io
from dataclasses import asdict, dataclass
from pathlib import Path

import numpy as np
import torch
from torch import Tensor

from lrd.data import files
from lrd.data.arrays import read_npz
from lrd.errors import LrdError
from lrd.gaussian.distribution import LowRankGaussian
from lrd.photos import PhotoUncertainty
from lrd.posterior.uncertainty import Uncertainty
from lrd.storage import weight_samples
from lrd.tasks import PhotoTask, Task

_FORMAT, _VERSION, _VERSION_WITHOUT_GRID = "lrd-prediction", 2, 1
PARTS = ("joint", "aleatoric", "epistemic")
MAX_UNPACKED_BYTES = 1 << 30


@dataclass(frozen=True)
class Prediction:
    """An `Uncertainty` with what is needed to draw it."""

    uncertainty: Uncertainty
    task: Task
    input: Tensor | None = None
    """(C, H, W)"""
    truth: Tensor | None = None
    """The whole true output, (C', H, W)."""

    def to_bytes(self) -> bytes:
        """The content of a safetensors file that `load_prediction` reads."""
        tensors = {"loc": self.uncertainty.mean, "input": self.input, "truth": self.truth}
        if isinstance(self.uncertainty, PhotoUncertainty):
            version, task = _VERSION, self.uncertainty.task
            tensors |= self.uncertainty.to_tensors()
        else:
            version, task = _VERSION_WITHOUT_GRID, self.task
            for name in PARTS:
                part = getattr(self.uncertainty, name)
                tensors |= {f"{name}.cov_factor": part.cov_factor, f"{name}.cov_diag": part.cov_diag}
        header = {"format": _FORMAT, "format_version": version, "task": asdict(task)}
        return files.pack({name: tensor for name, tensor in tensors.items() if tensor is not None}, header)

    def save(self, path: Path | str) -> None:
        files.write_atomically(Path(path), self.to_bytes())


def load_prediction(source: Path | str | bytes, name: str | None = None, rank: int | None = 64) -> Prediction:
    """Read a saved `Prediction` as it was, or combine an npz or safetensors file of T weight samples.

    Weight samples are `means` (T, C, H, W), and optionally `variances` like it, `factors` (T, C, H, W, R)
    and `truth` (C, H, W). They are truncated to `rank`. `name` stands for the file in error messages.
    """
    name = name or ("the file" if isinstance(source, bytes) else str(source))
    with files.reading(name, "npz or safetensors file of predictions"):
        content = source if isinstance(source, bytes) else Path(source).read_bytes()
        if content[:4] in (b"PK\x03\x04", b"PK\x05\x06"):
            return _from_samples(
                read_npz(io.BytesIO(content), name, weight_samples.ARRAYS, MAX_UNPACKED_BYTES), rank
            )
        if content.startswith(b"\x93NUMPY"):
            raise LrdError("is a single .npy array; save it with np.savez(file, means=array)")
        tensors, header = files.unpack(content)
        if not header:
            widened = {key: t.float() if t.dtype == torch.bfloat16 else t for key, t in tensors.items()}
            return _from_samples({key: tensor.numpy() for key, tensor in widened.items()}, rank)
        files.require_format(header, _FORMAT, _VERSION)
        return _from_parts(tensors, Task.from_json(header["task"]))


def _from_parts(tensors: dict[str, Tensor], task: Task) -> Prediction:
    wanted = {"loc": (task.size,), "input": task.input_shape, "truth": task.output_shape}
    for key in wanted.keys() & tensors.keys():
        if tensors[key].shape != wanted[key]:
            raise LrdError(f"{key} has shape {tuple(tensors[key].shape)}; wanted {wanted[key]}")
    if isinstance(task, PhotoTask) and "grid.shape" in tensors:
        compact = PhotoUncertainty.from_tensors(tensors, task)
        return Prediction(compact, task, tensors.get("input"), tensors.get("truth"))
    parts = {
        n: LowRankGaussian(tensors["loc"], tensors[f"{n}.cov_factor"], tensors[f"{n}.cov_diag"])
        for n in PARTS
    }
    for name, part in parts.items():
        if part.batch_shape:
            raise LrdError(f"{name} is a batch of shape {tuple(part.batch_shape)}; wanted one distribution")
    uncertainty = Uncertainty(parts["aleatoric"], parts["epistemic"], _joint=parts["joint"])
    return Prediction(uncertainty, task, tensors.get("input"), tensors.get("truth"))


def _from_samples(arrays: dict[str, np.ndarray], rank: int | None) -> Prediction:
    uncertainty, task, truth = weight_samples.combine_arrays(arrays, rank)
    return Prediction(uncertainty, task, truth=truth)
