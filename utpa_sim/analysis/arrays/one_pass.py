"""Evaluates entries that share most of their work, such as the steps of a loop, on one design."""

import math
from collections.abc import Sequence
from functools import lru_cache, partial

import numpy as np
from propcache import cached_property

from utpa_sim.analysis import designs
from utpa_sim.analysis.arrays import shared_design
from utpa_sim.distributions import tails
from utpa_sim.distributions.arrays import MEAN, QUANTILES, SD
from utpa_sim.distributions.distribution import DEFAULT_R, Distribution
from utpa_sim.engine import poles
from utpa_sim.engine.graph import Node, walk
from utpa_sim.engine.program import PointFunction, discrete_valued, lifetimes, run, values_at_scores
from utpa_sim.engine.sizes import check_work, design_size
from utpa_sim.support import Floats

_MOST_HELD = 2**24  # values; more entries than fit take several passes
_MOST_WEIGHTED, _MOST_PROBED = 6, 64  # sources
_USUAL_WORK, _SUMMARY_COST, _SOURCE_COST = 1e10, 20.0, 30.0  # nanoseconds


class OnePass:
    """The nodes over one design. Its size follows from their sources and cost, and grows with `r`."""

    def __init__(self, nodes: Sequence[Node], r: int | None) -> None:
        self._nodes, self._r = nodes, r or DEFAULT_R
        self._whole = whole = PointFunction(nodes)
        self._varied = [source for source in whole.sources if source.law.knots[0] != source.law.knots[-1]]
        count = len(self._varied)
        # A user's function runs once, and is not taken to the far ends of its inputs.
        self._is_costly = any(hasattr(node.function, "is_black_box") for node in whole.operations)
        self._follows_tails = count <= _MOST_WEIGHTED and not self._is_costly
        n = 2**17 if count > _MOST_WEIGHTED else 2 ** (13 + 2 * (count > 4) + (not self._follows_tails))
        cost = whole.cost + _SUMMARY_COST * len(nodes) + _SOURCE_COST * count
        while n > 2**12 and (n * cost > _USUAL_WORK or n * count > 4 * _MOST_HELD):
            n //= 2
        self.n = max(n, design_size(r)) if r else n
        check_work(self.n * cost, "use a smaller r or fewer entries, or utpa_sim.sample")
        self._size = max(_MOST_HELD // self.n, 1)
        self._block = lru_cache(maxsize=1)(self._compute_block)

    @cached_property
    def _design(self) -> tuple[dict[Node, Floats], Floats]:
        sources = self._varied
        weighted = [
            k
            for k, source in enumerate(sources)
            if self._follows_tails or source.law.has_rare_outcomes or source.law.range_in_sds > 100
        ]
        values, weights = shared_design.design_for(sources, self.n, weighted)
        known: dict[Node, Floats] = dict(zip(sources, values, strict=True))
        for constant in set(self._whole.sources) - set(sources):
            known[constant] = np.full(self.n, values_at_scores(constant, np.zeros(1)))
        return known, weights

    def _compute_block(self, block: int) -> Floats:
        nodes = self._nodes[block * self._size : (block + 1) * self._size]
        function = self._whole if len(nodes) == len(self._nodes) else PointFunction(nodes)
        return function.at_values([self._design[0][source] for source in function.sources])[0]

    def _values(self, place: int) -> Floats:
        return self._block(place // self._size)[place % self._size]

    def summaries(self) -> Floats:
        """Moments that may not exist, and the quantiles of discrete values, are left to `distribution`."""
        summarise = partial(shared_design.summarise, weights=self._design[1])
        outputs = [Node(summarise, (node,)) for node in self._nodes]
        operations = walk(outputs)[1]
        expiry, held = lifetimes(operations, outputs)
        fits_memory = (held - len(outputs)) * self.n <= _MOST_HELD
        if fits_memory and not self._is_costly:  # Each step is summarised, and dropped, in its turn.
            values = dict(self._design[0])
            run(operations, values, 1, expiry)
            found = np.array([values[output] for output in outputs])
        else:
            found = np.array([summarise(self._values(place)) for place in range(len(outputs))])
        found[self._may_lack_moments, MEAN] = found[self._may_lack_moments, SD] = np.nan
        discrete = [source for source in self._whole.sources if source.law.is_discrete]
        stepped = discrete_valued(self._whole.operations, discrete)
        found[[node in stepped for node in self._nodes], QUANTILES] = np.nan
        return found

    @cached_property
    def _may_lack_moments(self) -> np.ndarray:
        sources, operations = self._whole.sources, self._whole.operations
        if len(sources) > _MOST_PROBED or self._is_costly:
            return np.full(len(self._nodes), min(tails.tail_index(s.law) for s in sources) < 2.02)
        divisors = poles.divisors_in(operations)
        function = PointFunction([*self._nodes, *divisors]) if divisors else self._whole
        values = function.at_scores(shared_design.probe_scores(sources))[0]
        own, of_divisors = np.split(values, [len(self._nodes)])
        near_poles = {divisors[k] for k in np.flatnonzero(shared_design.may_vanish(of_divisors))}
        for node in operations if near_poles else ():
            if any(isinstance(arg, Node) and arg in near_poles for arg in node.args):
                near_poles.add(node)
        return shared_design.may_lack_variance(own) | [node in near_poles for node in self._nodes]

    def distribution(self, place: int) -> Distribution:
        """One entry's, from the same points."""
        node, values, weights = self._nodes[place], self._values(place).copy(), self._design[1]
        method = f"UTPA, one design of {self.n:,} points for all entries"
        error = partial(designs.design_error, values, weights)
        found = designs.distribution_of(node, values, weights, method, self._r, False, error)
        found._tail_index = poles.tail_index(node) if self._may_lack_moments[place] else math.inf
        return found
