"""The distribution of an uncertain value, computed or sampled, and the covariance of two."""

import math
from functools import partial
from typing import Any, Literal, TypeAlias, overload

from numpy.typing import ArrayLike

from utpa_sim.analysis import designs
from utpa_sim.analysis.arrays.evaluation import check_total_work, evaluate_array, or_missing
from utpa_sim.analysis.conditions import (
    Case,
    ConditionGroup,
    by_case,
    require_one_case,
    restrict,
    separate,
    under,
    under_groups,
    without_conditions,
)
from utpa_sim.analysis.entries import without_other_entries
from utpa_sim.analysis.inputs import scalar_nodes
from utpa_sim.analysis.rare_events import call_budget, exact, search
from utpa_sim.analysis.rare_events.call_budget import CallBudget
from utpa_sim.analysis.rare_events.limit_state import LimitState
from utpa_sim.arithmetic.black_box import BlackBox, Progress, black_boxes, counting
from utpa_sim.arithmetic.quantities import keeps_units, unit_of, with_unit
from utpa_sim.arithmetic.sources import SciPyDistribution
from utpa_sim.arithmetic.uncertain import Operand, Uncertain, axes_of, term_of
from utpa_sim.distributions.arrays import gathered
from utpa_sim.distributions.distribution import DEFAULT_R, Distribution, law_of
from utpa_sim.distributions.piecewise import w1_distance
from utpa_sim.engine import results
from utpa_sim.engine.graph import GIVEN, Node, operations_under, walk
from utpa_sim.engine.plan import Stage
from utpa_sim.engine.sizes import check_r
from utpa_sim.errors import UncertaintyError
from utpa_sim.support import Floats, Seed

# One value is typed as giving one Distribution, and anything else as giving Any.
Single: TypeAlias = Uncertain | float
Comparable: TypeAlias = Distribution | Uncertain | SciPyDistribution | ArrayLike
Sampling: TypeAlias = Literal["monte_carlo", "sobol"]
_TRIAL_DRAWS, _FEWEST_MET = 4096, 16  # conditions met less often are built into the sources


