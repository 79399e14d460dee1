"""Covariance and correlation of two uncertain values."""

import math

from utpa_sim.analysis.entries import scalar_nodes
from utpa_sim.analysis.evaluation import evaluate
from utpa_sim.arithmetic.uncertain import Operand, Uncertain, term_of
from utpa_sim.engine.graph import walk
from utpa_sim.errors import UncertaintyError


def _moments(first: Operand, second: Operand, r: int | None) -> tuple[float, float, float]:
    """The correlation and both standard deviations."""
    a, b = Uncertain(term_of(first)), Uncertain(term_of(second))
    if a.shape or b.shape:
        raise UncertaintyError(f"expected two single values, got shapes {a.shape} and {b.shape}")
    sd_a, sd_b = evaluate(a, r, warn=False).std(), evaluate(b, r, warn=False).std()
    if math.inf in (sd_a, sd_b):
        raise UncertaintyError("there is no covariance: a tail is too heavy for the variance to be finite")
    if not sd_a or not sd_b or set(walk(scalar_nodes(a)[0])[0]).isdisjoint(walk(scalar_nodes(b)[0])[0]):
        return 0.0, sd_a, sd_b
    # Polarisation: both variances see the same conditions and the same undefined mass.
    together = evaluate(a / sd_a + b / sd_b, r).var()
    apart = evaluate(a / sd_a - b / sd_b, r, warn=False).var()
    return (together - apart) / 4, sd_a, sd_b


def covariance(first: Operand, second: Operand, r: int | None = None) -> float:
    """Exactly 0 for values that share no source."""
    return math.prod(_moments(first, second, r))


def correlation(first: Operand, second: Operand, r: int | None = None) -> float:
    # Adding 0 · other restricts each value to where both are defined and both conditions hold.
    a, b = Uncertain(term_of(first)), Uncertain(term_of(second))
    scaled, sd_a, sd_b = _moments(a, b, r)
    if not sd_a or not sd_b:
        raise UncertaintyError("a constant has no correlation with anything")
    if scaled:
        scaled *= (
            sd_a * sd_b / math.prod(evaluate(x + 0 * y, r, warn=False).std() for x, y in ((a, b), (b, a)))
        )
    return min(max(scaled, -1.0), 1.0)
