"""Answers a Distribution's later questions from the expression that it came from."""

from propcache import cached_property

from utpa_sim.distributions import tails
from utpa_sim.distributions.distance import w1_distance
from utpa_sim.distributions.origin import Origin
from utpa_sim.distributions.piecewise import Law
from utpa_sim.engine import poles
from utpa_sim.engine.bounds import Bounds, bounds_of
from utpa_sim.engine.graph import Node, Source, walk
from utpa_sim.engine.plan import plan
from utpa_sim.engine.sizes import work
from utpa_sim.engine.stages import compute

_FINER_R, _MOST_FINER_WORK = 1024, 3e8  # nanoseconds


class Expression(Origin):
    """For a result that was sampled from `root`."""

    def __init__(self, root: Node, tail_limit: float) -> None:
        self.root, self.tail_limit = root, tail_limit

    def bounds(self) -> Bounds:
        return bounds_of(self.root)


class Computation(Expression):
    """For a result of the engine. It is checked against a second computation, at another size and seed."""

    def __init__(self, root: Node, tail_limit: float, r: int) -> None:
        self.root, self.tail_limit, self.r = root, tail_limit, r

    def tail_index(self) -> float:
        return poles.tail_index(self.root)

    def estimate_error(self, law: Law) -> float:
        return w1_distance(law, self._second_law)

    def tail_limits(self, law: Law) -> tails.Limits:
        sources, operations = walk([self.root])
        cut_off = sum(sum(source.law.cut_off) for source in sources if isinstance(source, Source))
        least = max(self.tail_limit, 40 * cut_off)
        if not self.tail_limit:  # every stage was exact
            return least, least
        if least >= tails.FAR or any(hasattr(node.function, "is_black_box") for node in operations):
            return tails.FAR, tails.FAR  # a user's function is not called again for this
        if self.r >= _FINER_R:
            return tails.agreed_limits(law, self._second_law, least)
        # Small sizes cut the tails into the same cells, so they would agree on the same error.
        stages = plan(self.root)
        if work(stages, _FINER_R) > _MOST_FINER_WORK:
            return tails.FAR, tails.FAR
        return tails.agreed_limits(law, compute(stages, _FINER_R, seed=1).law, least)

    @cached_property
    def _second_law(self) -> Law:
        # Small sizes share their minimum grids with their halves, so they compare with a finer run.
        r = self.r // 2 if self.r >= 256 else max(2 * self.r, 128)
        return compute(plan(self.root), r, seed=1).law
