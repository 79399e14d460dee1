"""The methods compared in about the time of one screen refresh, for a problem that is being dragged."""

import math
import time

from utpa_sim.studies.compare import Outcome, affordable_samples
from utpa_sim.studies.study import Study

_SECONDS = 0.01


def _power_of_two(size: float, least: int, most: int) -> int:
    return min(most, 1 << int(math.log2(max(size, least))))


def preview(study: Study, r: int, n: int, seed: int = 0) -> dict[str, Outcome]:
    """Quadrature, the UTPA, Monte Carlo and moment matching, at r and n or what the table's size allows.

    Each outcome's `options` say what was used. Errors are NaN: this quadrature is too rough to judge by.
    """
    predictions = _SECONDS * affordable_samples(study)
    nodes = _power_of_two(predictions / 4, 128, 512)
    sizes = {
        "quadrature": {"n": nodes},
        "utpa": {"r": min(r, _power_of_two(predictions / 8, 16, 512))},
        "monte_carlo": {"n": min(n, max(100, int(float(f"{predictions / 2:.0e}")))), "seed": seed},
        "moment_matching": {"n": nodes},
    }
    _ = study.model
    outcomes: dict[str, Outcome] = {}
    for method, options in sizes.items():
        start = time.perf_counter()
        distribution = study.propagate(method, **options)
        outcomes[method] = Outcome(method, options, distribution, time.perf_counter() - start, math.nan)
    return outcomes
