"""`fit`: a calibrated joint distribution for the network that you already have."""

from collections.abc import Callable
from pathlib import Path
from typing import Any, Literal

import numpy as np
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
    """A calibrated `Model` whose mean is the output of `network`, with an LR+D head for its errors.

    `network` is a module or any function from a batch of inputs to a batch of outputs. It runs once over the
    data, in eval mode and on its own device, and is left as it was. A function that fails on a tensor is
    given a NumPy array.

    `inputs` and `targets` are arrays, data frames or xarray's objects with one example a row, and several
    inputs are a tuple or a dictionary. `inputs` may instead be a `Dataset`, `DataLoader` or generator of
    tuples or of dictionaries, whose target `targets` may name. Give 8 or more examples that the network was
    not trained on, as its errors on those are too small. Up to 2³⁰ entries of them are held in memory.
    Targets are series, images or volumes, of any sizes and in any units, and NaN and masked entries are left
    out. `channel_axis` is the axis of one target that holds its channels: 0, -1 or None. It decides which
    entries share weights, and never their order.

    With `logits`, the targets are masks and the network gives one logit a pixel, or they are label maps and
    it gives (C, ...) logits. NaN, 255 and any `unknown_label` then mark unlabelled pixels.

    `rank` is the number of the factor's columns, at most 1024 and at most 2²⁷ over the number S of an
    output's entries. With 0 the head is diagonal. With "auto", held-out examples choose among 32, 64, 128 and
    256 while the rank times S stays within 2²²; beside logits it is 32, or one for each class. Training takes
    at most `steps`, and stops earlier once a held-out fifth of the examples no longer improves. The same
    `seed` gives the same model, and `progress` shows progress bars.

    `folder` keeps checkpoints and the finished model. The same call resumes from it, and other data or
    settings are refused. `accelerator`, `devices` and `nodes` say where the head trains, as for `train`.
    """
    require_count("steps", steps)
    require_count("seed", seed)
    if rank != "auto":
        require_count("rank", rank, 0, 1024)
    if unknown_label is not None:
        if not (logits and isinstance(unknown_label, int | np.integer)):
            raise LrdError("unknown_label is a whole number, for logits=True; real targets' gaps are NaN")
        unknown_label = int(unknown_label)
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
