"""Where a computation runs: a small one in the page, for all visitors, and a large one in a worker."""

from collections.abc import Callable, Hashable
from typing import TypeVar

import utpa_sim as ut
from uncertainty_lab.calculator import computing
from uncertainty_lab.calculator.computing import Problem
from uncertainty_lab.calculator.sheet import Sheet
from uncertainty_lab.shared import jobs
from uncertainty_lab.shared.caching import BYTES_PER_SAMPLE, DISTRIBUTION_BYTES, remembered
from utpa_sim.studies import Passing

T = TypeVar("T")

_LARGEST_IN_PAGE = 400  # A calculation of this size takes about half a second at the usual r and n.
_USUAL_R, _USUAL_N = 512, 100_000
_BYTES_PER_OUTPUT = 4 * DISTRIBUTION_BYTES


def computed(
    function: Callable[..., T], problem: Problem, *more: Hashable, label: str, passes: float, size: int
) -> T:
    """`passes` is the work in evaluations of the usual size, and `size` the bytes that the result keeps."""
    key = function.__name__
    if computing.calculation_of(problem).size * passes > _LARGEST_IN_PAGE:
        return jobs.run(function, problem, *more, key=key, label=label, reports=True)
    jobs.forget(key)
    return remembered(
        (function, problem, *more), lambda: function(problem, *more, progress=lambda _: None), lambda _: size
    )


def _passes(sheet: Sheet) -> float:
    return max(1, (sheet.r / _USUAL_R) ** 2)


def answer(sheet: Sheet, problem: Problem, output: str) -> computing.Answer:
    label, passes = "Computing the result…", _passes(sheet)
    return computed(
        computing.answer, problem, output, sheet.r, label=label, passes=passes, size=_BYTES_PER_OUTPUT
    )


def monte_carlo(sheet: Sheet, problem: Problem, output: str) -> tuple[ut.Distribution, float]:
    label, passes, size = "Sampling for comparison…", sheet.n / _USUAL_N / 4, BYTES_PER_SAMPLE * sheet.n
    return computed(
        computing.monte_carlo, problem, output, sheet.n, sheet.seed, label=label, passes=passes, size=size
    )


def report(sheet: Sheet, problem: Problem) -> ut.Report:
    count = len(computing.calculation_of(problem).formula.outputs)
    settings, label = (sheet.level, sheet.r, sheet.digits), "Computing the budget…"
    passes, size = (2 * count - 1) * _passes(sheet), 2 * count * _BYTES_PER_OUTPUT
    return computed(computing.report, problem, *settings, label=label, passes=passes, size=size)


def passing(problem: Problem, output: str, threshold: float, is_above: bool) -> Passing:
    question, label = (output, threshold, is_above), "Searching for the cases that pass the threshold…"
    return computed(computing.passing, problem, *question, label=label, passes=4, size=DISTRIBUTION_BYTES)


def joint(sheet: Sheet, problem: Problem) -> ut.Joint:
    count, label = len(computing.calculation_of(problem).formula.outputs), "Computing all outputs…"
    passes, size = count * _passes(sheet), count * _BYTES_PER_OUTPUT
    return computed(computing.joint, problem, sheet.r, label=label, passes=passes, size=size)
