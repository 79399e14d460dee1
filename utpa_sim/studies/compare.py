"""Times each method on a study, and measures its distance from the truth."""

import math
import time
from collections.abc import Callable, Iterator
from functools import cache
from typing import Any, NamedTuple, TypeVar

import numpy as np

import utpa_sim as ut
from utpa_sim.studies.kernels import terms_of
from utpa_sim.studies.study import Study

T = TypeVar("T")

_warm_up_once = cache(ut.warm_up)

_QUICK_SECONDS = 0.01
_SIZES: dict[str, list[dict[str, int]]] = {
    "utpa": [{"r": 2**power} for power in range(3, 12)],
    "monte_carlo": [{"n": 4**power} for power in range(3, 11)],
    "sobol": [{"n": 4**power} for power in range(3, 10)],
    "moment_matching": [{}],
}

_PREVIEW_SECONDS = 0.01


class MethodRun(NamedTuple):
    """`error` is the W1 distance from the truth, and `options` the r or n that was used."""

    method: str
    options: dict[str, int]
    distribution: ut.Distribution
    seconds: float
    error: float


def timed(work: Callable[[], T]) -> tuple[T, float]:
    """A result and its wall-clock seconds. Quick work is timed twice, as one run is mostly noise."""
    _warm_up_once()
    best = np.inf
    for _ in range(2):
        start = time.perf_counter()
        result = work()
        best = min(best, time.perf_counter() - start)
        if best > _QUICK_SECONDS:
            break
    return result, best


def run_method(study: Study, method: str, truth: ut.Distribution | None = None, **options: Any) -> MethodRun:
    """The time runs from building the input to the finished distribution; the model is ready beforehand."""
    _ = study.model
    distribution, seconds = timed(lambda: study.propagate(method, **options))
    return MethodRun(
        method, options, distribution, seconds, ut.wasserstein(distribution, truth) if truth else 0.0
    )


def nodes_to_judge(study: Study, r: int) -> int | None:
    """Quadrature nodes enough to measure the UTPA's error at r; None where it takes all the engine offers."""
    uncertain = sum(isinstance(each.uncertain(), ut.Uncertain) for each in study.inputs)
    return 1024 if r <= 128 and uncertain == 1 and len(study.data) > 100 else None


def affordable_samples(study: Study) -> int:
    """How many Monte Carlo samples take about a second. Each costs a solve for each averaged setting."""
    rows, settings = study.solved_size(), study.member_count()
    return int(2.5e10 / settings / (rows**2 + 200 * rows * len(terms_of(study.kernel)) + 5_000))


def error_against_time(study: Study, truth: ut.Distribution, seconds: float = 0.1) -> Iterator[MethodRun]:
    """Each method at growing sizes, until a run takes longer than `seconds`.

    A random method's error is its mean over three seeds, and its time the least.
    """
    for method, sizes in _SIZES.items():
        for size in sizes:
            seeds = [{"seed": seed} for seed in range(3)] if "n" in size else [{}]
            runs = [run_method(study, method, truth, **size, **seed) for seed in seeds]
            best = min(run.seconds for run in runs)
            yield runs[0]._replace(
                options=size, seconds=best, error=float(np.mean([run.error for run in runs]))
            )
            if best > seconds:
                break


def _power_of_two(size: float, least: int, most: int) -> int:
    return min(most, 1 << int(math.log2(max(size, least))))


def preview(study: Study, r: int, n: int, seed: int = 0) -> dict[str, MethodRun]:
    """Quadrature, the UTPA, Monte Carlo and moment matching, at r and n or what the table's size allows.

    Each outcome's `options` say what was used. Errors are NaN: this quadrature is too rough to judge by.
    """
    predictions = _PREVIEW_SECONDS * affordable_samples(study)
    nodes = _power_of_two(predictions / 4, 128, 512)
    sizes = {
        "quadrature": {"n": nodes},
        "utpa": {"r": min(r, _power_of_two(predictions / 8, 16, 512))},
        "monte_carlo": {"n": min(n, max(100, int(float(f"{predictions / 2:.0e}")))), "seed": seed},
        "moment_matching": {"n": nodes},
    }
    _ = study.model
    outcomes: dict[str, MethodRun] = {}
    for method, options in sizes.items():
        start = time.perf_counter()
        distribution = study.propagate(method, **options)
        outcomes[method] = MethodRun(method, options, distribution, time.perf_counter() - start, math.nan)
    return outcomes
