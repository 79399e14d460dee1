"""Cuts a graph into stages, each of which is compressed and then serves as a source for the next."""

import math
from collections.abc import Container

import numpy as np

from utpa_sim.engine.graph import COMPARE, LINEAR, MIXTURE, SOURCE, STEP, Node, walk

_HEAVY = 1500.0  # nanoseconds a point


class Stage:
    """`root` as a function of independent `leaves`, which are sources or the roots of earlier stages.

    `curved` has a bit for each leaf, set if it passes through a curved function. `jumps` tells whether any
    operation is discontinuous, and `width` is the most entries in any value. `joint_cost` is that of the
    operations that read several leaves, and `single_cost` that of the rest. `heavy_cost` is that of the
    dearest operations alone, and `heavy` has the bits of the leaves that they read.
    """

    def __init__(self, root: Node, stop: Container[Node] = ()) -> None:
        self.root = root
        self.leaves, self.operations = leaves, operations = walk((root,), stop)
        # Only a stage of few leaves is asked which is which, so the later ones share two bits.
        reads, bit = {}, 1
        for leaf in leaves:
            reads[leaf], bit = bit, bit << 1 if bit < 2**60 else 3 << 60
        curved, jumps, bends_jointly, width, uses = 0, False, False, 1, 0
        single_cost = joint_cost = 0.0
        self.heavy, self.heavy_cost = 0, 0.0
        for node in operations:
            bits = 0
            for arg in node.args:
                if isinstance(arg, Node):
                    bits |= reads[arg]
                    uses += 1
            reads[node] = bits
            joint = bits & (bits - 1)
            if joint:
                joint_cost += node.cost
            else:
                single_cost += node.cost
            if node.kind != LINEAR:
                curved |= bits
                jumps = jumps or node.kind >= STEP
                bends_jointly = bends_jointly or joint > 0
            if node.cost > _HEAVY:
                self.heavy |= bits
                self.heavy_cost += node.cost
            if node.shape:
                width = max(width, math.prod(node.shape))
        self.curved, self.jumps, self.width = curved, jumps, width
        self.single_cost, self.joint_cost = single_cost, joint_cost
        # A quick test that spares small expressions the full analysis. In a tree, where no value is used
        # twice, a function of one source would gain from a finer stage of its own.
        is_tree = uses < len(leaves) + len(operations)
        self.needs_no_cut = not jumps and (
            len(leaves) == 1 or (len(leaves) == 2 and not bends_jointly and not (is_tree and curved))
        )


def plan(root: Node) -> list[Stage]:
    """The stages in order; the last is the root's."""
    whole = Stage(root)
    if whole.needs_no_cut:
        return [whole]
    cuts = _choose_cuts(root, whole.operations)
    stages = []
    done: set[Node] = set()
    for node in whole.operations:
        if node in cuts or node is root:
            stages.append(Stage(node, done))
            done.add(node)
    return stages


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


def _modules(root: Node) -> dict[Node, int]:
    """The nodes whose sources reach the root through them alone, each with its number of sources.

    One depth-first walk dates every visit. A node qualifies if all visits to its descendants fall
    between entering and leaving it (Dutuit and Rauzy's test for the modules of a fault tree).
    """
    entered: dict[Node, int] = {}
    last_visit: dict[Node, int] = {}
    finished: list[tuple[Node, int, int]] = []
    stack: list[tuple[Node, int]] = [(root, -1)]
    clock = sources = 0
    while stack:
        node, sources_before = stack.pop()
        clock += 1
        last_visit[node] = clock
        if sources_before >= 0:
            finished.append((node, clock, sources - sources_before))
        elif node not in entered:
            entered[node] = clock
            stack.append((node, sources))
            sources += node.kind == SOURCE
            stack += [(arg, -1) for arg in node.args if isinstance(arg, Node)]
    modules = {}
    span: dict[Node, tuple[int, int]] = {}
    for node, left, count in finished:
        earliest, latest = clock, 0
        for arg in node.args:
            if isinstance(arg, Node):
                earliest, latest = min(earliest, span[arg][0]), max(latest, span[arg][1])
        if earliest > entered[node] and latest < left and not node.shape:
            modules[node] = count
        span[node] = min(earliest, entered[node]), max(latest, last_visit[node])
    return modules


def _choose_cuts(root: Node, operations: list[Node]) -> set[Node]:
    """Cut where sources have just met, and after the last curved function of one of them."""
    modules = _modules(root)
    enclosing: dict[Node, Node] = {root: root}  # the nearest module above each node
    widest_inside: dict[Node, int] = {}
    for node in reversed(operations):
        above = node if node in modules else enclosing[node]
        for arg in node.args:
            if isinstance(arg, Node):
                enclosing[arg] = above
                if arg in modules:
                    widest_inside[above] = max(widest_inside.get(above, 0), modules[arg])
    cuts: set[Node] = set()
    affine: set[Node] = set()  # affine functions of one source or cut: compressing them gains nothing
    for node in operations:
        if node not in modules:
            continue
        above = enclosing[node]
        if node.kind in (COMPARE, MIXTURE):
            cuts.add(node)
            cuts.update(arg for arg in node.args if isinstance(arg, Node) and arg in modules)
        elif widest_inside.get(node, 0) < modules[node]:
            cuts.add(node)
        elif slope_of(node) and any(
            isinstance(arg, Node) and (arg.kind == SOURCE or arg in cuts or arg in affine)
            for arg in node.args
        ):
            affine.add(node)
        elif modules[above] > modules[node]:
            cuts.add(node)
    return cuts
