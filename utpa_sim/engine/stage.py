"""One stage of a plan, and what the engine needs to know about it."""

import math
from collections.abc import Container
from dataclasses import dataclass

import numpy as np
from propcache import cached_property

from utpa_sim.distributions.piecewise import Law
from utpa_sim.engine.graph import COMPARE, GIVEN, JUMP, LINEAR, STEP, Node, is_opaque, walk

_HEAVY = 1500.0  # nanoseconds a point
NAMED_LEAVES = 60  # only a stage of few leaves is asked which is which


@dataclass(slots=True)
class Outcome:
    """A computed stage."""

    law: Law
    method: str
    resolution: int  # how many pieces of density the method supports
    tail_limit: float  # the method cannot resolve a tail with less probability than this; 0 if it is exact


class Stage:
    """`root` as a function of independent `leaves`, which are sources or the roots of earlier stages.

    Costs are nanoseconds a point. Of the whole `cost`, `joint_cost` is that of the operations that read
    several leaves, and `heavy_cost` that of the dearest ones.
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
        """One pass over the operations. A set of leaves is an integer with a bit for each."""
        reads: dict[Node, int] = {}
        for k, leaf in enumerate(self.leaves):
            reads[leaf] = 1 << k if k < NAMED_LEAVES else 3 << NAMED_LEAVES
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
