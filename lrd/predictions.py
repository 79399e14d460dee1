"""A prediction as a file: what `lrd predict` writes, or anyone's weight samples."""

import io
from dataclasses import asdict, dataclass
from pathlib import Path

import numpy as np
import torch
from torch import Tensor

from lrd import files
from lrd.combining import Uncertainty, combine
from lrd.data.arrays import channels_first, read_npz
from lrd.errors import LrdError
from lrd.gaussian.checks import require_finite
from lrd.gaussian.distribution import LowRankGaussian
from lrd.tasks import Task

_FORMAT, _VERSION = "lrd-prediction", 1
PARTS = ("joint", "aleatoric", "epistemic")
_SAMPLE_ARRAYS = ("means", "variances", "factors", "truth")
MAX_UNPACKED_BYTES = 1 << 30
MAX_COLUMNS = 2048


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
        tensors = {"loc": self.uncertainty.joint.loc, "input": self.input, "truth": self.truth}
        for name in PARTS:
            part = getattr(self.uncertainty, name)
            tensors |= {f"{name}.cov_factor": part.cov_factor, f"{name}.cov_diag": part.cov_diag}
        header = {"format": _FORMAT, "format_version": _VERSION, "task": asdict(self.task)}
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
                read_npz(io.BytesIO(content), name, _SAMPLE_ARRAYS, MAX_UNPACKED_BYTES), rank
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
    if "means" not in arrays:
        raise LrdError(f"has no array named means; it holds {', '.join(list(arrays)[:8]) or 'nothing'}")
    given = arrays["means"]
    means = channels_first(given, "means")
    count, channels, height, width = means.shape
    task = Task("regression", (channels, height, width), channels)

    def tensor(key: str, shapes: list[tuple[int, ...]], columns: int | None = None) -> Tensor:
        """An array in the layout of `means`, with its channels moved first."""
        array, tail = arrays[key], () if columns is None else (columns,)
        if array.shape not in [shape + tail for shape in shapes] or array.dtype.kind not in "buif":
            wanted = " or ".join(str(shape + (("R",) if tail else ())).replace("'", "") for shape in shapes)
            raise LrdError(f"{key} is {array.dtype} of shape {array.shape}; wanted numbers of shape {wanted}")
        values = torch.from_numpy(np.array(array, dtype=np.float32)).reshape(-1, *given.shape[1:], *tail)
        require_finite(key, values)
        if given.ndim == 3:
            return values.unsqueeze(1)
        return values if given.shape == means.shape else values.movedim(3, 1)

    columns = arrays["factors"].shape[-1] if "factors" in arrays and arrays["factors"].ndim else 0
    if count * (columns + 1) > MAX_COLUMNS:
        raise LrdError(
            f"its {count} samples with {columns} factor columns each pass the limit T (R + 1) ≤ {MAX_COLUMNS}"
        )
    loc = tensor("means", [given.shape]).flatten(1)
    factors = tensor("factors", [given.shape], columns).flatten(1, 3) if "factors" in arrays else None
    diags = (
        tensor("variances", [given.shape, given.shape[1:]]).flatten(1).expand_as(loc)
        if "variances" in arrays
        else None
    )
    if diags is not None and diags.min() < 0:
        raise LrdError(
            f"variances has negative entries, down to {float(diags.min()):g}; are they log variances?"
        )
    truth = tensor("truth", [given.shape[1:]])[0] if "truth" in arrays else None
    if truth is not None and loc.abs().max() <= 2 and 16 < truth.max() <= 255 and not (truth % 1).any():
        raise LrdError(
            "truth looks like pixels in 0..255, but means like pixels in 0..1; give both one scale"
        )
    return Prediction(combine(loc, factors, diags, rank), task, truth=truth)
