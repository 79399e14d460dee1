"""One stage of a plan, and what the engine needs to know about it."""

import math
from collections.abc import Container
from typing import NamedTuple

import numpy as np

from utpa_sim.distributions.piecewise import Law
from utpa_sim.engine.graph import COMPARE, GIVEN, JUMP, LINEAR, STEP, Node, is_opaque, walk

_HEAVY = 1500.0  # nanoseconds a point
NAMED_LEAVES = 60  # only a stage of few leaves is asked which is which


class Outcome(NamedTuple):
    """A computed stage."""

    law: Law
    method: str
    resolution: int  # how many pieces of density the method supports
    tail_limit: float  # the method cannot resolve a tail with less probability than this; 0 if it is exact


class Stage:
    """`root` as a function of independent `leaves`, which are sources or the roots of earlier stages.

    Costs are nanoseconds a point. `joint_cost` is that of the operations that read several leaves, and
    `single_cost` that of the rest. `heavy_cost` is that of the dearest operations alone.
    """

    def __init__(self, root: Node, stop: Container[Node] = ()) -> None:
        self.root = root
        self.leaves, self.operations = walk((root,), stop)
        self.single_cost = self.joint_cost = self.heavy_cost = 0.0
        self.width = 1  # the most entries in any value
        self.has_jumps = False
        self.curves_jointly = False  # whether a curved operation reads several leaves
        self.is_opaque = False  # whether an operation may run a user's code
        self._curved_leaves = self._squared_leaves = self._heavy_leaves = self._uses = 0
        self._survey()

    def _survey(self) -> None:
        """One pass over the operations. A set of leaves is an integer with a bit for each."""
        reads = {
            leaf: 1 << k if k < NAMED_LEAVES else 3 << NAMED_LEAVES for k, leaf in enumerate(self.leaves)
        }
        for node in self.operations:
            leaves = 0
            for arg in node.args:
                if isinstance(arg, Node):
                    if node.function is np.multiply:
                        self._squared_leaves |= leaves & reads[arg]
                    leaves |= reads[arg]
                    self._uses += 1
            reads[node] = leaves
            is_joint = leaves.bit_count() > 1
            if is_joint:
                self.joint_cost += node.cost
            else:
                self.single_cost += node.cost
            if node.kind != LINEAR:
                self._curved_leaves |= leaves
                self.curves_jointly |= is_joint
                self.has_jumps |= node.kind >= STEP
                self.is_opaque |= is_opaque(node)
            if node.cost > _HEAVY:
                self._heavy_leaves |= leaves
                self.heavy_cost += node.cost
            if node.shape:
                self.width = max(self.width, math.prod(node.shape))

    @property
    def cost(self) -> float:
        return self.single_cost + self.joint_cost

    @property
    def is_cheap(self) -> bool:
        """Whether the work on a point is little more than the engine's own."""
        return self.cost < _HEAVY and not self.is_opaque

    @property
    def is_curved(self) -> bool:
        return self._curved_leaves > 0

    @property
    def is_tree(self) -> bool:
        """Whether no value is used twice."""
        return self._uses < len(self.leaves) + len(self.operations)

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
