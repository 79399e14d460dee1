"""The measurement models of JCGM 101:2008, section 9, and timing helpers for the other utpa benchmarks.

Each model is written once, against a small set of sources, so that the engine and the NumPy baselines
run the same formula.
"""

import math
import time
from collections.abc import Callable
from typing import Any

import numpy as np

ROOT_3 = math.sqrt(3)


def sum_of_four(s: Any) -> Any:
    return sum(s.uniform(-ROOT_3, ROOT_3) for _ in range(4))


def sum_with_a_wide_one(s: Any) -> Any:
    return sum(s.uniform(-ROOT_3 * sd, ROOT_3 * sd) for sd in (1, 1, 1, 10))


def mass(s: Any) -> Any:
    buoyancy = (s.uniform(1.1, 1.3) - 1.2) * (1 / s.uniform(7000, 9000) - 1 / s.uniform(7950, 8050))
    return (s.normal(100000, 0.05) + s.normal(1.234, 0.02)) * (1 + buoyancy) - 100000


def loss(s: Any) -> Any:
    return 1e6 * (s.normal(0, 0.005) ** 2 + s.normal(0, 0.005) ** 2)


def correlated_loss(s: Any) -> Any:
    shared = s.normal(0, 0.005)
    return 1e6 * ((0.01 + shared) ** 2 + (0.9 * shared + s.normal(0, 0.005 * math.sqrt(0.19))) ** 2)


def gauge_block(s: Any) -> Any:
    length = s.student_t(18, 50000623, 25)
    reading = length + s.student_t(24, 215, 6) + s.student_t(5, 0, 4) + s.student_t(8, 0, 7)
    d_alpha = s.uniform(0.9e-6, 1.1e-6) * s.uniform(-1, 1)
    d_theta = s.uniform(0.025, 0.075) * s.uniform(-1, 1)
    strain = d_alpha * (s.normal(-0.1, 0.2) + s.arcsine(-0.5, 0.5)) + s.uniform(9.5e-6, 13.5e-6) * d_theta
    return reading - length * strain - 5e7


def resistors(s: Any) -> Any:
    a, b = s.uniform(0.5, 1.5), s.uniform(1.5, 2.5)
    return a * b / (a + b)


# The model, then its reference mean, sd, interval, the interval's coverage, and whether it is the shortest.
MODELS: dict[str, tuple[Any, ...]] = {
    "sum of four": (sum_of_four, 0, 2, (-3.8794, 3.8794), 0.95, False),
    "sum, one wide": (sum_with_a_wide_one, 0, 10.149, (-17.015, 17.015), 0.95, False),
    "mass": (mass, 1.2340, 0.07548, (1.0845, 1.3836), 0.95, False),
    "loss": (loss, 50, 50, (0, 149.8), 0.95, True),
    "loss, correlated": (correlated_loss, 150, 120.52, (12.6, 397.4), 0.95, True),
    "gauge block": (gauge_block, 838, 35.8, (744.4, 931.5), 0.99, False),
    "resistors": (resistors, 0.651056, 0.134701, (0.41328, 0.88384), 0.95, False),
}


def race(contestants: dict[Any, Callable[[], Any]], rounds: int = 7, burst: float = 0.02) -> dict[Any, float]:
    """Seconds for each: the median call in a burst, in the best of several interleaved rounds."""
    best = dict.fromkeys(contestants, math.inf)
    for _ in range(rounds):
        for name, call in contestants.items():
            times: list[float] = []
            while sum(times) < burst:
                start = time.perf_counter()
                call()
                times.append(time.perf_counter() - start)
            best[name] = min(best[name], float(np.median(times)))
    return best
