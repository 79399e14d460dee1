"""An array's entries as expressions of their own, so that one entry does not cost as much as them all."""

import math
import operator
from typing import Any

import numpy as np

from utpa_sim.arithmetic import terms, ufuncs
from utpa_sim.engine.graph import LINEAR, Node, substitute, walk

_MOST_PICKED = 8  # an expression that uses more entries is quicker on the whole arrays
_ELEMENTWISE = (ufuncs.choose, ufuncs.both, ufuncs.either, ufuncs.exactly_one, ufuncs.opposite)
Index = tuple[int, ...]


def without_other_entries(root: Node) -> Node:
    """The same value, where each entry of an array comes from only those entries that it depends on."""
    operations = walk([root])[1]
    picked = [node for node in operations if isinstance(node.function, operator.itemgetter)]
    if not 0 < len(picked) <= _MOST_PICKED:
        return root
    arrays = [node for node in operations if node.shape]
    entries = {node: _entry(node.args[0], node.function(_Indices()), arrays) for node in picked}
    return substitute([root], entries)[0]


def is_elementwise(function: Any) -> bool:
    return (
        isinstance(function, np.ufunc | ufuncs.Comparison)
        or hasattr(function, "is_elementwise")
        or function in _ELEMENTWISE
    )


class _Indices:
    """Tells an `itemgetter`'s index."""

    def __getitem__(self, index: Index | int) -> Index:
        return index if isinstance(index, tuple) else (index,)


def _entry(array: Node, index: Index, arrays: list[Node]) -> Node:
    """`arrays` holds the operations under the array, arguments first."""
    needed: dict[Node, dict[Index, Node]] = {node: {} for node in arrays}
    needed[array][index] = array
    for node in reversed(arrays):
        for own in needed[node]:
            for arg, place in _operands(node, own) or ():
                if isinstance(arg, Node) and arg.shape:
                    needed[arg][place] = arg

    def scalar(term: Any, place: Index) -> Any:
        if isinstance(term, Node):
            return needed[term][place] if term.shape else term
        return float(np.asarray(term)[place])

    for node in arrays:
        for own in needed[node]:
            operands = _operands(node, own)
            if operands is None:
                # A node with one axis may give a tuple, as a model's mean and variance are.
                pick = operator.itemgetter(own[0] if len(own) == 1 else own)
                needed[node][own] = Node(pick, (node,), LINEAR, cost=0.0)
            elif isinstance(node.function, terms.Rearrangement):
                needed[node][own] = scalar(*operands[0])
            else:
                args = tuple(scalar(*operand) for operand in operands)
                needed[node][own] = Node(
                    node.function, args, node.kind, (), node.cost / math.prod(node.shape)
                )
    return needed[array][index]


def _operands(node: Node, index: Index) -> list[tuple[Any, Index]] | None:
    """Each argument and its one entry that this entry depends on, or None if it depends on more."""
    function = node.function
    if isinstance(function, terms.Rearrangement):
        [array] = node.args
        return [(array, tuple(map(int, np.unravel_index(function.chosen[index], array.shape))))]
    if not is_elementwise(function):
        return None
    shapes = map(terms.shape_of, node.args)
    places = [tuple(k % n for k, n in zip(index[len(index) - len(s) :], s, strict=True)) for s in shapes]
    return list(zip(node.args, places, strict=True))
