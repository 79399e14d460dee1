"""A prediction as a file: what `lrd predict` writes, or anyone's weight samples."""

import io
from collections.abc import Mapping
from dataclasses import asdict, dataclass, replace
from pathlib import Path
from typing import Any

import numpy as np
import torch
from torch import Tensor

from lrd.data import files
from lrd.data.arrays import read_npz, require_plausible
from lrd.data.field import Field, is_xarray
from lrd.data.rows import as_tensor
from lrd.data.signature import Signature
from lrd.distributions import checks
from lrd.distributions.calibration import Calibration
from lrd.distributions.gaussian import LowRankGaussian
from lrd.distributions.mixture import LowRankMixture
from lrd.distributions.upsampling import Grid, Upsampled
from lrd.errors import LrdError, require_count
from lrd.nn.axes import Axes
from lrd.posterior.combining import PARTS, Parts
from lrd.scoring.evaluation import Predictor
from lrd.storage import weight_samples
from lrd.storage.folders import is_part_of_a_model
from lrd.tasks import Task
from lrd.tasks.fitted import as_picture
from lrd.uncertainty import Uncertainty

_FORMAT = "lrd-prediction"
# A file takes the lowest version that holds it, so that an older release opens what it can open whole.
_PLAIN, _WITH_GRID, _WITH_MIXTURE, _WITH_TAILS, _WITH_CLASSES = 1, 2, 3, 4, 5
MAX_UNPACKED_BYTES = 1 << 30
_HARMLESS_BYTES = 1 << 26
_LONGEST_GRID_SIDE = 2048


@dataclass(frozen=True)
class Prediction:
    """Made by `Prediction.of` and `load_prediction`: an `uncertainty` with what is needed to draw it.

    That is its `task`, and if they are known, the (C, H, W) `input` and the whole true output, `truth`.
    """

    uncertainty: Uncertainty
    task: Task
    input: Tensor | None = None
    truth: Tensor | None = None

    @classmethod
    def of(
        cls, source: Predictor | Uncertainty, x: Any = None, truth: Any = None, **options: Any
    ) -> "Prediction":
        """From a `source` that is a model or an `Uncertainty`, with one input `x` and its `truth`.

        A model predicts `x`, with `options` for its `predict`.
        """
        if x is None and not isinstance(source, Uncertainty):
            raise LrdError("a model needs an input x to predict from")
        uncertainty = source if isinstance(source, Uncertainty) else source.predict(x, **options)
        if uncertainty.mean.ndim > 1:
            raise LrdError("a picture shows one prediction, but this is a batch; pick one, as in x[0]")
        field = uncertainty.field
        if x is not None:
            x = (Signature() if isinstance(source, Uncertainty) else source.signature).drawn(x)
        if field and is_xarray(truth):
            truth = field.aligned("the truth", truth).values
        if (task := uncertainty.task) is None:
            task, x, truth, order = as_picture(Axes.of(uncertainty.shape), x, truth)
        else:
            # Only the input says how a reduced distribution is enlarged.
            task, x, truth, order = task.pictured(uncertainty.input if task.has_working_size else x, truth)
        if order is not None:
            *space, channels = uncertainty.shape
            field = field and replace(field, dims=(field.dims[-1], *field.dims[:-1]))
            moved = replace(uncertainty.marginal(order, task), output_shape=(channels, *space), field=field)
            return cls(moved, task, x, truth)
        return cls(replace(uncertainty, task=task, output_shape=uncertainty.shape), task, x, truth)

    def to_bytes(self) -> bytes:
        """The content of a safetensors file that `load_prediction` reads."""
        version, tensors, fields = _stored_form(self.uncertainty)
        version = version if self.uncertainty.calibration.df is None else _WITH_TAILS
        if self.task.likelihood.has_labels or self.uncertainty.field or self.uncertainty.calibration.floors:
            version = _WITH_CLASSES
        header = {"format": _FORMAT, "format_version": version, "task": asdict(self.task), **fields}
        if self.uncertainty.output_shape not in (None, self.task.result_shape):
            header["shape"] = self.uncertainty.shape
        if self.uncertainty.field:
            header["field"] = self.uncertainty.field.to_json()
        pictures = {"input": self.input, "truth": self.truth}
        tensors |= {
            name: as_tensor(name, picture) for name, picture in pictures.items() if picture is not None
        }
        try:
            _from_stored(tensors, header)
        except LrdError as error:
            raise LrdError(f"this prediction cannot be saved, as it would not load: {error}") from None
        return files.pack(tensors, header)

    def save(self, path: Path | str) -> None:
        """Write a safetensors file at `path`, which `load_prediction` and the app open."""
        if is_part_of_a_model(Path(path)):
            raise LrdError(f"{path}: is part of a model; save the prediction under another name")
        files.write_atomically(Path(path), self.to_bytes())


