"""Finds the entries of an array that are one expression with different numbers in it."""

from collections.abc import Iterator, Sequence
from operator import attrgetter, itemgetter
from typing import Any

import numpy as np

from utpa_sim.analysis.entries import is_elementwise
from utpa_sim.arithmetic.terms import Rearrangement
from utpa_sim.engine.graph import Node, Source
from utpa_sim.engine.program import lifetimes, run
from utpa_sim.support import Floats

_FEWEST_ROWS = 8


class _UnalikeError(Exception):
    """Its argument has a key for each row, by which they split into groups that may be alike."""


def _require_alike(keys: list[Any]) -> None:
    if keys.count(keys[0]) < len(keys):
        raise _UnalikeError(keys)


class Template:
    """One expression for many rows. Each row has its own constants, and its own place for each source."""

    def __init__(self, rows: Sequence[Node]) -> None:
        self.count = len(rows)
        self.sources: list[Source] = []
        self.operations: list[Node] = []
        self._placements: list[Floats] = []  # of each source: the rows' locations and scales
        self.constants: dict[Node, Floats] = {}
        self._identities: list[Any] = []
        self._merged: dict[Any, Any] = {}
        self.root = self._merge(tuple(rows))
        # In one row of x - x[0], two of the template's sources are the same.
        repeats = (np.diff(np.sort(self._identities, axis=0), axis=0) == 0).any(axis=0)
        if repeats.any():
            raise _UnalikeError(np.where(repeats, np.arange(self.count), -1).tolist())

    def _merge(self, column: tuple[Any, ...]) -> Any:
        """The template's term for these scalars, one from each row."""
        if (known := self._merged.get(column)) is not None:
            return known
        _require_alike([*map(type, column)])
        first = column[0]
        if not isinstance(first, Node):
            return self._constant(np.array(column))
        if isinstance(first, Source):
            merged: Node = self._source(column)
        elif isinstance(first.function, itemgetter):
            _require_alike([isinstance(node.function, itemgetter) and node.args[0] for node in column])
            places = _places_in(first.args[0])
            merged = self._picked(first.args[0], np.array([node.function(places) for node in column]))
        else:
            _require_alike([*map(attrgetter("function"), column)])
            arguments = [*map(attrgetter("args"), column)]
            _require_alike([*map(len, arguments)])
            if any(getattr(arg, "shape", ()) for arg in first.args):
                raise _UnalikeError(range(self.count))
            columns = (tuple(map(itemgetter(k), arguments)) for k in range(len(first.args)))
            merged = self._operation(first, [*map(self._merge, columns)])
            merged.denominator = max(map(attrgetter("denominator"), column))
        self._merged[column] = merged
        return merged

    def _picked(self, array: Any, places: Any) -> Any:
        """The template's term for these entries of a flattened array, one for each row."""
        if not isinstance(array, Node):
            return self._constant(np.ravel(array)[places])
        if not array.shape:
            return self._merge((array,) * self.count)
        if (key := (array, places.tobytes())) in self._merged:
            return self._merged[key]
        if isinstance(array.function, Rearrangement):
            return self._picked(array.args[0], array.function.chosen.ravel()[places])
        if not is_elementwise(array.function):
            raise _UnalikeError(range(self.count))
        spread = [np.broadcast_to(_places_in(arg), array.shape).ravel()[places] for arg in array.args]
        self._merged[key] = self._operation(array, [*map(self._picked, array.args, spread)])
        return self._merged[key]

    def _constant(self, values: Floats) -> float | Node:
        if (values == values[0]).all():
            return float(values[0])
        leaf = Node(np.ones, ())
        self.constants[leaf] = values
        return leaf

    def _source(self, column: tuple[Source, ...]) -> Source:
        _require_alike([*map(attrgetter("law"), column)])
        self.sources.append(Source(column[0].law))
        self._placements.append(np.array([[*map(attrgetter(name), column)] for name in ("loc", "scale")]))
        self._identities.append(np.fromiter(map(id, column), np.intp))
        return self.sources[-1]

    def _operation(self, like: Node, args: list[Any]) -> Node:
        self.operations.append(Node(like.function, tuple(args), like.kind))
        self.operations[-1].denominator = like.denominator
        return self.operations[-1]

    def at(self, rows: Any, standard: Sequence[Floats], outputs: Sequence[Node] = ()) -> list[Floats]:
        """The root and further outputs as (rows, points), given each source's values before it is placed."""
        values: dict[Node, Floats] = {leaf: column[rows, None] for leaf, column in self.constants.items()}
        for source, (loc, scale), unplaced in zip(self.sources, self._placements, standard, strict=True):
            values[source] = scale[rows, None] * unplaced
            values[source] += loc[rows, None]
        wanted = [self.root, *outputs]
        operations = [*dict.fromkeys(self.operations + [node for node in outputs if node.args])]
        run(operations, values, 2, lifetimes(operations, wanted)[0])
        return [values[node] for node in wanted]


def _places_in(term: Any) -> Any:
    shape = getattr(term, "shape", ())
    return np.arange(np.prod(shape, dtype=int)).reshape(shape)


def templates_of(nodes: Sequence[Node]) -> Iterator[tuple[Any, Template]]:
    """The places and the template of each large group of alike entries."""
    groups = [list(range(len(nodes)))]
    while groups:
        places = groups.pop()
        try:
            template = Template([nodes[place] for place in places])
        except RecursionError:
            continue
        except _UnalikeError as unalike:
            by_key: dict[Any, list[int]] = {}
            for place, key in zip(places, unalike.args[0], strict=True):
                by_key.setdefault(key, []).append(place)
            groups += [group for group in by_key.values() if len(group) >= _FEWEST_ROWS]
        else:
            yield np.array(places), template
