"""Failure probabilities against OpenTURNS' FORM and subset sampling, and how often their error holds.

OMP_NUM_THREADS=1 OPENBLAS_NUM_THREADS=1 python benchmarks/utpa_reliability.py [peers | coverage]

A time is one call's CPU time. Every method that takes a black box gets the same vectorised NumPy function.
"""

import argparse
import math
import time
from collections.abc import Callable
from functools import partial
from typing import Any, NamedTuple

import numpy as np
import openturns as ot
from reliability_problems import PUBLISHED, RARE, Problem, seeded

import utpa_sim as ut

SEEDS = range(10_000, 10_200)  # the tests use others
MARGINALS = {
    "normal": ot.Normal,
    "lognormal": ot.LogNormal,
    "uniform": ot.Uniform,
    "exponential": lambda scale: ot.Exponential(1 / scale),
    "gumbel": lambda loc, scale: ot.Gumbel(scale, loc),
}


class Run(NamedTuple):
    miss: float  # as a share of the true probability; NaN if there was no estimate
    calls: int
    seconds: float


def as_formula(problem: Problem) -> ut.Probability:
    return ut.estimate_probability(problem.event())


def as_black_box(problem: Problem, max_calls: int | None = None) -> ut.Probability:
    event = ut.apply(problem.limit_state, *problem.sources()) < 0
    return ut.estimate_probability(event, max_calls=max_calls, progress=False)


OURS: dict[str, Callable[[Problem], ut.Probability]] = {
    "formula": as_formula,
    "black box": as_black_box,
    "black box, 20,000 calls": partial(as_black_box, max_calls=20_000),
    "black box, 2,000 calls": partial(as_black_box, max_calls=2000),
}


def ours(method: Callable[[Problem], ut.Probability], problem: Problem) -> tuple[float, int]:
    found = method(problem)
    return math.nan if found.is_bound else found.value, found.calls


def form(event: Any, inputs: Any) -> float:
    """From the mean by Abdo and Rackwitz's method, or by COBYLA where that finds no design point."""
    for solver in (ot.AbdoRackwitz(), ot.Cobyla()):
        solver.setStartingPoint(inputs.getMean())
        solver.setMaximumCallsNumber(20_000)
        algorithm = ot.FORM(solver, event)
        try:
            algorithm.run()
        except (RuntimeError, TypeError):
            continue
        return float(algorithm.getResult().getEventProbability())
    return math.nan


def subset_sampling(event: Any, inputs: Any) -> float:
    """With 10,000 points a level, in blocks so that the function is vectorised."""
    ot.RandomGenerator.SetSeed(0)
    algorithm = ot.SubsetSampling(event)
    algorithm.setMaximumOuterSampling(10)
    algorithm.setBlockSize(1000)
    algorithm.run()
    return float(algorithm.getResult().getProbabilityEstimate())


def theirs(method: Callable[[Any, Any], float], problem: Problem) -> tuple[float, int]:
    calls = 0

    def limit_state(points: Any) -> Any:
        nonlocal calls
        calls += len(points)
        return problem.limit_state(*np.asarray(points).T)[:, None]

    inputs = ot.JointDistribution([MARGINALS[family](*parameters) for family, *parameters in problem.inputs])
    function = ot.PythonFunction(len(problem.inputs), 1, func_sample=limit_state)
    margin = ot.CompositeRandomVector(function, ot.RandomVector(inputs))
    return method(ot.ThresholdEvent(margin, ot.Less(), 0.0), inputs), calls


def timed(method: Callable[[Problem], tuple[float, int]], problem: Problem) -> Run:
    start = time.process_time()
    value, calls = method(problem)
    return Run(value / problem.probability - 1, calls, time.process_time() - start)


def header(*names: str) -> None:
    print(f"\n| {' | '.join(names)} |\n" + "| --- " * len(names) + "|")


def against_peers() -> None:
    ot.Log.Show(ot.Log.NONE)
    methods = {name: partial(ours, method) for name, method in OURS.items()}
    methods |= {"FORM": partial(theirs, form), "subset sampling": partial(theirs, subset_sampling)}
    runs: dict[str, list[Run]] = {name: [] for name in methods}
    header("problem", "probability", *methods)
    for title, problem in (PUBLISHED | RARE).items():
        for name, method in methods.items():
            runs[name].append(timed(method, problem))
        cells = ["none" if math.isnan(each[-1].miss) else f"{each[-1].miss:+.1%}" for each in runs.values()]
        print(f"| {title} | {problem.probability:.2g} | {' | '.join(cells)} |")
    header("method", "within 5 %", "no estimate", "median miss", "median calls", "median (s)", "longest (s)")
    for name, each in runs.items():
        misses, calls, seconds = np.abs(each).T
        print(
            f"| {name} | {np.sum(misses <= 0.05)} of {len(each)} | {np.isnan(misses).sum()} "
            f"| {np.nanmedian(misses):.1%} | {np.median(calls):,.0f} | {np.median(seconds):.3f} "
            f"| {seconds.max():.2f} |"
        )


def coverage() -> None:
    problems = [seeded(seed)[1] for seed in SEEDS]
    truths = np.array([problem.probability for problem in problems])
    header("method", "covered", "within 5 %", "only a bound", "median error", "median (s)", "longest (s)")
    for name, method in OURS.items():
        rows = []
        for problem in problems:
            start = time.process_time()
            found = method(problem)
            value = math.nan if found.is_bound else found.value
            rows.append((value, found.error, *found.interval, time.process_time() - start))
        values, errors, lows, highs, seconds = np.array(rows).T
        # The problems' own limits are solved to about this share of the probability.
        is_covered = (lows <= truths * (1 + 1e-6)) & (truths * (1 - 1e-6) <= highs)
        print(
            f"| {name} | {is_covered.sum()} of {len(problems)} | {np.sum(abs(values / truths - 1) <= 0.05)} "
            f"| {np.isnan(values).sum()} | {np.nanmedian(errors / values):.1%} | {np.median(seconds):.2f} "
            f"| {seconds.max():.2f} |"
        )


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("part", nargs="?", choices=("peers", "coverage"))
    part = parser.parse_args().part
    ut.warm_up()
    as_black_box(PUBLISHED["RP22"])  # its imports are not timed
    if part != "coverage":
        against_peers()
    if part != "peers":
        coverage()
