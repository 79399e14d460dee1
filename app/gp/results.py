"""The computations behind the Gaussian process page, cached on their plain arguments for all visitors."""

import utpa_sim as ut
from uncertainty_lab.gp.bench import Bench
from uncertainty_lab.shared.caching import BYTES_PER_SAMPLE, DISTRIBUTION_BYTES, shared
from utpa_sim.studies import Outcome, Passing, Study, nodes_to_judge, run_method


def _bytes(outcome: Outcome, study: Study, *_: object, **options: object) -> int:
    """A result keeps its model, for the estimate of its error."""
    samples = outcome.options["n"] if outcome.method == "monte_carlo" else 0
    return DISTRIBUTION_BYTES + BYTES_PER_SAMPLE * samples + 8 * len(study.data) ** 2


@shared(_bytes)
def _truth(study: Study, nodes: int | None) -> Outcome:
    return run_method(study, "quadrature", n=nodes)


@shared(_bytes)
def _outcome(study: Study, nodes: int | None, method: str, **options: int | None) -> Outcome:
    return run_method(study, method, _truth(study, nodes).distribution, **options)


def compare(bench: Bench) -> dict[str, Outcome]:
    study, nodes = bench.study, nodes_to_judge(bench.study, bench.r)
    outcomes = [
        _truth(study, nodes),
        _outcome(study, nodes, "utpa", r=bench.r),
        _outcome(study, nodes, "monte_carlo", n=bench.samples(), seed=bench.seed),
        _outcome(study, nodes, "moment_matching", n=nodes or 1024),
    ]
    return {outcome.method: outcome for outcome in outcomes}


@shared(lambda *_: DISTRIBUTION_BYTES)
def passing(study: Study, threshold: float, is_above: bool) -> Passing:
    return Passing.of(*study.prediction(), threshold, is_above)


def distributions(outcomes: dict[str, Outcome]) -> dict[str, ut.Distribution]:
    return {method: outcome.distribution for method, outcome in outcomes.items()}
