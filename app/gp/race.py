"""The timings behind the Error against time tab. A worker runs this, away from other visitors' threads."""

from collections.abc import Callable

from utpa_sim.studies import Study, error_against_time

_MOST_RUNS = 25


def race(study: Study, progress: Callable[[float], object]) -> list[tuple[str, dict[str, int], float, float]]:
    """Method, size, seconds and error, without the distributions, which can hold a million samples."""
    runs = []
    for run in error_against_time(study, study.propagate("quadrature")):
        runs.append((run.method, run.options, run.seconds, run.error))
        progress(len(runs) / _MOST_RUNS)
    return runs
