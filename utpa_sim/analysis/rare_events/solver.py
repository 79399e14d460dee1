"""Chooses how to integrate an event: in independent parts, exactly, on the engine's grids, or by a search."""

import contextlib
import math
from dataclasses import replace

import numpy as np
from scipy import special

from utpa_sim.analysis.inputs import independent_groups
from utpa_sim.analysis.rare_events import exact, search
from utpa_sim.analysis.rare_events.call_budget import CallBudget, OutOfCallsError
from utpa_sim.analysis.rare_events.events import (
    ALWAYS,
    NEVER,
    AtLeast,
    Event,
    Inequality,
    all_of,
    any_of,
    compared_values,
    with_value,
)
from utpa_sim.analysis.rare_events.limit_state import SMALLEST, Integral, LimitState
from utpa_sim.arithmetic.gaussian import normal_moments
from utpa_sim.distributions import laws
from utpa_sim.distributions.distribution import DEFAULT_R, law_of
from utpa_sim.distributions.piecewise import Law
from utpa_sim.engine import results
from utpa_sim.engine.graph import Source
from utpa_sim.engine.plan import plan
from utpa_sim.errors import UncertaintyError
from utpa_sim.support import Floats

_GRID_TAIL = 1e-4  # a rarer event is not left to the engine's grids, unless it has too many sources to search
_MANY_SOURCES, _MANY_STAGES = 40, 5


def integrate(event: Event, budget: CallBudget, r: int | None = None) -> Integral:
    if event is ALWAYS or event is NEVER:
        return Integral(float(event is ALWAYS), 0.0, "exact")
    if isinstance(event, AtLeast) and (found := _in_independent_parts(event, budget, r)):
        return found
    values = compared_values(event)
    if len(values) == 1 and (moments := normal_moments([values[0]])):
        normal = Source(laws.normal(), moments[0].item(), math.sqrt(moments[1].item()))
        if not normal.scale:
            state = LimitState(event, budget)
            return Integral(float(state.combine(state.margins_of(moments[0][None]))[0] < 0), 0.0, "exact")
        if isinstance(event, Inequality):
            score = (event.threshold - normal.loc) / normal.scale
            value = float(special.ndtr(score if event.below else -score))
            return Integral(value, max(1e-12 * value, SMALLEST), "exact, from the normal distribution")
        event = with_value(event, normal)
    state = LimitState(event, budget)
    found = (None if exact.applies(state) else _on_grids(state, r)) or by_points(state)
    omitted = sum(sum(source.law.omitted_mass) for source in state.sources)
    return replace(found, error=found.error + omitted)


def by_points(state: LimitState, sample_size: int = 0) -> Integral:
    """From the event's margins at points. With a `sample_size`, points inside the event are wanted too."""
    try:
        if search.oscillates(state):
            return _oscillating(state, sample_size)
        if exact.applies(state):
            return exact.integrate(state, sample_size)
        return search.integrate(state, either_side=not sample_size)
    except OutOfCallsError:
        return Integral(0.0, 1.0, "too few calls")


def _oscillating(state: LimitState, sample_size: int) -> Integral:
    with state.budget.share(0.3) as part, contextlib.suppress(OutOfCallsError):
        if exact.applies(trial := LimitState(state.event, part)):
            found = exact.integrate(trial, sample_size)
            if found.error < 1e-6 * found.value:
                return found
    with state.budget.share(0.7) as part:
        found = search.along_stretches(LimitState(state.event, part))
    # If no stretch met the event, it lies far out, and the oscillation may be only a ripple on the way there.
    return found if found.value or state.dimension == 1 else search.integrate(state, not sample_size)


def _in_independent_parts(event: AtLeast, budget: CallBudget, r: int | None) -> Integral | None:
    places = independent_groups([compared_values(part) for part in event.parts])
    groups = [[event.parts[place] for place in group] for group in places]
    needs_all = event.count == len(event.parts)
    if len(groups) == 1 or not (needs_all or event.count == 1 or len(groups) == len(event.parts)):
        return None
    parts = []
    for number, group in enumerate(groups):
        with budget.share(1 / (len(groups) - number), len(groups) if needs_all else 1) as share:
            parts.append(integrate(all_of(group) if needs_all else any_of(group), share, r))
    count = len(groups) if needs_all else event.count
    values, errors = np.array([(part.value, part.error) for part in parts]).T
    value, low, high = (_at_least(count, np.clip(values + sign * errors, 0, 1)) for sign in (0, -1, 1))
    is_possible = np.count_nonzero(values + errors) >= count
    error = max(high - value, value - low, SMALLEST if is_possible else 0.0)
    methods = ", ".join(dict.fromkeys(part.method for part in parts))
    return Integral(value, error, f"{len(parts)} independent parts: {methods}")


def _at_least(count: int, chances: Floats) -> float:
    """The probability that at least so many independent events happen."""
    exactly = np.ones(1)
    for chance in chances:
        exactly = np.convolve(exactly, [1 - chance, chance])
    return min(float(exactly[count:].sum()), 1.0)


def _on_grids(state: LimitState, r: int | None) -> Integral | None:
    """From the distribution of the one compared value, if the engine's results at three sizes agree."""
    values = state.function.outputs
    if len(values) > 1 or state.has_black_box:
        return None
    is_discrete, stages = not state.is_continuous.any(), plan(values[0])
    if not is_discrete and any(len(stage.leaves) > 2 for stage in stages):
        return None
    least = 1e-14 if is_discrete else 1e-10 if state.dimension > _MANY_SOURCES else _GRID_TAIL
    found: list[float] = []
    largest = max(r, 64) if r else DEFAULT_R if is_discrete or len(stages) < _MANY_STAGES else 256
    for size in (largest // 4, largest // 2, largest):
        try:
            result = results.deterministic(values[0], size, warn=False)
        except UncertaintyError:  # it overflows, say, which does not stop a search
            return None
        found.append(_from_law(state, law_of(result)))
        if result.undefined > 1e-12 or not least < found[-1] < 1 - least:
            return None
    rarer = min(found[-1], 1 - found[-1])
    # All sizes cut the far tails into much the same cells, so part of the error does not show between them.
    shared = 1e-9 * rarer if is_discrete else 2e-4 * rarer + min(5e-7, 0.03 * rarer)
    error = 3 * float(np.ptp(found)) + shared
    allowed = 0.05 if state.dimension > _MANY_SOURCES else 0.01
    return Integral(found[-1], error, result.method) if error < allowed * rarer else None


def _from_law(state: LimitState, law: Law) -> float:
    """The mass of the thresholds, and of the gaps between them, at which the event holds."""
    cuts = np.unique([each.threshold for each in state.inequalities])
    lower = np.append(law.cdf(cuts, strict=True), 1.0) - np.append(0.0, law.cdf(cuts))
    upper = np.append(1.0, law.sf(cuts)) - np.append(law.sf(cuts) + law.pmf(cuts), 0.0)
    gaps = np.where(np.append(0.0, law.cdf(cuts)) < 0.5, lower, upper)  # each from its nearer end
    inside = np.append(np.nextafter(cuts[0], -np.inf), np.nextafter(cuts, np.inf))
    holds = state.combine(state.margins_of(np.append(inside, cuts)[None])) < 0
    return float(np.append(gaps, law.pmf(cuts))[holds].sum())
