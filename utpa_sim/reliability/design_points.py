"""An event's design points, the most likely ways for it to happen, in terms of the user's own inputs."""

import math
from collections.abc import Mapping
from dataclasses import dataclass

import numpy as np
from scipy import special

from utpa_sim.analysis.conditions import conditioning_event, without_conditions
from utpa_sim.analysis.inputs import named_inputs, normal_score, single_node
from utpa_sim.analysis.rare_events import call_budget, search
from utpa_sim.analysis.rare_events.events import ALWAYS, NEVER, all_of
from utpa_sim.analysis.rare_events.limit_state import LimitState
from utpa_sim.analysis.rare_events.logic import event_of
from utpa_sim.arithmetic.black_box import Progress, counting
from utpa_sim.arithmetic.gaussian import normal_moments
from utpa_sim.arithmetic.uncertain import Operand
from utpa_sim.distributions.distribution import law_of
from utpa_sim.engine import results
from utpa_sim.engine.graph import Node, Source, walk
from utpa_sim.engine.program import PointFunction
from utpa_sim.support import Floats

_MOST_POINTS = 20_000
_LEAST_SHARE = 0.1  # a design point is listed if it is at least this share as likely as the first


@dataclass(frozen=True)
class DesignPoint:
    """Made by `design_points`. The inputs' `values` where an event comes nearest to their medians.

    `scores` says how unusual each value is: the number of standard deviations at which a normal has the same
    percentile. `distance` is the reliability index β, and Φ(−β) is FORM's estimate of the probability.
    `unnamed` is the part of that distance that lies along sources behind none of the inputs.
    """

    values: dict[str, float]
    scores: dict[str, float]
    distance: float
    unnamed: float


def design_points(
    event: Operand, inputs: Mapping[str, Operand], *, max_calls: int | None = None, progress: Progress = True
) -> list[DesignPoint]:
    """The most likely way for the `event` to happen, and then any other way that is a tenth as likely.

    `inputs` maps names to the values to report. `max_calls` and `progress` are as for `evaluate`. The list is
    empty if no point of the event was found.
    """
    root, limit = single_node(event, "the event"), call_budget.checked_limit(max_calls)
    named = named_inputs([], inputs)
    (root, *nodes), conditions = without_conditions([root, *named.values()])
    budget = call_budget.budget_for([root, *conditions], limit)
    budget.left = min(budget.left, _MOST_POINTS)
    with counting(limit, progress):
        whole = all_of([event_of(root), conditioning_event(conditions, budget, root)[0]])
        if whole is ALWAYS or whole is NEVER:
            sources, points = [], [np.empty(0)] if whole is ALWAYS else []
        else:
            state = LimitState(whole, budget)
            sources, points = state.sources, search.nearest_points(state)
        logs = special.log_ndtr([-np.linalg.norm(point) for point in points])
        likely = [
            point for point, log in zip(points, logs, strict=True) if log >= logs[0] + np.log(_LEAST_SHARE)
        ]
        return [_described(point, sources, dict(zip(named, nodes, strict=True))) for point in likely]


def _described(point: Floats, sources: list[Source], inputs: dict[str, Node]) -> DesignPoint:
    """Sources that the event does not depend on stay at their medians."""
    score_of: dict[Node, float] = dict(zip(sources, point.tolist(), strict=True))

    def value_of(node: Node) -> float:
        function = PointFunction([node])
        scores = np.array([[score_of.get(source, 0.0)] for source in function.sources])
        return function.at_scores(scores, exact=True)[0].item()

    def score(node: Node, value: float) -> float:
        if isinstance(node, Source) and not node.law.is_discrete:
            return score_of.get(node, 0.0) * (-1.0 if node.scale < 0 else 1.0)
        if (normal := normal_score(node)) and (moments := normal_moments([normal])) and moments[1].item():
            return (value_of(normal) - moments[0].item()) / moments[1].item() ** 0.5
        law, at = law_of(results.deterministic(node, 128, warn=False)), np.array(value)
        below, above = (
            float(tail(at) + sign * law.pmf(at) / 2) for tail, sign in ((law.cdf, -1), (law.sf, 1))
        )
        return float(special.ndtri(max(below, 1e-17)) if below < above else -special.ndtri(max(above, 1e-17)))

    values = {name: value_of(node) for name, node in inputs.items()}
    scores = {name: score(node, values[name]) for name, node in inputs.items()}
    named = set(walk(inputs.values())[0])
    unnamed = math.hypot(*(score for source, score in score_of.items() if source not in named))
    return DesignPoint(values, scores, math.hypot(*point), unnamed)
