"""Cuts a graph into stages. Each stage's law then serves as a source for a later one."""

from typing import cast

import numpy as np

from utpa_sim.engine.graph import COMPARE, LINEAR, MIXTURE, SOURCE, Node, Source
from utpa_sim.engine.modules import find_modules
from utpa_sim.engine.stage import Stage

SKETCH_R = 8  # up to this r, a stage's time goes on overheads and not on points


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
