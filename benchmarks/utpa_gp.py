"""Fitting hyperparameters on 2,000 rows, and propagating through a model of 10,000.

OMP_NUM_THREADS=1 OPENBLAS_NUM_THREADS=1 python benchmarks/utpa_gp.py
"""

import resource
import time
from collections.abc import Callable
from functools import partial
from typing import Any

import numpy as np

import utpa_sim as ut
from utpa_sim import gp


def timed(name: str, call: Callable[[], Any]) -> Any:
    start = time.process_time()
    result = call()
    print(f"| {name} | {time.process_time() - start:.1f} |")
    return result


def fitted(kernel: gp.Kernel, rows: int, inputs: int) -> gp.GaussianProcess:
    rng = np.random.default_rng(0)
    x = rng.uniform(0, 10, (rows, inputs))
    y = np.sin(2 * x[:, 0]) + 0.1 * x.sum(1) + rng.normal(0, 0.1, rows)
    return gp.GaussianProcess(kernel, 0.01, normalize=True).fit(x, y)


if __name__ == "__main__":
    ut.warm_up()
    smooth = gp.SquaredExponential()
    print("| task | CPU time (s) |\n| --- | --- |")
    timed("optimize, 2,000 × 1, squared exponential", fitted(smooth, 2000, 1).optimize)
    timed("optimize, 2,000 × 1, trend plus season", fitted(smooth + smooth * gp.Periodic(), 2000, 1).optimize)
    timed(
        "optimize, 2,000 × 8, Matérn, 8 length scales", fitted(gp.Matern(2.5, 1, [1] * 8), 2000, 8).optimize
    )
    large = timed("fit, 10,000 × 1", partial(fitted, smooth, 10_000, 1))
    timed("propagate by UTPA, 10,000 × 1", partial(gp.propagate, large, ut.normal(5, 1)))
    print(f"peak memory: {resource.getrusage(resource.RUSAGE_SELF).ru_maxrss / 1e6:.1f} GB")
