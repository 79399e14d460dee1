"""The computations behind the Gaussian process page, cached on their plain arguments for all visitors."""

from dataclasses import replace

import numpy as np

import utpa_sim as ut
from uncertainty_lab.gp.bench import Bench
from uncertainty_lab.shared.caching import BYTES_PER_SAMPLE, DISTRIBUTION_BYTES, shared
from utpa_sim import gp
from utpa_sim.formula import Quantity
from utpa_sim.studies import Backwards, Outcome, Passing, Study, nodes_to_judge, run_method


def _model_bytes(study: Study) -> int:
    return 8 * study.solved_size() ** 2 + 4 * study.data.values.nbytes


def _bytes(outcome: Outcome, study: Study, *_: object, **options: object) -> int:
    """A result keeps its model, for the estimate of its error."""
    samples = outcome.options["n"] if outcome.method == "monte_carlo" else 0
    return DISTRIBUTION_BYTES + BYTES_PER_SAMPLE * samples + _model_bytes(study)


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


def _model_alone(study: Study) -> Study:
    """So that moving the input computes nothing again."""
    return replace(study, inputs=(), noisy=False)


@shared(lambda _, study: 2 * study.data.values.nbytes)
def _check(study: Study) -> gp.Validation:
    return study.model.validate()


def check(study: Study) -> gp.Validation:
    return _check(_model_alone(study))


@shared(lambda _, study: study.data.values.nbytes)
def split(study: Study) -> gp.VarianceSplit:
    return study.split()


@shared(lambda _, study: study.data.values.nbytes)
def next_observation(study: Study) -> gp.NextObservation:
    return study.next_observation()


@shared(lambda _, study, *__: study.data.values.nbytes)
def gains_along(study: Study, axis: int, ends: tuple[float, float]) -> gp.NextObservation:
    """On the line through the best next observation."""
    line = np.tile(next_observation(study).point, (300, 1))
    line[:, axis] = np.linspace(*ends, len(line))
    return study.next_observation(line)


@shared(lambda _, study, *__: 10 * DISTRIBUTION_BYTES + study.data.values.nbytes)
def backwards(
    study: Study, axis: int, reading: str, has_prior: bool, adds_scatter: bool
) -> tuple[Backwards, gp.Inversion]:
    question = Backwards(study, axis, Quantity(reading), has_prior, adds_scatter)
    return question, question.answer()


def distributions(outcomes: dict[str, Outcome]) -> dict[str, ut.Distribution]:
    return {method: outcome.distribution for method, outcome in outcomes.items()}
