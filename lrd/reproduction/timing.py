"""Time and memory of a call."""

import math
import os
import time
import tracemalloc
from collections.abc import Callable, Mapping
from typing import TypeVar

import torch

_Name = TypeVar("_Name")


def best_times(calls: Mapping[_Name, Callable[[], object]], rounds: int) -> dict[_Name, float]:
    """Seconds for each. The calls are interleaved, so that a busy moment slows them all alike."""
    best = dict.fromkeys(calls, math.inf)
    for _ in range(rounds):
        for name, call in calls.items():
            start = time.perf_counter()
            call()
            best[name] = min(best[name], time.perf_counter() - start)
    return best


def peak_bytes(call: Callable[[], object]) -> int:
    """The peaks of torch's and NumPy's allocators during the call, beyond what they held before."""
    os.environ.setdefault("KINETO_LOG_LEVEL", "6")  # the profiler would announce each start and stop
    with torch.profiler.profile(
        activities=[torch.profiler.ProfilerActivity.CPU], profile_memory=True
    ) as profile:
        tracemalloc.start()
        call()
        numpy_peak = tracemalloc.get_traced_memory()[1]
        tracemalloc.stop()
    assert profile.profiler and profile.profiler.kineto_results
    events = [e for e in profile.profiler.kineto_results.events() if e.name() == "[memory]"]
    changes = torch.tensor([event.nbytes() for event in sorted(events, key=lambda e: e.start_ns())])
    return int(changes.cumsum(0).max()) + numpy_peak
