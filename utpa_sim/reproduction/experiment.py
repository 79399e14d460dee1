"""Every row of Table 2, with Sobol and moment matching added: run time, and W1 by two protocols."""

import math
import os
import platform
import time
from collections.abc import Callable
from pathlib import Path
from typing import Any

import numpy as np
from scipy import special
from scipy.stats import qmc
from threadpoolctl import threadpool_limits

import utpa_sim as ut
from utpa_sim import gp
from utpa_sim.errors import whole_number
from utpa_sim.gp.paper import PaperProblem
from utpa_sim.reproduction.record import FORMAT, VERSION
from utpa_sim.support import Floats

# From Petangoda, Samarakoon and Stanley-Marbell (2024).
TABLE_2: dict[tuple[str, int], tuple[float, float, float, float]] = {
    # W1 and its standard deviation, then milliseconds and theirs.
    ("utpa", 32): (0.01871, 0.00010, 2.392, 0.359),
    ("utpa", 64): (0.00730, 0.00031, 2.524, 0.052),
    ("utpa", 128): (0.00290, 0.00050, 3.182, 0.376),
    ("utpa", 256): (0.00246, 0.00050, 6.348, 0.148),
    ("utpa", 512): (0.00173, 0.00053, 19.458, 2.215),
    ("utpa", 2048): (0.00211, 0.00069, 279.482, 2.491),
    ("monte_carlo", 4): (0.41230, 0.22109, 0.129, 0.006),
    ("monte_carlo", 256): (0.05596, 0.01936, 0.819, 0.015),
    ("monte_carlo", 1152): (0.02943, 0.01174, 3.268, 0.087),
    ("monte_carlo", 2048): (0.02334, 0.01216, 5.673, 0.023),
    ("monte_carlo", 4096): (0.01482, 0.00580, 11.195, 0.051),
    ("monte_carlo", 8192): (0.01116, 0.00578, 22.316, 0.092),
    ("monte_carlo", 16000): (0.00696, 0.00301, 43.553, 0.654),
    ("monte_carlo", 32000): (0.00512, 0.00219, 86.781, 0.447),
    ("monte_carlo", 64000): (0.00419, 0.00177, 173.586, 1.463),
    ("monte_carlo", 128000): (0.00324, 0.00129, 346.186, 1.800),
    ("monte_carlo", 512000): (0.00213, 0.00085, 1385.516, 8.283),
}
_TRUTH_NODES = 32768

_BLOCK = 4096


_ROWS = [*TABLE_2, *(("sobol", 4**power) for power in range(4, 10)), ("moment_matching", 0)]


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


class Samplers:
    """Sampling written for the paper's problem alone, to be as fast a baseline as NumPy allows.

    The factorisation is done beforehand, the work runs in cache-sized blocks, and the samples stay unsorted.
    """

    def __init__(self, problem: PaperProblem) -> None:
        gram = problem.kernel(problem.inputs) + problem.noise_variance * np.eye(len(problem.inputs))
        # One product gives the whitened kernel vector and, in its last row, the mean.
        self._projection = np.vstack(
            (np.linalg.inv(np.linalg.cholesky(gram)), np.linalg.solve(gram, problem.targets))
        )
        unit = 1 / (math.sqrt(2) * dict(problem.kernel.settings())["lengthscale"])
        self._centres = unit * (problem.inputs[:, None] - problem.input_mean)
        self._input_sd = unit * problem.input_sd

    def _outputs(self, input_scores: Floats, noise: Floats) -> Floats:
        k = self._centres - input_scores * self._input_sd
        k *= k
        np.exp(np.negative(k, out=k), out=k)
        rows = self._projection @ k
        variance = 1 - np.einsum("ij,ij->j", rows[:-1], rows[:-1])
        return rows[-1] + np.sqrt(np.maximum(variance, 0)) * noise

    def monte_carlo(self, n: int, seed: int = 0) -> Floats:
        rng, result = np.random.default_rng(seed), np.empty(n)
        for start in range(0, n, _BLOCK):
            result[start : start + _BLOCK] = self._outputs(*rng.standard_normal((2, min(_BLOCK, n - start))))
        return result

    def sobol(self, n: int, seed: int = 0) -> Floats:
        scores = special.ndtri(qmc.Sobol(2, rng=seed).random(n).T + 2.0**-31)  # a point can be exactly 0
        return np.concatenate([self._outputs(*scores[:, at : at + _BLOCK]) for at in range(0, n, _BLOCK)])
