"""Starting Lightning Fabric on one device or on many. It is slow to import, so that happens late."""

import logging
import os
from typing import TYPE_CHECKING

import torch

from lrd.errors import LrdError, require_count

if TYPE_CHECKING:
    from lightning_fabric import Fabric


def launched_world() -> tuple[int, int]:
    """The processes on each node, and the nodes, that `torchrun` or `srun` started: (1, 1) without either."""
    from lightning_fabric.plugins.environments import SLURMEnvironment, TorchElasticEnvironment

    if TorchElasticEnvironment.detect():
        processes = int(os.environ["WORLD_SIZE"])
        nodes = processes // int(os.environ.get("LOCAL_WORLD_SIZE", processes))
    elif SLURMEnvironment.detect() and "SLURM_STEP_NUM_TASKS" in os.environ:  # `sbatch` alone starts only one
        processes = int(os.environ["SLURM_STEP_NUM_TASKS"])
        nodes = int(os.environ.get("SLURM_STEP_NUM_NODES") or os.environ.get("SLURM_NNODES", "1"))
    else:
        return 1, 1
    if processes % nodes:
        raise LrdError(f"the launcher's {processes} processes cannot be shared evenly by {nodes} nodes")
    return processes // nodes, nodes


def start_fabric(accelerator: str = "auto", devices: int = 1, nodes: int = 1) -> "Fabric":
    """Under a launcher its world is taken, and `devices` and `nodes` may only repeat it."""
    from lightning_fabric import Fabric
    from lightning_fabric.plugins.environments import LightningEnvironment
    from lightning_fabric.utilities.exceptions import MisconfigurationException

    require_count("devices", devices, 1)
    require_count("nodes", nodes, 1)
    logging.getLogger("lightning_fabric").setLevel(logging.WARNING)
    if (world := launched_world()) != (1, 1):
        if devices not in (1, world[0]) or nodes not in (1, world[1]):
            raise LrdError(
                f"the launcher started {world[0]} process(es) on each of {world[1]} node(s), not "
                f"{devices} on each of {nodes}; leave out the numbers of devices and nodes"
            )
        devices, nodes = world
    if accelerator == "auto":
        # Apple's GPUs lack float64, so the loss would shuttle to the CPU: they are used only on request.
        accelerator = "cuda" if torch.cuda.is_available() else "cpu"
    strategy = "ddp" if devices * nodes > 1 else "auto"  # with one device a node, "auto" would not join them
    plugins = LightningEnvironment() if world == (1, 1) else None  # or Fabric would wait for SLURM's tasks
    try:
        fabric = Fabric(
            accelerator=accelerator, strategy=strategy, devices=devices, num_nodes=nodes, plugins=plugins
        )
    except (RuntimeError, ValueError, MisconfigurationException) as error:
        raise LrdError(f"cannot use {devices} {accelerator} device(s): {error}") from None
    fabric.launch()
    return fabric
