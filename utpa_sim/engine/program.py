"""Runs a list of operations on the values of their leaves."""

import math
from collections.abc import Sequence
from typing import Any

import numpy as np

from utpa_sim.engine.graph import COMPARE, GIVEN, STEP, Node
from utpa_sim.errors import UncertaintyError

WORKING_FLOATS = 2**23  # 64 MB of intermediate values at a time


@np.errstate(all="ignore")
def run(
    operations: list[Node], values: dict[Node, Any], axes: int, expiry: Sequence[list[Node]] | None = None
) -> Any:
    """Add each operation's value to `values`, and return where every condition holds (None if none is set).

    `axes` is the number of grid axes. `expiry` lists the values to drop after each operation.
    """
    kept = None
    spent = iter(expiry or ())
    for node in operations:
        args = []
        for arg in node.args:
            if isinstance(arg, Node):
                args.append(values[arg])
            else:
                args.append(arg if isinstance(arg, float) else arg.reshape(arg.shape + (1,) * axes))
        values[node] = node.function(*args)
        if node.kind == GIVEN:
            holds = args[1] != 0
            kept = holds if kept is None else kept & holds
        if expiry:
            for done in next(spent):
                del values[done]
    return kept


def lifetimes(operations: list[Node], outputs: Sequence[Node]) -> tuple[list[list[Node]], int]:
    """What can be dropped after each operation, and the most floats per point that are ever held."""
    needed = set(outputs)
    expiry: list[list[Node]] = []
    for node in reversed(operations):
        last_read = [*dict.fromkeys(arg for arg in node.args if isinstance(arg, Node) and arg not in needed)]
        needed.update(last_read)
        expiry.append(last_read)
    expiry.reverse()
    held = most = len(needed) - len(operations)
    for node, spent in zip(operations, expiry, strict=True):
        size = math.prod(node.shape)
        held += size
        most = max(most, held + size)
        held -= sum(math.prod(arg.shape) for arg in spent)
    return expiry, max(most, 1)


def takes_steps(operations: list[Node], discrete_leaves: list[Node], root: Node) -> bool:
    """Whether the root takes separate values only, however close together they are."""
    discrete = set(discrete_leaves)
    for node in operations:
        args = node.args[:1] if node.kind == GIVEN else node.args
        if node.kind in (STEP, COMPARE) or all(arg in discrete for arg in args if isinstance(arg, Node)):
            discrete.add(node)
    return root in discrete


def undefined_share(defined: float, kept: float) -> float:
    """The share of the mass that meets the conditions and has no finite value."""
    if kept <= 0:
        raise UncertaintyError("the condition never holds, or is too rare to resolve")
    share = 1 - defined / kept
    return share if share > 1e-13 else 0.0
