"""Every row of Table 2, with Sobol and moment matching added: run time, and W1 by two protocols."""

import os
import platform
import time
from collections.abc import Callable
from pathlib import Path
from typing import Any

import numpy as np
from threadpoolctl import threadpool_limits

import utpa_sim as ut
from utpa_sim import gp
from utpa_sim.errors import whole_number
from utpa_sim.reproduction.published import TABLE_2
from utpa_sim.reproduction.record import FORMAT, VERSION
from utpa_sim.reproduction.samplers import Samplers

_ROWS = [*TABLE_2, *(("sobol", 4**power) for power in range(4, 10)), ("moment_matching", 0)]
_TRUTH_NODES = 32768


def _hardware() -> str:
    info = Path("/proc/cpuinfo")
    lines = info.read_text().splitlines() if info.is_file() else []
    names = [line.partition(":")[2].strip() for line in lines if line.startswith("model name")]
    return f"{names[0] if names else platform.machine()}, 1 thread of {os.cpu_count()}"


def _spread(values: list[float]) -> dict[str, float]:
    return {"mean": float(f"{np.mean(values):.5g}"), "sd": float(f"{np.std(values, ddof=1):.3g}")}


def measure(
    repetitions: int = 30,
    truth_samples: int = 1_000_000,
    seed: int = 0,
    progress: Callable[[float], object] = lambda share: None,
) -> dict[str, Any]:
    """The record that `utpa-sim reproduce` writes; docs/formats.md lists its keys.

    By the paper's protocol the truth is `truth_samples` Monte Carlo samples, and a distribution is judged by
    as many draws from it. The exact truth is quadrature.
    """
    repetitions = whole_number("repetitions", repetitions, 2, 1000)
    truth_samples = whole_number("the number of samples in the truth", truth_samples, 100, 10**7)
    seeds = np.random.default_rng(whole_number("the seed", seed, 0, 2**63))
    ut.warm_up()
    problem = gp.paper_problem()
    samplers = Samplers(problem)

    def fresh_seed() -> int:
        return int(seeds.integers(2**63))

    def run(method: str, size: int, seed: int) -> Any:
        if method in ("monte_carlo", "sobol"):
            return getattr(samplers, method)(size, seed)
        result = gp.propagate(problem.model, problem.input(), method, r=size or None)
        _ = result.positions if method == "utpa" else None  # the atoms are part of the work
        return result

    exact = gp.propagate(problem.model, problem.input(), "quadrature", n=_TRUTH_NODES)
    sampled = ut.Distribution.from_samples(samplers.monte_carlo(truth_samples, fresh_seed()))
    found: dict[tuple[str, int], dict[str, list[float]]] = {row: {} for row in _ROWS}
    with threadpool_limits(1):
        # The rows take turns, so that a busy moment costs them all alike.
        for repetition in range(repetitions):
            for (method, size), measured in found.items():
                for _ in range(3):  # scoring the last row has emptied the processor's caches
                    run(method, min(size, 512), 0)
                run_seed, start = fresh_seed(), time.perf_counter()
                result = run(method, size, run_seed)
                scores = {"milliseconds": 1e3 * (time.perf_counter() - start)}
                is_sample = isinstance(result, np.ndarray)
                draws = result if is_sample else _draws(result, truth_samples, fresh_seed())
                scores |= {"w1": ut.wasserstein(draws, sampled), "w1_exact": ut.wasserstein(result, exact)}
                if method == "utpa":
                    atoms = ut.Distribution.from_samples(result.positions, result.masses)
                    scores["w1_atoms"] = ut.wasserstein(atoms, exact)
                for name, score in scores.items():
                    measured.setdefault(name, []).append(score)
            progress((repetition + 1) / repetitions)

    return {
        "format": FORMAT,
        "format_version": VERSION,
        "hardware": _hardware(),
        "seed": seed,
        "repetitions": repetitions,
        "truth_samples": truth_samples,
        "truth_error": ut.wasserstein(sampled, exact),
        "rows": [
            {"method": method, "size": size or None}
            | {name: _spread(values) for name, values in measured.items()}
            | {"published": _published(method, size)}
            for (method, size), measured in found.items()
        ],
    }


def _draws(distribution: ut.Distribution, count: int, seed: int) -> Any:
    """Random draws in increasing order, which are several times quicker to look up."""
    return distribution.ppf(np.sort(np.random.default_rng(seed).random(count)))


def _published(method: str, size: int) -> dict[str, dict[str, float]] | None:
    if (method, size) not in TABLE_2:
        return None
    w1, w1_sd, milliseconds, milliseconds_sd = TABLE_2[method, size]
    return {"w1": {"mean": w1, "sd": w1_sd}, "milliseconds": {"mean": milliseconds, "sd": milliseconds_sd}}
