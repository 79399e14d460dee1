"""The loop of `distributions.cells`."""

import numpy as np

from utpa_sim.loops.compiling import compiled
from utpa_sim.support import Floats


@compiled
def lay_out(rows: Floats, mean: float, variance: float, undefined: float) -> Floats:
    n = rows.shape[1]
    axis = np.zeros((6, n + (4 if undefined > 0 else 2)))
    offset, within = 0.0, 0.0
    for i in range(n):
        offset += rows[1, i] * (mean - rows[0, i])
        within += rows[1, i] * rows[2, i]
    between = 0.0
    for i in range(n):
        position, limit = rows[0, i], 0.25 * min(rows[0, i] - rows[3, i], rows[4, i] - rows[0, i])
        nudge = offset * (rows[2, i] / within)
        if np.isfinite(nudge):
            position += min(max(nudge, -limit), limit)
        axis[0, i + 1] = position
        between += rows[1, i] * ((position - mean) * (position - mean))
    factor = (variance - between) / within
    factor = min(max(factor, 0.5), 1.5) if np.isfinite(factor) and n < 4096 else 1.0
    axis[0, 0] = max(rows[3, 0], axis[0, 1] - 3 * np.sqrt(rows[2, 0]))
    axis[0, n + 1] = min(rows[4, n - 1], axis[0, n] + 3 * np.sqrt(rows[2, n - 1]))
    for i in range(1, n + 1):
        spread = factor * rows[2, i - 1]
        axis[1, i], axis[2, i] = rows[1, i - 1] * (1 - undefined), spread
        left, right = axis[0, i] - axis[0, i - 1], axis[0, i + 1] - axis[0, i]
        if spread > 0 and left > 0 and right > 0:
            axis[3, i] = np.sqrt(3 * spread) / (left + right)
            axis[4, i], axis[5, i] = spread / (left + right) / left, spread / (left + right) / right
    if undefined > 0:
        axis[0, n + 2], axis[0, n + 3], axis[1, n + 2] = np.nan, np.nan, undefined
    return axis