@overload
def evaluate(
    value: Single,
    r: int | None = ...,
    *,
    warn: bool = ...,
    max_calls: int | None = ...,
    progress: Progress = ...,
) -> Distribution: ...
@overload
def evaluate(
    value: Operand,
    r: int | None = ...,
    *,
    warn: bool = ...,
    max_calls: int | None = ...,
    progress: Progress = ...,
) -> Any: ...
def evaluate(
    value: Operand,
    r: int | None = None,
    *,
    warn: bool = True,
    max_calls: int | None = None,
    progress: Progress = True,
) -> Any:
    """The Distribution of an uncertain `value`, the same on every run. An array gives `Distributions`.

    `r` is the number of atoms, a power of two from 2 to 8,192. By default it is 1,024, or less for a costly
    expression. `warn=False` silences the warning about probability outside a function's domain. A Pint
    quantity keeps its unit.

    `max_calls` bounds the calls to functions given to `apply`, over all entries together, where a call is one
    point. With neither it nor `r`, a costly function gets a limit from its measured speed. `progress` is
    whether to show a bar once those calls have run for two seconds, or a function to call with their number
    so far and the limit.
    """
    if unit_of(value) is not None:
        return with_unit(partial(evaluate, r=r, warn=warn, max_calls=max_calls, progress=progress), value)
    nodes, shape = scalar_nodes(value)
    limit = call_budget.checked_limit(max_calls)
    r = None if r is None else check_r(r)
    whole = None if shape else Stage(nodes[0])  # the plan needs it too, which spares a walk over the graph
    operations = whole.operations if whole else operations_under(nodes)
    special = [step for step in operations if step.kind == GIVEN or type(step.function) is BlackBox]
    if whole and not special:
        return results.deterministic(nodes[0], r, warn, whole)
    if special and not (limit or r):
        limit = call_budget.default_limit(nodes)
    with counting(limit, progress):
        if shape and not any(limit or step.kind == GIVEN for step in special):
            return evaluate_array(nodes, shape, axes_of(value), r, warn)
        if limit is None:
            check_total_work(nodes, r)
        share = limit and max(limit // len(separate(nodes)), 1)
        found = by_case(nodes, lambda case: _distributions(case, r, warn, share))
    return gathered(found, shape, axes_of(value))


def _distributions(case: Case, r: int | None, warn: bool, limit: int | None) -> list[Distribution]:
    atoms = r or DEFAULT_R
    _, nodes, conditions = case
    is_limited = limit is not None and bool(black_boxes(nodes + conditions))
    points = call_budget.budget_for(nodes + conditions, limit)
    for_conditions = None
    if is_limited and black_boxes(conditions):
        for_conditions = CallBudget(points.left * 2 // 3, points.tolerance)
        points.spend(for_conditions.left)
    nodes, groups = restrict(nodes, conditions, for_conditions)
    if is_limited and not groups:
        return designs.on_design(nodes, points.left, atoms, warn)
    if is_limited or not all(map(_suits_the_engine, groups)):
        return designs.inside(nodes, groups, points.left, atoms, warn)
    conditioned = [under_groups(node, groups) for node in nodes]
    if len(nodes) == 1:
        return [results.deterministic(conditioned[0], r, warn)]
    return [or_missing(results.deterministic, without_other_entries(node), r, warn) for node in conditioned]


def _suits_the_engine(group: ConditionGroup) -> bool:
    """The engine drops the points that break a condition, which is exact for few discrete values."""
    state = LimitState(group.event, group.budget)
    return (not state.is_continuous.any() and exact.applies(state)) or search.is_common(state)


@overload
def monte_carlo(value: Single, n: int = ..., seed: Seed = ..., *, warn: bool = ...) -> Distribution: ...
@overload
def monte_carlo(value: Operand, n: int = ..., seed: Seed = ..., *, warn: bool = ...) -> Any: ...
def monte_carlo(value: Operand, n: int = 100_000, seed: Seed = 0, *, warn: bool = True) -> Any:
    """The empirical Distribution of `n` random draws of `value`, at most 2²⁵.

    `seed` is an integer or a NumPy generator. `warn`, arrays and units are as for `evaluate`.
    """
    if unit_of(value) is not None:
        return with_unit(partial(monte_carlo, n=n, seed=seed, warn=warn), value)
    nodes, shape = scalar_nodes(value)
    return gathered(_sampled(nodes, n, seed, "monte_carlo", warn), shape, axes_of(value))


@overload
def sobol(value: Single, n: int = ..., seed: Seed = ..., *, warn: bool = ...) -> Distribution: ...
@overload
def sobol(value: Operand, n: int = ..., seed: Seed = ..., *, warn: bool = ...) -> Any: ...
def sobol(value: Operand, n: int = 65_536, seed: Seed = 0, *, warn: bool = True) -> Any:
    """The empirical Distribution of `value` at `n` scrambled Sobol points, best a power of two.

    `seed` and `warn` are as for `monte_carlo`.
    """
    if unit_of(value) is not None:
        return with_unit(partial(sobol, n=n, seed=seed, warn=warn), value)
    nodes, shape = scalar_nodes(value)
    return gathered(_sampled(nodes, n, seed, "sobol", warn), shape, axes_of(value))


def _sampled(nodes: list[Node], n: int, seed: Seed, method: Sampling, warn: bool) -> list[Distribution]:
    def of_case(case: Case) -> list[Distribution]:
        return results.sampled(_drawable([nodes[place] for place in case.places]), n, seed, method, warn)

    return by_case(nodes, of_case)


@keeps_units
def sample(value: Operand, n: int, seed: Seed = 0, *, method: Sampling = "monte_carlo") -> Floats:
    """`n` joint draws of a `value` or a list of values, along a new last axis.

    `method` is "monte_carlo" or "sobol", and `seed` an integer or a NumPy generator. Draws that break a
    condition are dropped, so a conditioned value can give fewer than n.
    """
    if method not in ("monte_carlo", "sobol"):
        raise UncertaintyError(f"method must be 'monte_carlo' or 'sobol', not {method!r}")
    nodes, shape = scalar_nodes(value)
    rows = results.draws(_drawable(nodes), n, seed, method)
    return rows.reshape(*shape, rows.shape[1])


def _drawable(nodes: list[Node]) -> list[Node]:
    """The nodes as they are, or over restricted sources if hardly any draw would meet their conditions."""
    if not any(step.kind == GIVEN for step in walk(nodes)[1]):
        return nodes
    require_one_case(nodes)
    bare, conditions = without_conditions(nodes)
    if black_boxes(conditions):
        return nodes
    if results.draws([under(conditions[0], conditions)], _TRIAL_DRAWS, 0, "sobol").size >= _FEWEST_MET:
        return nodes
    bare, groups = restrict(bare, conditions, None)
    return [under(node, [condition for group in groups for condition in group.conditions]) for node in bare]


def wasserstein(first: Comparable, second: Comparable) -> float:
    """The exact W1 distance between `first` and `second`.

    Each is a Distribution, an Uncertain, a SciPy distribution or an array of samples.
    """
    laws = [law_of(evaluate(side) if isinstance(side, Uncertain) else side) for side in (first, second)]
    return w1_distance(*laws)


def _moments(first: Operand, second: Operand, r: int | None) -> tuple[float, float, float]:
    """The correlation and both standard deviations."""
    a, b = Uncertain(term_of(first)), Uncertain(term_of(second))
    if a.shape or b.shape:
        raise UncertaintyError(f"expected two single values, got shapes {a.shape} and {b.shape}")
    require_one_case(scalar_nodes([a, b])[0])
    sd_a, sd_b = evaluate(a, r, warn=False).std(), evaluate(b, r, warn=False).std()
    if math.inf in (sd_a, sd_b):
        raise UncertaintyError("there is no covariance: a tail is too heavy for the variance to be finite")
    if not sd_a or not sd_b or set(walk(scalar_nodes(a)[0])[0]).isdisjoint(walk(scalar_nodes(b)[0])[0]):
        return 0.0, sd_a, sd_b
    # Polarisation: both variances see the same conditions and the same undefined mass.
    together = evaluate(a / sd_a + b / sd_b, r).var()
    apart = evaluate(a / sd_a - b / sd_b, r, warn=False).var()
    return (together - apart) / 4, sd_a, sd_b


def covariance(first: Operand, second: Operand, r: int | None = None) -> float:
    """The covariance of the values `first` and `second`, with `r` as for `evaluate`.

    It is exactly 0 for values that share no source.
    """
    return math.prod(_moments(first, second, r))


def correlation(first: Operand, second: Operand, r: int | None = None) -> float:
    """Pearson's correlation of the values `first` and `second`, with `r` as for `evaluate`."""
    # Adding 0 · other restricts each value to where both are defined and both conditions hold.
    a, b = Uncertain(term_of(first)), Uncertain(term_of(second))
    scaled, sd_a, sd_b = _moments(a, b, r)
    if not sd_a or not sd_b:
        raise UncertaintyError("a constant has no correlation with anything")
    if scaled:
        scaled *= (
            sd_a * sd_b / math.prod(evaluate(x + 0 * y, r, warn=False).std() for x, y in ((a, b), (b, a)))
        )
    return min(max(scaled, -1.0), 1.0)
