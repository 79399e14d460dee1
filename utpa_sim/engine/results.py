"""From graph nodes to Distributions: by the deterministic engine, or by sampling."""

import math
import warnings
from collections.abc import Callable, Sequence
from functools import partial
from typing import Any, cast

import numpy as np
from propcache import cached_property

from utpa_sim.distributions import tails
from utpa_sim.distributions.arrays import MISSING
from utpa_sim.distributions.distribution import Distribution
from utpa_sim.distributions.piecewise import Law, w1_distance
from utpa_sim.distributions.tails import Origin
from utpa_sim.engine import design, poles, sobol
from utpa_sim.engine.bounds import Bounds, bounds_of
from utpa_sim.engine.graph import Node, Source, walk
from utpa_sim.engine.plan import Stage, plan
from utpa_sim.engine.sizes import check_r, check_work, choose_r, design_size, work
from utpa_sim.engine.stages import compute
from utpa_sim.errors import NeverDefinedError, UndefinedWarning, whole_number
from utpa_sim.support import Floats

MOST_SAMPLES = 2**25
NEGLIGIBLE = 1e-4

_FINER_R, _MOST_FINER_WORK = 1024, 3e8  # nanoseconds


def checked(law: Law, warn: bool) -> Law:
    """Refuses a law that is never defined, and warns if a real share of it is undefined."""
    if law.undefined == 1:
        raise NeverDefinedError("the result is NaN or infinite for every value of its inputs")
    if warn:
        warn_of_undefined(law.undefined)
    return law


def warn_of_undefined(share: float, where: str = "") -> None:
    if share > NEGLIGIBLE:
        warnings.warn(
            f"the result is NaN or infinite with probability {share:.3g} ({100 * share:.3g} %){where}; "
            "the distribution describes the rest",
            UndefinedWarning,
            stacklevel=4 if where else 5,
        )


def deterministic(root: Node, r: Any, warn: bool, whole: Stage | None = None) -> Distribution:
    """The engine's Distribution of a node. `whole` is `Stage(root)`, if the caller has it."""
    r = None if r is None else check_r(r)
    stages = plan(root, r, whole)
    size = choose_r(stages, r)
    outcome = compute(stages, size)
    law, origin = checked(outcome.law, warn), ComputedOrigin(root, outcome.tail_limit, size)
    method = f"UTPA, r = {size}, {outcome.method}"
    return Distribution(law, method, size, outcome.resolution, origin=origin)


