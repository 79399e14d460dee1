"""Expressions as plain functions of their sources, for analyses that choose their own points."""

from collections.abc import Sequence
from typing import Any, cast

import numpy as np
from scipy import special

from utpa_sim.distributions.scores import quantiles_at
from utpa_sim.engine.graph import Node, Source, walk
from utpa_sim.engine.program import WORKING_FLOATS, lifetimes, run
from utpa_sim.support import Floats


class PointFunction:
    """Scalar `outputs` as a function of their independent `sources`.

    Each method takes an array with a row for each source and a column for each point. It returns a row for
    each output, and for each point whether every condition (`given`) holds there.
    """

    def __init__(self, outputs: Sequence[Node]) -> None:
        self.outputs = list(outputs)
        leaves, self.operations = walk(outputs)
        self.sources = cast(list[Source], leaves)
        self.cost = sum(node.cost for node in leaves + self.operations)  # nanoseconds a point, roughly
        self._expiry, floats_held = lifetimes(self.operations, self.outputs)
        self._block = max(1, min(2**14, WORKING_FLOATS // floats_held))

    def at_values(self, values: Any) -> tuple[Floats, Any]:
        """At the sources' own values."""
        count = len(values[0])
        results, holds = np.empty((len(self.outputs), count)), np.ones(count, bool)
        for start in range(0, count, self._block):
            block = slice(start, start + self._block)
            known: dict[Node, Any] = {s: row[block] for s, row in zip(self.sources, values, strict=True)}
            kept = run(self.operations, known, 1, self._expiry)
            for row, output in zip(results, self.outputs, strict=True):
                row[block] = known[output]
            if kept is not None:
                holds[block] = kept
        return results, holds

    def at_scores(self, scores: Floats, exact: bool = False) -> tuple[Floats, Any]:
        """At points of standard normal space, which keeps the precision of both tails."""
        return self.at_values(
            [values_at_scores(s, row, exact) for s, row in zip(self.sources, scores, strict=True)]
        )

    def at_levels(self, levels: Floats) -> tuple[Floats, Any]:
        """At points of the unit cube."""
        return self.at_scores(special.ndtri(levels))


def values_at_scores(source: Source, scores: Floats, exact: bool = False) -> Floats:
    """The source's quantiles at these normal scores: see `scores.quantiles_at`."""
    return source.loc + source.scale * quantiles_at(source.law, scores, exact)
