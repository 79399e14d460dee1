"""The methods compared in about the time of one screen refresh, for a problem that is being dragged."""

import math
import time

import utpa_sim as ut
from utpa_sim.studies.compare import Outcome, affordable_samples
from utpa_sim.studies.study import Study

_SECONDS = 0.01
_NODES_PER_ATOM = 4  # With fewer, the quadrature is too rough to measure the UTPA's error.


def _power_of_two(size: float, least: int, most: int) -> int:
    return min(most, 1 << int(math.log2(max(size, least))))


def preview(study: Study, r: int, n: int, seed: int = 0) -> dict[str, Outcome]:
    """Quadrature, the UTPA, Monte Carlo and moment matching, at r and n or what the table's size allows.

    Each outcome's `options` say what was used. Errors are NaN where the quadrature cannot resolve them.
    """
    predictions = _SECONDS * affordable_samples(study)
    nodes = _power_of_two(predictions / 4, 128, 512)
    sizes = {
        "quadrature": {"n": nodes},
        "utpa": {"r": min(r, _power_of_two(predictions / 8, 16, 512))},
        "monte_carlo": {"n": min(n, max(100, int(float(f"{predictions / 3:.0e}")))), "seed": seed},
        "moment_matching": {"n": nodes},
    }
    is_resolved = nodes == 512 and nodes >= _NODES_PER_ATOM * sizes["utpa"]["r"]
    is_resolved &= sum(isinstance(each, ut.Uncertain) for each in study.point()) <= 1
    _ = study.model
    outcomes: dict[str, Outcome] = {}
    for method, options in sizes.items():
        start = time.perf_counter()
        distribution = study.propagate(method, **options)
        seconds = time.perf_counter() - start
        truth = outcomes["quadrature"].distribution if outcomes else distribution
        error = ut.wasserstein(distribution, truth) if is_resolved else math.nan
        outcomes[method] = Outcome(method, options, distribution, seconds, error)
    return outcomes
