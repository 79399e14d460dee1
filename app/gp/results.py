"""The computations behind the Gaussian process page, each with its cache key and its cost."""

from collections.abc import Callable, Hashable
from dataclasses import replace
from typing import TypeVar

import utpa_sim as ut
from uncertainty_lab.gp.state import GpState
from uncertainty_lab.runtime.cache import BYTES_PER_SAMPLE, DISTRIBUTION_BYTES
from uncertainty_lab.runtime.compute import Cost, Load, compute
from uncertainty_lab.runtime.workers import report_progress
from utpa_sim import gp
from utpa_sim.studies import Study
from utpa_sim.studies.compare import MethodRun, error_against_time, nodes_to_judge, run_method
from utpa_sim.studies.exceedance import Exceedance
from utpa_sim.studies.kernels import terms_of

T = TypeVar("T")

_VALUES_IN_A_SHORT_FIT = 200  # Such a fit takes less than a turn, and far less than a worker's start.
_RACE_RUNS = 25


def _model_bytes(study: Study) -> int:
    return 8 * study.solved_size() ** 2 + 4 * study.data.values.nbytes


def _outcome(study: Study, nodes: int | None, method: str, **options: int | None) -> MethodRun:
    """A method's result, with its error against the quadrature on `nodes` nodes."""

    def run() -> MethodRun:
        if method == "quadrature":
            return run_method(study, method, n=nodes)
        return run_method(study, method, _outcome(study, nodes, "quadrature").distribution, **options)

    def size(outcome: MethodRun) -> int:  # A result holds its model, for the estimate of its error.
        samples = outcome.options["n"] if method == "monte_carlo" else 0
        return DISTRIBUTION_BYTES + BYTES_PER_SAMPLE * samples + _model_bytes(study)

    return compute(("outcome", study, nodes, method, *options.items()), run, Cost(size=size))


def compare(state: GpState) -> dict[str, MethodRun]:
    study, nodes = state.study, nodes_to_judge(state.study, state.r)
    outcomes = [
        _outcome(study, nodes, "quadrature"),
        _outcome(study, nodes, "utpa", r=state.r),
        _outcome(study, nodes, "monte_carlo", n=state.samples(), seed=state.seed),
        _outcome(study, nodes, "moment_matching", n=nodes or 1024),
    ]
    return {outcome.method: outcome for outcome in outcomes}


def fitted(study: Study) -> Study:
    is_short = study.data.values.size * len(terms_of(study.kernel)) <= _VALUES_IN_A_SHORT_FIT
    label = f"Fitting the hyperparameters to {len(study.data):,} observations…"
    cost = Cost(Load.BRIEF if is_short else Load.LONG, 2 * study.data.values.nbytes, label)
    return compute(("fit", study), lambda: study.optimized(progress=report_progress), cost)


def race(study: Study) -> list[tuple[str, dict[str, int], float, float]]:
    """Each run's method, size, seconds and error. It is timed in a worker, away from other visitors."""

    def run_all() -> list[tuple[str, dict[str, int], float, float]]:
        runs = []
        for run in error_against_time(study, study.propagate("quadrature")):
            runs.append((run.method, run.options, run.seconds, run.error))
            report_progress(len(runs) / _RACE_RUNS)
        return runs

    cost = Cost(Load.LONG, study.data.values.nbytes, "Timing each method on this problem…")
    return compute(("race", study), run_all, cost)


def about(name: str, function: Callable[[], T], study: Study, *details: Hashable, size: int = 0) -> T:
    """A brief question about `study`. `size` is the bytes of its answer."""
    return compute((name, study, *details), function, Cost(size=size + study.data.values.nbytes))


def exceedance(study: Study, threshold: float, is_above: bool) -> Exceedance:
    def search() -> Exceedance:
        return Exceedance.of(*study.prediction(), threshold, is_above)

    return about("exceedance", search, study, threshold, is_above, size=DISTRIBUTION_BYTES)


def validation(study: Study) -> gp.Validation:
    alone = replace(study, inputs=(), noisy=False)  # So that moving the input computes nothing again.
    return about("validation", lambda: alone.model.validate(), alone, size=study.data.values.nbytes)


def distributions(outcomes: dict[str, MethodRun]) -> dict[str, ut.Distribution]:
    return {method: outcome.distribution for method, outcome in outcomes.items()}
