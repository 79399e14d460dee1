"""Cuts a graph into stages. Each stage's law then serves as a source for a later one."""

import math
from collections.abc import Container
from dataclasses import dataclass
from typing import cast

import numpy as np
from propcache import cached_property

from utpa_sim.distributions.piecewise import Law
from utpa_sim.engine.graph import (
    COMPARE,
    GIVEN,
    JUMP,
    LINEAR,
    MIXTURE,
    SOURCE,
    STEP,
    Node,
    Source,
    is_opaque,
    walk,
)

SKETCH_R = 8  # up to this r, a stage's time goes on overheads and not on points

_HEAVY = 1500.0  # nanoseconds a point
TRACKED_LEAVES = 60  # a stage tracks which operations read each of its first so many leaves


@dataclass(slots=True)
class StageResult:
    """A computed stage."""

    law: Law
    method: str
    resolution: int  # how many pieces of density the method supports
    tail_limit: float  # the method cannot resolve a tail with less probability than this; 0 if it is exact


class Stage:
    """`root` as a function of independent `leaves`, which are sources or the roots of earlier stages.

    Costs are nanoseconds a point. Of the whole `cost`, `joint_cost` is that of the operations that read
    several leaves, and `heavy_cost` that of the costliest ones.
    """

    def __init__(self, root: Node, stop: Container[Node] = ()) -> None:
        self.root = root
        self.leaves, self.operations = walk((root,), stop)
        self.width = 1  # the most entries in any value
        self.has_jumps = False
        self.curves_jointly = False  # whether a curved operation reads several leaves
        self.heavy_cost = 0.0
        self._curved_leaves = self._squared_leaves = self._heavy_leaves = 0
        self._survey()

    def _survey(self) -> None:
        """Sets the costs and flags in one pass. A set of leaves is an integer with a bit for each."""
        reads: dict[Node, int] = {}
        for k, leaf in enumerate(self.leaves):
            reads[leaf] = 1 << k if k < TRACKED_LEAVES else 3 << TRACKED_LEAVES
        uses, cost, joint_cost = 0, 0.0, 0.0
        for node in self.operations:
            leaves = shared = 0
            for arg in node.args:
                if isinstance(arg, Node):
                    shared |= leaves & reads[arg]
                    leaves |= reads[arg]
                    uses += 1
            reads[node] = leaves
            cost += node.cost
            is_joint = leaves & (leaves - 1) > 0
            if is_joint:
                joint_cost += node.cost
            if node.kind != LINEAR:
                self._curved_leaves |= leaves
                self.curves_jointly |= is_joint
                self.has_jumps |= node.kind >= STEP
            elif shared and node.function is np.multiply:
                self._squared_leaves |= shared
            if node.cost > _HEAVY:
                self._heavy_leaves |= leaves
                self.heavy_cost += node.cost
            if node.shape:
                self.width = max(self.width, math.prod(node.shape))
        self.cost, self.joint_cost = cost, joint_cost
        self.is_tree = uses < len(reads)  # whether no value is used twice

    @cached_property
    def is_cheap(self) -> bool:
        """Whether the work on a point is little more than the engine's own, and runs no user's code."""
        return self.cost < _HEAVY and not any(map(is_opaque, self.operations))

    @property
    def is_curved(self) -> bool:
        return self._curved_leaves > 0

    @property
    def jumps_obliquely(self) -> bool:
        """Whether a jump can run across the axes. A grid would misplace half a row of cells along it."""
        return self.has_jumps and any(node.kind in (STEP, JUMP, COMPARE, GIVEN) for node in self.operations)

    def is_curved_in(self, leaf: int) -> bool:
        """Whether the leaf at this place passes through a curved function."""
        return self._curved_leaves >> leaf & 1 == 1

    def is_affine_in(self, leaf: int) -> bool:
        """Whether the leaf at this place is neither curved nor multiplied by itself."""
        return (self._curved_leaves | self._squared_leaves) >> leaf & 1 == 0

    def light_leaves(self) -> list[int]:
        """The places of the leaves that no heavy operation reads."""
        return [k for k in range(len(self.leaves)) if not self._heavy_leaves >> k & 1]


def plan(root: Node, r: int | None = None, whole: Stage | None = None) -> list[Stage]:
    """The stages in order; the last is the root's. `whole` is `Stage(root)`, if the caller has it."""
    whole = whole or Stage(root)
    if needs_no_cut(whole) or (r is not None and r <= SKETCH_R and _can_be_sketched(whole)):
        return [whole]
    cuts = _choose_cuts(root, whole.operations)
    stages = []
    done: set[Node] = set()
    for node in whole.operations:
        if node in cuts or node is root:
            stages.append(Stage(node, done))
            done.add(node)
    return stages


