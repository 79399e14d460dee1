"""The one NumPy operation that the definitions need in order to round as their loops do."""

from typing import Any

import numpy as np

from utpa_sim.support import Floats


def sum_in_order(terms: Floats) -> Any:
    """The sum from left to right. `np.sum` adds in pairs."""
    return np.cumsum(terms)[-1] if len(terms) else np.float64(0)
