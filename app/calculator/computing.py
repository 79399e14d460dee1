"""What the calculator computes. A worker process may run these, so nothing here imports Streamlit."""

from collections.abc import Callable
from functools import lru_cache
from typing import NamedTuple

import utpa_sim as ut
from utpa_sim import formula
from utpa_sim.studies import Passing, timed

Progress = Callable[[float], object]


class Problem(NamedTuple):
    formula: str
    inputs: tuple[tuple[str, str], ...]
    correlations: tuple[tuple[tuple[str, str], float], ...] = ()


class Answer(NamedTuple):
    distribution: ut.Distribution
    seconds: float
    linear: formula.FirstOrder
    ranking: formula.Ranking


@lru_cache(maxsize=64)
def calculation_of(problem: Problem) -> formula.Calculation:
    return formula.Calculation(problem.formula, dict(problem.inputs), dict(problem.correlations))


def answer(problem: Problem, output: str, r: int, progress: Progress) -> Answer:
    calculation = calculation_of(problem).only(output)
    distribution, seconds = timed(lambda: ut.evaluate(calculation.value_of(output), r, warn=False))
    progress(0.5)
    linear, ranking = formula.first_order(calculation), formula.sensitivity(calculation)
    progress(0.75)  # The distribution's own error is still to come.
    return Answer(distribution, seconds, linear, ranking)


def monte_carlo(
    problem: Problem, output: str, n: int, seed: int, progress: Progress
) -> tuple[ut.Distribution, float]:
    calculation = calculation_of(problem)
    return timed(lambda: ut.monte_carlo(calculation.value_of(output), n, seed, warn=False))


def report(problem: Problem, level: float, r: int, digits: int, progress: Progress) -> ut.Report:
    return formula.report(calculation_of(problem), level, r, digits=digits, progress=progress)


def passing(problem: Problem, output: str, threshold: float, is_above: bool, progress: Progress) -> Passing:
    calculation = calculation_of(problem).only(output)
    inputs = calculation.inputs()
    return Passing.of(calculation.formula(inputs), inputs, threshold, is_above)


def joint(problem: Problem, r: int, progress: Progress) -> ut.Joint:
    return formula.joint(calculation_of(problem), r)
