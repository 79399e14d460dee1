"""Starting Lightning Fabric on one device or on many."""

import logging

import torch
from lightning_fabric import Fabric
from lightning_fabric.utilities.exceptions import MisconfigurationException

from lrd.errors import LrdError


def start_fabric(accelerator: str = "auto", devices: int = 1, nodes: int = 1) -> Fabric:
    logging.getLogger("lightning_fabric").setLevel(logging.WARNING)
    if accelerator == "auto":
        # Apple's GPUs lack float64, so the loss would shuttle to the CPU: they are used only on request.
        accelerator = "cuda" if torch.cuda.is_available() else "cpu"
    try:
        fabric = Fabric(accelerator=accelerator, devices=devices, num_nodes=nodes)
    except (RuntimeError, MisconfigurationException) as error:
        raise LrdError(f"cannot use {devices} {accelerator} device(s): {error}") from None
    fabric.launch()
    return fabric
