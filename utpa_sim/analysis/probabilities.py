"""The probability of an event."""

from typing import Any

import numpy as np

from utpa_sim.analysis.evaluation import scalar_nodes
from utpa_sim.engine import results
from utpa_sim.errors import UncertaintyError


def probability(event: Any, r: int | None = None) -> Any:
    """The chance that an event such as `x > 3` holds; an array of chances for an array of events."""
    nodes, shape = scalar_nodes(event)
    chances = []
    for node in nodes:
        outcome = results.deterministic(node, r, True)
        yes, no = outcome.pmf([1.0, 0.0])
        if yes + no < 1 - 1e-9:
            raise UncertaintyError("expected an event, such as x > 0, not a number")
        chances.append(min(float(yes), 1.0))
    return np.reshape(chances, shape) if shape else chances[0]
