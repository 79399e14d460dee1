"""`fit`: a calibrated joint distribution for the network that you already have."""

from collections.abc import Callable
from dataclasses import asdict
from pathlib import Path
from typing import Any

import torch
from torch import Tensor

from lrd.errors import LrdError, require_count
from lrd.fitted import ResidualArchitecture
from lrd.model import Model, Parts
from lrd.nn.axes import ChannelAxis
from lrd.nn.frozen import Frozen
from lrd.storage import cards, checkpoints, runs
from lrd.storage.models import load
from lrd.training.batches import INITIALISATION, seed_for
from lrd.training.components import cross_fitted, smooth_components, variance_floor
from lrd.training.residuals import collect

_MOST_TEMPLATE_ENTRIES = 1 << 27


@torch.inference_mode(False)
def fit(
    network: Callable[[Tensor], Any],
    inputs: Any,
    targets: Any = None,
    rank: int = 32,
    *,
    steps: int = 2000,
    seed: int = 0,
    logits: bool = False,
    channel_axis: ChannelAxis = "auto",
    folder: Path | str | None = None,
    progress: bool = True,
    accelerator: str = "auto",
    devices: int = 1,
    nodes: int = 1,
) -> Model:
    """Train an LR+D head for a network's errors. The network stays as it is, and its output is the mean.

    Use examples that the network was not trained on, as its errors on those are too small.

    Args:
        network: a module or a function, from a batch of inputs to a batch of outputs. It is given a
            tensor; a function that fails on that is given a NumPy array.
        inputs, targets: arrays with one example a row; or a `Dataset` or `DataLoader` of pairs, alone.
            Targets are in any units and of any shape, and NaN or masked entries are left out.
        rank: the columns of the factor. With 0 the head is diagonal.
        steps: the most to take. A fifth of the examples is held out, to stop early and to calibrate.
        logits: whether the network gives a logit for each pixel, and the targets are masks.
        channel_axis: the axis of one target that holds its channels: 0, -1 or None.
        folder: where to keep checkpoints and the finished model. The same call resumes from them.
        accelerator, devices, nodes: where the head trains, as for `lrd train`. The network runs where it is.
    """
    # Fabric takes seconds to import.
    from lrd.training.devices import start_fabric
    from lrd.training.head_loop import HeadTraining

    require_count("steps", steps)
    require_count("seed", seed)
    architecture, frozen = ResidualArchitecture(rank=rank), Frozen(network)
    fabric = start_fabric(accelerator, devices, nodes)
    data = collect(frozen, inputs, targets, channel_axis, logits, progress and fabric.is_global_zero)
    if rank * data.task.size > _MOST_TEMPLATE_ENTRIES:
        largest = _MOST_TEMPLATE_ENTRIES // data.task.size
        raise LrdError(
            f"for outputs of {data.task.size:,} entries the rank can be at most {largest}, not {rank}"
        )
    run = cards.as_stored(
        {
            "task": asdict(data.task),
            "architecture": architecture.to_json(),
            "training": {"steps": steps, "seed": seed},
            "data": {
                "examples": len(data.errors),
                "error_size": float(f"{data.unit.mean():.4g}"),
                checkpoints.DIGEST: data.digest,
            },
        }
    )
    folder = None if folder is None else Path(folder)
    if folder is not None and runs.is_finished(folder, run):
        return load(folder, network=network)

    with torch.random.fork_rng([]):
        torch.manual_seed(seed_for(seed, INITIALISATION))
        fitted = architecture.build(data.task)
    head, checkpoint = fitted.errors, None if folder is None else checkpoints.checkpoint_path(folder, 0)
    data.measure_into(head)
    if logits:
        whole = smooth_components(*data.task.input_shape[1:], rank)
        by_fold = [whole] * len(data.folds)
    else:
        whole, by_fold = cross_fitted(data.errors, data.folds, rank, seed)
        head.floor = variance_floor(data.errors)
    head.stddev, head.templates, head.unexplained = (part.clone() for part in whole)
    with torch.enable_grad():
        training = HeadTraining(head, data, by_fold, fabric, seed)
        run["training"]["steps_taken"] = training.train(steps, checkpoint, run, progress)
    calibration = training.calibration()

    fitted.cpu().requires_grad_(False).eval().keep_example(frozen, *data.example)
    model = Model(Parts(data.task, architecture.posterior), [fitted], run).with_calibration(calibration)
    if folder is not None and checkpoint is not None and fabric.is_global_zero:
        model.save(folder)
        checkpoint.unlink(missing_ok=True)
    fabric.barrier()
    return model
