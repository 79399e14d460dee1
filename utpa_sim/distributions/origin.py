"""What is known of a result from the way it was made, beyond what its law shows."""

import math

from utpa_sim.distributions.piecewise import Law
from utpa_sim.distributions.tails import Limits


class Origin:
    """Knows only the least tail probability that the method resolves. The engine's origins know more.

    A Distribution asks each question at most once, and only when it needs the answer.
    """

    def __init__(self, tail_limit: float) -> None:
        self.tail_limit = tail_limit

    def tail_limits(self, law: Law) -> Limits:
        return self.tail_limit, self.tail_limit

    def bounds(self) -> tuple[float, float]:
        """Values that the true distribution cannot pass."""
        return -math.inf, math.inf

    def tail_index(self) -> float:
        """Moments of this order and above do not exist."""
        return math.inf
