"""A problem and its answer, as they pass to a worker and back. Nothing here may import Streamlit."""

from functools import lru_cache
from typing import NamedTuple

import utpa_sim as ut
from utpa_sim import formula
from utpa_sim.studies import rows


class Problem(NamedTuple):
    formula: str
    inputs: tuple[tuple[str, str], ...]
    correlations: tuple[tuple[tuple[str, str], float], ...] = ()
    units: tuple[tuple[str, str], ...] = ()  # to convert the outputs to


class FormulaResult(NamedTuple):
    distribution: ut.Distribution
    seconds: float
    linear: formula.FirstOrder
    ranking: formula.Ranking


@lru_cache(maxsize=64)
def calculation_of(problem: Problem) -> formula.Calculation:
    return formula.Calculation(
        problem.formula, dict(problem.inputs), dict(problem.correlations), dict(problem.units)
    )


def answer_rows(problem: Problem, columns: dict[str, rows.Column], level: float, r: int) -> rows.RowResults:
    return rows.apply_to_rows(calculation_of(problem), columns, level, r)
