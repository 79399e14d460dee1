"""Chooses how an array is evaluated: entry by entry, as rows of a template, or in one pass."""

import math
from collections.abc import Callable, Sequence
from functools import cache, partial
from typing import Any

import numpy as np

from utpa_sim.analysis.arrays import columns
from utpa_sim.analysis.arrays.one_pass import OnePass
from utpa_sim.analysis.arrays.templates import templates_of
from utpa_sim.analysis.entries import without_other_entries
from utpa_sim.arithmetic.black_box import black_boxes
from utpa_sim.distributions.arrays import MISSING, SUMMARY_SIZE, UNDEFINED_SHARE, Distributions
from utpa_sim.distributions.distribution import Distribution
from utpa_sim.engine import results
from utpa_sim.engine.graph import Node, walk
from utpa_sim.engine.plan import plan
from utpa_sim.engine.sizes import check_work, choose_r, work
from utpa_sim.errors import NeverDefinedError

_FEW, _SAMPLED = 16, 4  # entries that the engine takes one by one, and that stand for the rest in estimates
_MOST_SOURCES, _MOST_OPERATIONS = 40, 300  # of a template
_MANY, _R_OF_MANY = 32, 256  # so many awkward rows get this r by default
_ENTRY_COST, _COSTLY = 3e5, 2e4  # nanoseconds: of any entry, and of one point of a costly one


def evaluate_array(
    nodes: list[Node], shape: tuple[int, ...], axes: Sequence[Any], r: int | None, warn: bool
) -> Distributions:
    """The distributions of nodes that have no conditions. One warning covers them all."""
    summaries = np.full((len(nodes), SUMMARY_SIZE), np.nan)
    sample = _sample(nodes)
    templates = []
    if len(nodes) > _FEW and all(map(_suits_a_template, sample)):
        templates = [(places, each) for places, each in templates_of(nodes) if not black_boxes([each.root])]
    for places, template in templates:
        summaries[places] = columns.summaries_of(template)
    is_column = 2 * sum(len(places) for places, _ in templates) > len(nodes)
    is_left = np.isnan(summaries[:, UNDEFINED_SHARE])
    left = [nodes[place] for place in np.flatnonzero(is_left)]
    left_r = r or (_R_OF_MANY if is_column and len(left) > _MANY else None)

    def by_engine(place: int) -> Distribution:
        size = left_r if is_left[place] else r
        return results.deterministic(without_other_entries(nodes[place]), size, False)

    entry: Callable[[int], Distribution] = by_engine
    if not is_column and _share_much_work(nodes, sample):
        together = OnePass(nodes, r)
        summaries = together.summaries()
        entry = by_engine if _is_chain(nodes[-1]) else together.distribution
    elif left:
        check_total_work(left, left_r)
    numbers = np.arange(len(nodes)).reshape(shape)
    found = Distributions(cache(partial(or_missing, entry)), summaries, numbers, axes)
    undefined = found.undefined
    if warn:
        results.warn_of_undefined(undefined[undefined < 1].max(initial=0.0), " in one entry")
    return found


def or_missing(entry: Callable[..., Distribution], *args: Any) -> Distribution:
    """One entry that is never defined spoils no other."""
    try:
        return entry(*args)
    except NeverDefinedError:
        return MISSING


def _sample(nodes: list[Node]) -> list[Node]:
    """A few of the entries, from the last backwards."""
    return [without_other_entries(node) for node in nodes[:: -math.ceil(len(nodes) / _SAMPLED)]]


def _suits_a_template(node: Node) -> bool:
    sources, operations = walk([node])
    return len(sources) <= _MOST_SOURCES and len(operations) <= _MOST_OPERATIONS


def _cost(nodes: list[Node]) -> float:
    leaves, operations = walk(nodes)
    return sum(node.cost for node in leaves + operations)


def _share_much_work(nodes: list[Node], sample: list[Node]) -> bool:
    """Whether the engine would take long, and spend most of that on doing the same again."""
    each = sum(_cost([node]) for node in sample) / len(sample)
    is_long = len(nodes) > _FEW and each * len(nodes) > _COSTLY / 4
    is_costly = each > _COSTLY or (len(nodes) > _FEW and bool(black_boxes(sample[:1])))
    return (is_long or is_costly) and each * len(nodes) > (1.5 if is_costly else 5) * _cost(nodes)


def _is_chain(node: Node) -> bool:
    """Whether each step adds a source of its own, so that the engine's stages beat any design."""
    return len(walk([node])[0]) > 8 and all(len(stage.leaves) <= 2 for stage in plan(node))


def check_total_work(nodes: list[Node], r: int | None) -> None:
    """Refuses entries that would take the engine too long together, judging by a few of them."""
    plans = [plan(node, r) for node in _sample(nodes)]
    each = sum(work(stages, choose_r(stages, r)) for stages in plans) / len(plans)
    check_work(len(nodes) * (each + _ENTRY_COST), "use a smaller r or fewer entries, or utpa_sim.sample")