def draws(outputs: Sequence[Node], n: Any, seed: Any, method: str) -> Floats:
    """Joint values of the outputs, a row for each. "design" is Sobol with exactly even margins."""
    n = whole_number("n", n, 1, min(MOST_SAMPLES, 2 * MOST_SAMPLES // len(outputs)))
    leaves, operations = walk(outputs)
    check_work(n * sum(node.cost for node in leaves + operations), "use a smaller n")
    sources = cast(list[Source], leaves)
    if method == "monte_carlo":
        draw = design.random_sampler(sources, seed)
    else:
        draw = design.sobol_sampler(
            sources, seed, n if method == "design" and not n & (n - 1) else 2**sobol.BITS
        )
    return design.at_points(outputs, leaves, operations, draw, n)


def sampled(outputs: Sequence[Node], n: Any, seed: Any, method: str, warn: bool) -> list[Distribution]:
    """The empirical distribution of each output, by "monte_carlo" or "sobol"."""
    rows = draws(outputs, n, seed, method)
    name = f"{'Monte Carlo' if method == 'monte_carlo' else 'scrambled Sobol'}, n = {int(n):,}"
    results = []
    for output, row in zip(outputs, rows, strict=True):
        error = partial(sampling_error, len(row)) if method == "monte_carlo" else partial(_halves_error, row)
        if len(outputs) > 1 and len(row) and not np.isfinite(row).any():
            results.append(MISSING)
            continue
        law, origin = checked(design.empirical(row), warn), SampledOrigin(output, tails.of_samples(len(row)))
        results.append(Distribution(law, name, estimate_error=error, origin=origin))
    return results


def on_one_design(outputs: Sequence[Node], r: int, warn: bool) -> list[Distribution]:
    """Entangled outputs from one pass over a design, where evaluating each alone would repeat the work."""
    n = design_size(r)
    name, resolution = f"UTPA, r = {r}, Sobol design of {n:,} points", round(n ** (1 / 3)) + 8
    results = []
    for output, row in zip(outputs, draws(outputs, n, 0, "design"), strict=True):
        law = checked(design.interpolated(row, None, r), warn)
        origin = SampledOrigin(output, tails.of_samples(len(row)))
        results.append(Distribution(law, name, r, resolution, partial(_halves_error, row), origin))
    return results


def sampling_error(n: float, law: Law) -> float:
    """The expected W1 of n independent draws is √(2/πn) ∫ √(F(1 − F)) dt."""
    below = (law.below[1:] + law.below[:-1]) / 2
    return math.sqrt(2 / (math.pi * n)) * float(np.sqrt(below * (1 - below)) @ np.diff(law.knots))


def _halves_error(values: Floats, law: Law) -> float:
    """Each half of a Sobol sequence is a design too; the two are about twice the whole's error apart."""
    half = len(values) // 2
    if not half:
        return math.inf
    return w1_distance(design.empirical(values[:half]), design.empirical(values[half:])) / 2


class SampledOrigin(Origin):
    """For a result that was sampled from `root`."""

    solver: Callable[..., Any] | None = None  # Set by `reliability.far_tails`, which builds on this module.

    def __init__(self, root: Node, tail_limit: float) -> None:
        self.root, self.tail_limit = root, tail_limit

    def bounds(self) -> Bounds:
        return bounds_of(self.root)

    def far_tail(self, law: Law, bound: float, is_upper: bool) -> Any:
        return self.solver and self.solver(self.root, law, bound, is_upper)


class ComputedOrigin(SampledOrigin):
    """For a result of the engine. It is checked against a second computation, at another size and seed."""

    def __init__(self, root: Node, tail_limit: float, r: int) -> None:
        self.root, self.tail_limit, self.r = root, tail_limit, r

    def tail_index(self, law: Law) -> float:
        seen = tails.tail_index(law)
        # A rare outcome, or a divisor that nearly reaches zero, can pass for a power-law tail.
        if seen < math.inf and (law.has_rare_outcomes or poles.has_every_moment(self.root)):
            seen = math.inf
        return seen if law.is_discrete else min(seen, poles.tail_index(self.root))

    def tail_limits(self, law: Law) -> tails.Limits:
        sources, operations = walk([self.root])
        cut_off = sum(sum(source.law.cut_off) for source in sources if isinstance(source, Source))
        least = max(self.tail_limit, 40 * cut_off)
        if not self.tail_limit:  # every stage was exact
            return least, least
        if least >= tails.FAR_TAIL or any(hasattr(node.function, "is_black_box") for node in operations):
            return tails.FAR_TAIL, tails.FAR_TAIL  # a user's function is not called again for this
        if self.r >= _FINER_R:
            return tails.agreed_limits(law, self.second_law, least)
        # Small sizes cut the tails into the same cells, so they would agree on the same error.
        stages = plan(self.root)
        if work(stages, _FINER_R) > _MOST_FINER_WORK:
            return tails.FAR_TAIL, tails.FAR_TAIL
        return tails.agreed_limits(law, compute(stages, _FINER_R, seed=1).law, least)

    @cached_property
    def second_law(self) -> Law:
        # Small sizes share their minimum grids with their halves, so they compare with a finer run.
        r = self.r // 2 if self.r >= 256 else max(2 * self.r, 128)
        return compute(plan(self.root), r, seed=1).law
