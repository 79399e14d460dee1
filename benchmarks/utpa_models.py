"""The measurement models: accuracy, time and memory by default, a race with Sobol, and a second core.

OMP_NUM_THREADS=1 OPENBLAS_NUM_THREADS=1 python benchmarks/utpa_models.py
"""

import math
import os
import statistics
import tracemalloc
from functools import partial
from typing import Any

import numpy as np
from scipy import special
from scipy.stats import qmc
from utpa_problems import ALL_MODELS, MODELS, race

import utpa_sim as ut
from utpa_sim import compiling

TARGETS = (1e-2, 1e-3)  # W1, in standard deviations


class Columns:
    """The sources as plain NumPy: each call turns the next row of uniform numbers into samples."""

    def __init__(self, rows: Any) -> None:
        self.next = iter(rows).__next__

    def uniform(self, low: float, high: float) -> Any:
        return low + (high - low) * self.next()

    def normal(self, mean: float, sd: float) -> Any:
        return mean + sd * special.ndtri(self.next())

    def lognormal(self, mu: float, sigma: float) -> Any:
        return np.exp(self.normal(mu, sigma))

    def arcsine(self, low: float, high: float) -> Any:
        return low + (high - low) * np.sin(np.pi / 2 * self.next()) ** 2

    def student_t(self, df: float, loc: float, scale: float) -> Any:
        # SciPy's quantile function is slow enough to lose the race alone, so it is tabulated beforehand.
        place = (special.ndtri(self.next()) + 7) * 256
        step, table = place.astype(np.intp), T_QUANTILES[df]
        return loc + scale * (table[step] + (place - step) * (table[step + 1] - table[step]))


T_QUANTILES = {df: special.stdtrit(df, special.ndtr(np.arange(-1792, 1793) / 256)) for df in (5, 8, 18, 24)}


def dimensions(model: Any) -> int:
    rows = iter(np.full((20, 1), 0.5))
    model(Columns(rows))
    return 20 - len(list(rows))


def sobol(model: Any, d: int, n: int, seed: int = 0) -> Any:
    sequence, block = qmc.Sobol(d, rng=seed), min(n, 8192)
    return np.concatenate([model(Columns(sequence.random(block).T + 2.0**-31)) for _ in range(n // block)])


def utpa(model: Any, r: int | None) -> Any:
    result = ut.evaluate(model(ut), r)
    return result, result.positions


def by_default() -> None:
    print("| model | mean (sd) | sd (%) | interval (sd) | time (s) | memory (MB) |\n" + "| --- " * 6 + "|")
    for name, (model, mean, sd, interval, coverage, shortest) in MODELS.items():
        tracemalloc.start()
        d = utpa(model, None)[0]
        peak = tracemalloc.get_traced_memory()[1]
        tracemalloc.stop()
        ends = (d.shortest_interval if shortest else d.interval)(coverage)
        seconds = race({name: partial(utpa, model, None)}, rounds=3)[name]
        print(
            f"| {name} | {abs(d.mean() - mean) / sd:.6f} | {100 * abs(d.std() / sd - 1):.4f} "
            f"| {np.abs(np.subtract(ends, interval)).max() / sd:.4f} | {seconds:.2f} | {peak / 1e6:.0f} |"
        )


def against_sobol() -> None:
    print(
        "\n| model | W1 (sd) | UTPA (ms) | r | Sobol (ms) | n | Sobol's time / ours |\n" + "| --- " * 7 + "|"
    )
    ratios: dict[float, list[float]] = {target: [] for target in TARGETS}
    for name, model in ALL_MODELS.items():
        d = dimensions(model)
        # The truth is Sobol's own, so any error in it cannot favour the engine.
        truth = ut.Distribution.from_samples(sobol(model, d, 2**22, seed=99))
        sd = truth.std()
        r, n = 4, 64
        for target in TARGETS:
            while r < 4096 and ut.wasserstein(utpa(model, r)[0], truth) > target * sd:
                r *= 2
            while (
                n < 2**22
                and np.mean([ut.wasserstein(sobol(model, d, n, k), truth) for k in range(2)]) > target * sd
            ):
                n *= 2
            seconds = race({"ours": partial(utpa, model, r), "theirs": partial(sobol, model, d, n)})
            ratio = seconds["theirs"] / seconds["ours"] if r < 4096 else math.nan
            ratios[target].append(ratio)
            print(
                f"| {name} | {target} | {1e3 * seconds['ours']:.3g} | {r} | {1e3 * seconds['theirs']:.3g} "
                f"| {n:,} | {ratio:.2f} |"
            )
    for target, each in ratios.items():
        print(
            f"At {target} sd: geometric mean {statistics.geometric_mean(each):.1f}×, least {min(each):.2f}×"
        )


def on_threads(model: Any, threads: int) -> Any:
    os.environ["UTPA_SIM_THREADS"] = str(threads)
    return utpa(model, 2048)[0]


def second_core() -> None:
    print("\n| model | one thread (ms) | two (ms) | speed-up | the same bits |\n" + "| --- " * 5 + "|")
    for name in ("ring of six", "borehole", "wing weight", "OTL circuit", "piston"):
        calls = {threads: partial(on_threads, ALL_MODELS[name], threads) for threads in (1, 2)}
        one, two = race(calls, rounds=5).values()
        first, second = (call() for call in calls.values())
        is_same = np.array_equal([first.positions, first.masses], [second.positions, second.masses])
        print(f"| {name} | {1e3 * one:.0f} | {1e3 * two:.0f} | {one / two:.2f}× | {is_same} |")


if __name__ == "__main__":
    os.environ["UTPA_SIM_THREADS"] = "1"  # Sobol in NumPy has one thread too
    print("Without `warm_up`, as in a program too short to load the compiled loops:")
    compiling.COMPILE_AFTER_SECONDS = math.inf
    against_sobol()
    print("\nAfter `warm_up`:\n")
    ut.warm_up()
    by_default()
    against_sobol()
    second_core()
