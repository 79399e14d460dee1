"""Whole columns and trajectories against vectorised NumPy Monte Carlo, in CPU time and with no warm-up.

    OMP_NUM_THREADS=1 OPENBLAS_NUM_THREADS=1 python benchmarks/utpa_arrays.py [columns] [trajectories]

Each side gives every entry's mean, sd and 95 % interval, and is timed from its plain inputs, so building the
expression counts. An error is in sds, and is that of the worst figure of the worst entry that was checked.
"""

import sys
import time
from collections.abc import Callable, Iterator
from typing import Any

import numpy as np

import utpa_sim as ut

DRAWS, PATHS, STEPS, BLOCK = 2000, 100_000, 200, 16
FORMULAS: dict[str, Callable[..., Any]] = {
    "volts / amps": lambda v, i, shared: v / i,
    "normal gain × volts / amps": lambda v, i, shared: shared("normal", 1, 0.01) * v / i,
    "uniform gain × volts / amps": lambda v, i, shared: shared("uniform", 0.98, 1.02) * v / i,
}


def timed(function: Callable[..., Any], *args: Any) -> tuple[Any, float]:
    start = time.process_time()
    return function(*args), time.process_time() - start


def figures(d: Any) -> Any:
    return np.array([d.mean(), d.std(), *d.interval(0.95)])


def sampled_figures(draws: Any) -> Any:
    return np.array([draws.mean(-1), draws.std(-1), *np.quantile(draws, [0.025, 0.975], axis=-1)])


def error(found: Any, truth: Any) -> float:
    return float(np.max(np.abs(found - truth) / truth[1]))


def column(formula: Callable[..., Any], table: Any) -> Any:
    volts, amps = ut.normal(table[0], table[1]), ut.normal(table[2], table[3])
    return formula(volts, amps, lambda family, *parameters: getattr(ut, family)(*parameters))


def sampled_column(formula: Callable[..., Any], table: Any) -> Any:
    """In blocks of rows that fit the cache."""
    rng, blocks = np.random.default_rng(0), []
    for start in range(0, table.shape[1], BLOCK):
        v, dv, i, di = table[:, start : start + BLOCK, None]
        volts, amps = (m + s * rng.standard_normal((len(m), DRAWS)) for m, s in ((v, dv), (i, di)))
        draws = formula(volts, amps, lambda family, *parameters: getattr(rng, family)(*parameters, DRAWS))
        blocks.append(sampled_figures(draws))
    return np.hstack(blocks)


def race_columns() -> None:
    print("| formula | rows | time (s) | NumPy (s) | ratio | error | NumPy's error |\n" + "| --- " * 7 + "|")
    first = next(iter(FORMULAS))
    for name, rows in [*((name, 10_000) for name in FORMULAS), (first, 40_000)]:
        volts, amps, dv, di = (
            np.random.default_rng(1).uniform([1, 0.1, 0.005, 0.005], [10, 1, 0.03, 0.05], (rows, 4)).T
        )
        problem = FORMULAS[name], np.array([volts, volts * dv, amps, amps * di])
        ours, seconds = timed(lambda *problem: figures(ut.evaluate(column(*problem))), *problem)
        theirs, baseline = timed(sampled_column, *problem)
        some = slice(None, None, rows // 40)
        truth = np.array(
            [figures(ut.evaluate(row, 256)) for row in column(problem[0], problem[1][:, some])]
        ).T
        errors = f"{error(ours[:, some], truth):.4f} | {error(theirs[:, some], truth):.2f}"
        print(f"| {name} | {rows:,} | {seconds:.2f} | {baseline:.2f} | {seconds / baseline:.2f} | {errors} |")


def epidemic(contact: Any, recovery: Any, infected: Any) -> Iterator[Any]:
    susceptible = 1 - infected
    for _ in range(STEPS):
        new = contact * susceptible * infected
        susceptible, infected = susceptible - new, infected + new - recovery * infected
        yield infected


def inputs(source: Any, **size: int) -> tuple[Any, Any, Any]:
    return (
        source.normal(0.3, 0.03, **size),
        source.normal(0.1, 0.01, **size),
        source.uniform(5e-4, 2e-3, **size),
    )


def sampled_epidemic(seed: int) -> Any:
    paths = epidemic(*inputs(np.random.default_rng(seed), size=PATHS))
    return np.array([sampled_figures(step) for step in paths]).T


def race_trajectories() -> None:
    ours, seconds = timed(lambda: figures(ut.evaluate(list(epidemic(*inputs(ut))))))
    runs = [timed(sampled_epidemic, seed) for seed in range(3)]
    paths = epidemic(*ut.sample(list(inputs(ut)), 2**20, method="sobol"))
    truth = np.array([sampled_figures(step) for step in paths]).T
    baseline = min(run[1] for run in runs)
    print(f"\n{STEPS} steps: {seconds:.3f} s, against NumPy's {baseline:.2f} s: {baseline / seconds:.1f}×")
    print("\n| figure | error | NumPy's error |\n| --- | --- | --- |")
    for k, name in enumerate(("mean", "sd", "2.5 %", "97.5 %")):
        own, *theirs = (np.max(np.abs(found[k] - truth[k]) / truth[1]) for found, _ in [(ours, 0), *runs])
        print(f"| {name} | {own:.4f} | {np.mean(theirs):.4f} |")


if __name__ == "__main__":
    RACES = {"columns": race_columns, "trajectories": race_trajectories}
    for race in sys.argv[1:] or RACES:
        RACES[race]()
