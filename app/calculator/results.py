"""The calculator's computations, each with its cache key and its cost."""

import utpa_sim as ut
from uncertainty_lab.calculator.problem import FormulaResult, Problem, calculation_of
from uncertainty_lab.runtime.cache import BYTES_PER_SAMPLE, DISTRIBUTION_BYTES
from uncertainty_lab.runtime.compute import Cost, Load, compute
from uncertainty_lab.runtime.workers import report_progress
from utpa_sim import formula
from utpa_sim.studies.compare import timed
from utpa_sim.studies.exceedance import Exceedance

_LARGEST_BRIEF = 400  # A calculation of this size takes about half a second at the usual r and n.
_USUAL_R, _USUAL_N = 512, 100_000
_BYTES_PER_OUTPUT = 4 * DISTRIBUTION_BYTES


def _cost(problem: Problem, passes: float, size: int, label: str) -> Cost:
    """`passes` is the work in evaluations at the usual r."""
    is_brief = calculation_of(problem).size * passes <= _LARGEST_BRIEF
    return Cost(Load.BRIEF if is_brief else Load.LONG, size, label)


def _passes(r: int) -> float:
    return max(1, (r / _USUAL_R) ** 2)


def answer(problem: Problem, output: str, r: int) -> FormulaResult:
    def evaluate() -> FormulaResult:
        calculation = calculation_of(problem).only(output)
        distribution, seconds = timed(lambda: ut.evaluate(calculation.uncertain(), r, warn=False))
        report_progress(0.5)
        linear, ranking = formula.first_order(calculation), formula.sensitivity(calculation)
        report_progress(0.75)  # The distribution's own error is still to come.
        return FormulaResult(distribution, seconds, linear, ranking)

    cost = _cost(problem, _passes(r), _BYTES_PER_OUTPUT, "Computing the result…")
    return compute(("answer", problem, output, r), evaluate, cost)


def monte_carlo(problem: Problem, output: str, n: int, seed: int) -> tuple[ut.Distribution, float]:
    def sample() -> tuple[ut.Distribution, float]:
        calculation = calculation_of(problem).only(output)
        return timed(lambda: ut.monte_carlo(calculation.uncertain(), n, seed, warn=False))

    cost = _cost(problem, n / _USUAL_N / 4, BYTES_PER_SAMPLE * n, "Sampling for comparison…")
    return compute(("monte_carlo", problem, output, n, seed), sample, cost)


def report(problem: Problem, level: float, r: int, digits: int) -> ut.Report:
    def budgets() -> ut.Report:
        return formula.report(calculation_of(problem), level, r, digits=digits, progress=report_progress)

    count = len(calculation_of(problem).formula.outputs)
    cost = _cost(
        problem, (2 * count - 1) * _passes(r), 2 * count * _BYTES_PER_OUTPUT, "Computing the budget…"
    )
    return compute(("report", problem, level, r, digits), budgets, cost)


def exceedance(problem: Problem, output: str, threshold: float, is_above: bool) -> Exceedance:
    def search() -> Exceedance:
        calculation = calculation_of(problem).only(output)
        inputs = calculation.inputs()
        return Exceedance.of(calculation.formula(inputs), inputs, threshold, is_above)

    cost = _cost(problem, 4, DISTRIBUTION_BYTES, "Searching for the cases that pass the threshold…")
    return compute(("exceedance", problem, output, threshold, is_above), search, cost)


def joint(problem: Problem, r: int) -> ut.Joint:
    count = len(calculation_of(problem).formula.outputs)
    cost = _cost(problem, count * _passes(r), count * _BYTES_PER_OUTPUT, "Computing all outputs…")
    return compute(("joint", problem, r), lambda: formula.joint(calculation_of(problem), r), cost)
