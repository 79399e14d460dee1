"""`fit`: a calibrated joint distribution for the network that you already have."""

from collections.abc import Callable
from pathlib import Path
from typing import Any, Literal

import torch
from torch import Tensor

from lrd.data.signature import read_examples
from lrd.errors import LrdError, require_count
from lrd.families.frozen import Frozen
from lrd.families.residual.objectives import STEPS_PER_CHECK, LabelObjective, ValueObjective
from lrd.families.residual.residuals import collect
from lrd.families.residual.windows import columns_with_room
from lrd.model import Model
from lrd.nn.axes import ChannelAxis
from lrd.training.devices import start_fabric
from lrd.training.loop import Trainer


@torch.inference_mode(False)
def fit(
    network: Callable[[Tensor], Any],
    inputs: Any,
    targets: Any = None,
    rank: int | Literal["auto"] = "auto",
    *,
    steps: int = 2000,
    seed: int = 0,
    logits: bool = False,
    unknown_label: int | None = None,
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
        inputs, targets: arrays with one example a row; or a `Dataset` or `DataLoader`, alone.
            Several inputs are a tuple or a dictionary. Of dictionaries, `targets` may name the key.
            Targets are in any units and of any sizes, and NaN or masked entries are left out.
        rank: the columns of the factor. With 0 the head is diagonal, and "auto" lets the data choose.
        steps: the most to take. A fifth of the examples is held out, to stop early and to calibrate.
        logits: whether the targets are masks, with a logit a pixel, or label maps, with (C, ...) logits.
        unknown_label: marks unlabelled pixels, beside NaN and 255.
        channel_axis: the axis of one target that holds its channels: 0, -1 or None.
        folder: where to keep checkpoints and the finished model. The same call resumes from them.
        accelerator, devices, nodes: where the head trains, as for `lrd train`. The network runs where it is.
    """
    require_count("steps", steps)
    require_count("seed", seed)
    if rank != "auto":
        require_count("rank", rank, 0, 1024)
    if unknown_label is not None and not (logits and isinstance(unknown_label, int)):
        raise LrdError("unknown_label is a whole number, for logits=True; real targets mark gaps with NaN")
    signature, pairs = read_examples(inputs, targets, network)
    frozen, fabric = Frozen(signature.around(network)), start_fabric(accelerator, devices, nodes)
    channel_axis = signature.channel_axis if channel_axis == "auto" else channel_axis
    data = collect(
        frozen, pairs, None, channel_axis, logits, unknown_label, progress and fabric.is_global_zero
    )
    if rank != "auto" and rank > (largest := columns_with_room(data.task.size)):
        raise LrdError(
            f"for outputs of {data.task.size:,} entries the rank can be at most {largest}, not {rank}"
        )
    kind = LabelObjective if logits else ValueObjective
    objective = kind(rank, data, frozen, steps, seed, fabric)
    objective.attachments["network"] = network
    objective.run |= signature.for_card()
    trainer = Trainer(None if folder is None else Path(folder), STEPS_PER_CHECK, progress=progress)
    with torch.enable_grad():
        return trainer.train(objective)
