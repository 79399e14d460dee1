"""The probability of an event, with its error."""

import math
import warnings
from dataclasses import dataclass
from typing import Any, overload

import numpy as np

from utpa_sim.analysis.conditions import Case, by_case, conditioning_event, never_holds
from utpa_sim.analysis.entries import without_other_entries
from utpa_sim.analysis.inputs import nested, scalar_nodes
from utpa_sim.analysis.rare_events import call_budget, solver
from utpa_sim.analysis.rare_events.call_budget import CallBudget
from utpa_sim.analysis.rare_events.events import ALWAYS, all_of, negation
from utpa_sim.analysis.rare_events.limit_state import SMALLEST, Integral
from utpa_sim.analysis.rare_events.logic import event_of
from utpa_sim.arithmetic.black_box import Progress, counting
from utpa_sim.arithmetic.uncertain import Operand, Uncertain
from utpa_sim.engine.graph import Node
from utpa_sim.engine.results import NEGLIGIBLE
from utpa_sim.engine.sizes import check_r
from utpa_sim.errors import NeverDefinedError, UncertaintyError, UndefinedWarning
from utpa_sim.support import Floats

_ROUGH = 0.05  # `probability` refuses an error above this share of its result


@dataclass(frozen=True)
class Probability:
    """Made by `estimate_probability`. The truth lies within `error` of `value` at least 95 times in 100.

    If `is_bound`, it could not be resolved, and lies below `value`. `method` says how it was found.
    `undefined` is the probability that the event compares NaN, which is left out. `calls` counts the calls to
    functions given to `apply`.
    """

    value: float
    error: float
    is_bound: bool
    method: str
    undefined: float = 0.0
    calls: int = 0

    @property
    def interval(self) -> tuple[float, float]:
        """The least and the greatest probability that the estimate allows."""
        if self.is_bound:
            return 0.0, self.value
        return max(self.value - self.error, 0.0), min(self.value + self.error, 1.0)

    def __float__(self) -> float:
        return self.value

    def __str__(self) -> str:
        if self.is_bound:
            return f"below {self.value:.2g}"
        if self.error <= 1e-6 * min(self.value, 1 - self.value) or self.error < 1e-15 * self.value:
            nines = -math.floor(math.log10(1 - self.value)) if self.value < 1 else 0
            return f"{self.value:.{min(5 + max(nines, 1), 16)}g}"
        digits = max(2, math.floor(math.log10(self.value)) - math.floor(math.log10(self.error)) + 2)
        return f"{self.value:.{digits}g} ± {self.error:.2g}"


@overload
def estimate_probability(
    event: Uncertain, r: int | None = ..., *, max_calls: int | None = ..., progress: Progress = ...
) -> Probability: ...
@overload
def estimate_probability(
    event: Operand, r: int | None = ..., *, max_calls: int | None = ..., progress: Progress = ...
) -> Any: ...
def estimate_probability(
    event: Operand, r: int | None = None, *, max_calls: int | None = None, progress: Progress = True
) -> Any:
    """The Probability of an `event` such as `x > 3`, with its error. An array gives a list of them.

    `r` sizes the engine's grids where they are used. `max_calls` and `progress` are as for `evaluate`.
    """
    return nested(*_estimates(event, r, max_calls, progress))


@overload
def probability(
    event: Uncertain, r: int | None = ..., *, max_calls: int | None = ..., progress: Progress = ...
) -> float: ...
@overload
def probability(
    event: Operand, r: int | None = ..., *, max_calls: int | None = ..., progress: Progress = ...
) -> float | Floats: ...
def probability(
    event: Operand, r: int | None = None, *, max_calls: int | None = None, progress: Progress = True
) -> float | Floats:
    """The chance that an `event` such as `x > 3` holds, or an array of chances for an array of events.

    A chance that is only known to be below a bound, or not to within 5 %, is an error that says so. `r`,
    `max_calls` and `progress` are as for `estimate_probability`.
    """
    found, shape = _estimates(event, r, max_calls, progress)
    for each in found:
        if 1 > each.undefined > min(NEGLIGIBLE, _ROUGH * each.value):
            message = (
                f"the event compares NaN with probability {each.undefined:.3g}; the result describes the rest"
            )
            warnings.warn(message, UndefinedWarning, stacklevel=2)
    chances = [*map(as_number, found)]
    return np.reshape(chances, shape) if shape else chances[0]


def as_number(found: Probability) -> float:
    """The value alone, if it is good enough to stand without its error."""
    if found.value <= 100 * SMALLEST:
        return 0.0
    if found.is_bound or found.error > _ROUGH * found.value:
        remedy = ", and a larger max_calls may resolve it" if found.calls else ""
        raise UncertaintyError(
            f"the probability is only known to be {found}: utpa_sim.estimate_probability gives that{remedy}"
        )
    return found.value


def _estimates(
    event: Operand, r: int | None, max_calls: int | None, progress: Progress
) -> tuple[list[Probability], tuple[int, ...]]:
    nodes, shape = scalar_nodes(event)
    r, limit = None if r is None else check_r(r), call_budget.checked_limit(max_calls)
    share = limit and max(limit // len(nodes), 1)
    with counting(limit, progress) as counter:

        def estimate(node: Node, conditions: list[Node]) -> Probability:
            before, budget = counter.total, call_budget.budget_for([node, *conditions], share)
            try:
                integral, undefined = _conditional(node, conditions, budget, r)
            except NeverDefinedError:
                if not shape:
                    raise
                return Probability(math.nan, math.nan, False, "missing", 1.0, counter.total - before)
            return _reported(integral, undefined, counter.total - before)

        def of_case(case: Case) -> list[Probability]:
            own = map(without_other_entries, case.nodes) if shape else case.nodes
            return [estimate(node, case.conditions) for node in own]

        return by_case(nodes, of_case), shape


def _reported(integral: Integral, undefined: float, calls: int) -> Probability:
    if integral.is_resolved:
        return Probability(min(integral.value, 1.0), integral.error, False, integral.method, undefined, calls)
    bound = min(integral.value + integral.error, 1.0)
    unit = 10.0 ** (math.floor(math.log10(bound)) - 1)
    bound = float(f"{math.ceil(bound / unit - 1e-9) * unit:.2g}")  # two digits, rounded up
    return Probability(bound, bound, True, integral.method, undefined, calls)


def _conditional(
    node: Node, conditions: list[Node], budget: CallBudget, r: int | None
) -> tuple[Integral, float]:
    """P(event | conditions, all defined), and the share that is undefined."""
    given, undecided = conditioning_event(conditions, budget, node)
    event = event_of(node)
    if given is ALWAYS:
        return solver.integrate(event, budget, r), 0.0
    # Two integrals over separate regions have independent errors, and give a ratio between 0 and 1.
    with budget.share(0.6) as part:
        yes = solver.integrate(all_of([event, given]), part, r)
    no = solver.integrate(all_of([negation(event), given]), budget, r)
    total = yes.value + no.value
    if not yes.error + no.error < total:
        if undecided > 0.999:
            raise NeverDefinedError("the event compares NaN for every value of its inputs")
        raise never_holds(total + yes.error + no.error)
    value = yes.value / total
    least, most = (max(yes.value + sign * yes.error, 0.0) for sign in (-1, 1))
    low = least / (least + no.value + no.error) if least else 0.0
    high = most / (most + max(no.value - no.error, 0.0)) if most else 0.0
    method = "; ".join(dict.fromkeys((yes.method, no.method)))
    return Integral(value, max(high - value, value - low), method), undecided / (undecided + total)