def load_prediction(
    source: Path | str | bytes, name: str | None = None, rank: int | None = 64, *, layout: str | None = None
) -> Prediction:
    """Read a saved `Prediction` as it was, or combine an npz or safetensors file of T weight samples.

    `source` is a path or a file's content, and `name` stands for it in messages. Weight samples are `means`
    (T, C, H, W), and optionally `variances` like it, `factors` (T, C, H, W, R), `truth` (C, H, W) and
    `input`. They are truncated to `rank`. `layout` states another order of the axes, such as "THWC".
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
        files.require_format(header, _FORMAT, _WITH_CLASSES)
        return _from_stored(tensors, header)


def _from_samples(arrays: dict[str, np.ndarray], rank: int | None, layout: str | None) -> Prediction:
    uncertainty, task, x, truth = weight_samples.combine_arrays(arrays, rank, layout)
    return Prediction(replace(uncertainty, task=task), task, x, truth)


def _tensors_of(name: str, gaussian: LowRankGaussian) -> dict[str, Tensor]:
    return {f"{name}.cov_factor": gaussian.cov_factor, f"{name}.cov_diag": gaussian.cov_diag}


def _gaussian_in(tensors: Mapping[str, Tensor], name: str, loc: Tensor) -> LowRankGaussian:
    gaussian = LowRankGaussian(loc, tensors[f"{name}.cov_factor"], tensors[f"{name}.cov_diag"])
    if gaussian.batch_shape != loc.shape[:-1]:
        raise LrdError(f"{name} is a batch of shape {tuple(gaussian.batch_shape)}; wanted one distribution")
    return gaussian


def _stored_form(u: Uncertainty) -> tuple[int, dict[str, Tensor], dict[str, Any]]:
    """The format's version, the tensors, and the header's fields."""
    tensors = {"loc": u.mean}
    if u.parts.upsampled is not None:  # in the pixels, the three factors could take 1.8 GB
        (grid,) = u.parts.upsampled.grids
        tensors |= {"grid.shape": torch.tensor(grid.shape), "grid.gain": grid.gain}
        tensors |= {} if grid.guide is None else {"grid.guide": grid.guide}
        for name in PARTS:
            tensors |= _tensors_of(f"grid.{name}", u.parts.gaussian(name, u.rank, u.update_diagonal))
        return _WITH_GRID, tensors, {"calibration": u.calibration.to_json()}

    for name in PARTS:
        tensors |= _tensors_of(name, getattr(u, name))
    calibration = u.calibration.without_scales()
    fields = (
        {"calibration": calibration.to_json()}
        if calibration.region_sizes or calibration.df or calibration.class_biases
        else {}
    )
    if u.mixture is None:
        return _PLAIN, tensors, fields
    tensors |= {"mixture.loc": u.mixture.components.loc, "mixture.log_weights": u.mixture.log_weights}
    tensors |= _tensors_of("mixture", u.mixture.gaussians)
    return _WITH_MIXTURE, tensors, {**fields, "labels": u.mixture.labels}


def _from_stored(tensors: Mapping[str, Tensor], header: Mapping[str, Any]) -> Prediction:
    task = Task.from_json(header["task"])
    wanted = {"loc": (task.size,), "input": task.input_shape, "truth": task.output_shape}
    for key in wanted.keys() & tensors.keys():
        if tensors[key].shape != wanted[key]:
            raise LrdError(f"{key} has shape {tuple(tensors[key].shape)}; wanted {wanted[key]}")
    shape = tuple(header["shape"]) if "shape" in header else None
    if shape is not None and torch.Size(shape).numel() != task.size:
        raise LrdError(f"its shape {shape} does not hold {task.size} entries")

    parts = _parts_on_grid(tensors, task) if "grid.shape" in tensors else _parts(tensors, "", tensors["loc"])
    if "mixture.loc" in tensors:
        if (means := tensors["mixture.loc"]).shape[1:] != (task.size,):
            raise LrdError(f"mixture.loc has shape {tuple(means.shape)}; wanted (K, {task.size})")
        components = _gaussian_in(tensors, "mixture", means)
        logits = tensors["mixture.log_weights"].reshape(len(means))
        parts = replace(parts, mixture=LowRankMixture(components, logits=logits, labels=header["labels"]))
    x, calibration = tensors.get("input"), Calibration.from_json(header.get("calibration"))
    field = Field.from_json(header["field"]) if "field" in header else None
    uncertainty = Uncertainty(
        parts, calibration=calibration, task=task, input=x, output_shape=shape, field=field
    )
    if field:
        field.require_shape(uncertainty.shape)
    return Prediction(uncertainty, task, x, tensors.get("truth"))


def _parts(tensors: Mapping[str, Tensor], prefix: str, loc: Tensor) -> Parts:
    joint, aleatoric, epistemic = (_gaussian_in(tensors, prefix + name, loc) for name in PARTS)
    return Parts(aleatoric, epistemic, joint)


def _parts_on_grid(tensors: Mapping[str, Tensor], task: Task) -> Parts:
    rows, columns = tensors["grid.shape"].tolist()
    for side in (rows, columns):
        require_count("a side of the grid", side, 1, _LONGEST_GRID_SIDE)
    for name in tensors.keys() & {"loc", "grid.gain", "grid.guide"}:
        checks.require_finite(name, tensors[name])
    guide = tensors.get("grid.guide")
    if guide is not None and guide.shape[1:] != task.input_shape[1:]:
        raise LrdError(f"grid.guide has shape {tuple(guide.shape)}; wanted the input's height and width")
    grid = Grid(task.mask, task.output_channels, (rows, columns), guide, tensors["grid.gain"])
    on_grid = _parts(tensors, "grid.", torch.zeros(task.output_channels * len(grid.cells)))
    return replace(on_grid, upsampled=Upsampled(tensors["loc"], (grid,)))
