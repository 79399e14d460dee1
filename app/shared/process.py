"""Settings for the whole server process, which many visitors' threads share."""

import os
import threading
from functools import cache

from threadpoolctl import threadpool_limits

from uncertainty_lab.shared import heap

engine_is_ready = threading.Event()
expects_a_class = threading.Event()


def warm_engine() -> None:
    """Load the engine's compiled loops, or compile them if they are not on the disk."""
    import utpa_sim

    utpa_sim.warm_up()
    engine_is_ready.set()


@cache
def limit_torch_threads() -> None:
    """Torch's threads spin while they wait for a core that another visitor, or the browser, is using."""
    import torch

    torch.set_num_threads(max(1, torch.get_num_threads() // 2))


@cache
def prepare() -> None:
    # The thread count changes a sum's last bits, which a fit can magnify. With one thread throughout,
    # a visitor's numbers do not depend on what the others are doing.
    os.environ["OPENBLAS_NUM_THREADS"] = "1"  # For the libraries that have yet to be loaded.
    import numpy  # noqa: F401

    threadpool_limits(1, user_api="blas")
    heap.prepare()