def needs_no_cut(stage: Stage) -> bool:
    """A quick test that spares small expressions the full analysis."""
    if stage.has_jumps or len(stage.leaves) > 2:
        return False
    # In a tree, a curved function of one of two sources would gain from a finer stage of its own.
    return len(stage.leaves) == 1 or not (stage.curves_jointly or (stage.is_curved and stage.is_tree))


def _can_be_sketched(whole: Stage) -> bool:
    """Whether one small grid or design over the whole expression is about as accurate as small stages."""
    if whole.has_jumps or not whole.is_cheap or len(whole.leaves) > 20:
        return False
    return not any(cast(Source, leaf).law.is_discrete for leaf in whole.leaves)


def _choose_cuts(root: Node, operations: list[Node]) -> set[Node]:
    """The modules that end a stage. Smaller stages are more accurate, but every cut costs a binning."""
    source_counts = find_modules(root)
    enclosing, largest_inside = _nesting(root, operations, source_counts)
    cuts: set[Node] = set()
    affine: set[Node] = set()  # affine functions of one source or cut, which gain nothing from a stage

    def is_leaf_or_affine(arg: object) -> bool:
        return isinstance(arg, Node) and (arg.kind == SOURCE or arg in cuts or arg in affine)

    for node in operations:
        if node not in source_counts:
            continue
        sources_meet_here = largest_inside.get(node, 0) < source_counts[node]
        sources_meet_next = source_counts[enclosing[node]] > source_counts[node]
        if node.kind in (COMPARE, MIXTURE):  # exact, given the laws of the arguments
            cuts.add(node)
            cuts.update(arg for arg in node.args if isinstance(arg, Node) and arg in source_counts)
        elif sources_meet_here:
            cuts.add(node)
        elif slope_of(node) and any(map(is_leaf_or_affine, node.args)):
            affine.add(node)
        elif sources_meet_next:
            cuts.add(node)
    return cuts


def _nesting(
    root: Node, operations: list[Node], source_counts: dict[Node, int]
) -> tuple[dict[Node, Node], dict[Node, int]]:
    """The nearest module above each node, and for each module the most sources in one directly inside it."""
    enclosing = {root: root}
    largest_inside: dict[Node, int] = {}
    for node in reversed(operations):
        above = node if node in source_counts else enclosing[node]
        for arg in node.args:
            if isinstance(arg, Node):
                enclosing[arg] = above
                if arg in source_counts:
                    largest_inside[above] = max(largest_inside.get(above, 0), source_counts[arg])
    return enclosing, largest_inside


def slope_of(node: Node) -> float:
    """The slope of an operation that is affine in its one uncertain argument, else 0."""
    if node.kind != LINEAR or node.shape:
        return 0.0
    if node.function is np.negative:
        return -1.0
    if len(node.args) != 2:
        return 0.0
    first, second = node.args
    constant = first if isinstance(first, float) else second
    if not isinstance(constant, float) or not abs(constant) < np.inf:
        return 0.0
    if node.function is np.multiply:
        return constant
    if node.function is np.divide:
        return 1 / constant if constant else 0.0
    if node.function is np.subtract:
        return 1.0 if constant is second else -1.0
    return 1.0 if node.function is np.add else 0.0


def find_modules(root: Node) -> dict[Node, int]:
    """The scalar modules, each with its number of sources.

    A module is a node whose sources reach the root through it alone, so its law can stand in for it. The test
    is Dutuit and Rauzy's for fault trees: one depth-first walk times every visit, and a node is a module if
    all visits to its descendants fall between entering and leaving it.
    """
    entered, last_visit, departures = _time_visits(root)
    modules = {}
    earliest: dict[Node, int] = {}  # of the visits to a node and to its descendants
    latest: dict[Node, int] = {}
    for node, left, source_count in departures:
        first, last = left, 0
        for arg in node.args:
            if isinstance(arg, Node):
                first, last = min(first, earliest[arg]), max(last, latest[arg])
        if entered[node] < first and last < left and not node.shape:
            modules[node] = source_count
        earliest[node], latest[node] = min(first, entered[node]), max(last, last_visit[node])
    return modules


def _time_visits(root: Node) -> tuple[dict[Node, int], dict[Node, int], list[tuple[Node, int, int]]]:
    """Each node's first and last visit; then, in order of leaving, the time and the sources found below."""
    entered: dict[Node, int] = {}
    last_visit: dict[Node, int] = {}
    departures = []
    # A node is stacked with None to enter it, and with the sources counted until then to leave it.
    stack: list[tuple[Node, int | None]] = [(root, None)]
    clock = sources = 0
    while stack:
        node, sources_before = stack.pop()
        clock += 1
        last_visit[node] = clock
        if sources_before is not None:
            departures.append((node, clock, sources - sources_before))
        elif node not in entered:
            entered[node] = clock
            stack.append((node, sources))
            sources += node.kind == SOURCE
            stack += [(arg, None) for arg in node.args if isinstance(arg, Node)]
    return entered, last_visit, departures
