"""Sobol's indices: how much of a result's variance each input causes."""

import math
from collections.abc import Sequence
from dataclasses import dataclass
from functools import partial
from typing import Any, NamedTuple

import numpy as np
from scipy import linalg, special

from utpa_sim.analysis.inputs import check_count, independent_groups, invertible_scores, single_node
from utpa_sim.arithmetic import terms
from utpa_sim.arithmetic.gaussian import normal_moments
from utpa_sim.arithmetic.quantities import magnitude
from utpa_sim.arithmetic.uncertain import Uncertain, term_of
from utpa_sim.engine import poles, results, sobol
from utpa_sim.engine.graph import GIVEN, Node, Source, walk
from utpa_sim.engine.plan import Stage
from utpa_sim.engine.program import PointFunction, values_at_scores
from utpa_sim.errors import UncertaintyError, whole_number
from utpa_sim.support import Floats

_BLOCKS = 8  # parts of the design, whose disagreement gives the error
_USUAL_POINTS, _MOST_POINTS, _FEWEST_POINTS = 2**14, 2**18, 2**8
_WORK = 2e9  # nanoseconds that the default number of points may take
_GOOD_ERROR, _WORST_ERROR = 0.01, 0.15
_MOST_UNDEFINED = 0.02


@dataclass(frozen=True, eq=False)
class Sensitivity:
    """Made by `sensitivity`. Sobol's indices, as shares of the result's variance, in the inputs' order.

    `first` is the share that knowing an input exactly would remove, on average. `total` is the share that
    would remain if every other input were known, so it includes what the input does together with others.
    Each is within about `error` of the truth. Where they cannot be had they are NaN, and `method` says why.
    """

    first: Floats
    total: Floats
    error: float
    method: str

    @property
    def is_resolved(self) -> bool:
        """Whether the indices could be found."""
        return not math.isnan(self.error)


def _unresolved(count: int, reason: str) -> Sensitivity:
    return Sensitivity(np.full(count, np.nan), np.full(count, np.nan), math.nan, f"not resolved: {reason}")


class Subspace(NamedTuple):
    """Some directions in the space of the sources' normal scores: whole rows, or a projection of them."""

    rows: list[int]
    projector: Floats | None = None


class DesignSample(NamedTuple):
    scores: Floats
    values: Floats


def sensitivity(result: Uncertain, inputs: Any, n: int | None = None) -> Sensitivity:
    """Sobol's first-order and total indices of `result`, a single value or an event.

    `inputs` lists up to 200 values that it was computed from, and an entry that is itself a list or an array
    counts as one input. Correlated inputs have indices of their own if they are normal, or continuous and
    joined by `correlate`. Then `first` includes what an input reveals of the others, and may exceed `total`.
    Other dependent inputs must be given as one entry.

    `n` is the number of points in the design. By default it grows until the error is 0.01, or the work a few
    seconds.
    """
    return sobol_indices(single_node(magnitude(result), "the result"), _entries(inputs), n)


def indices_or_reason(
    root: Node, entries: list[list[Node]], n: int | None = None, unions: Sequence[list[Node]] = ()
) -> Sensitivity:
    """As `sobol_indices`, but NaN in place of an error, for a caller whose other results still hold."""
    if not entries:
        return _unresolved(len(unions), "no input is uncertain")
    try:
        return sobol_indices(root, entries, n, unions)
    except UncertaintyError as error:
        return _unresolved(len(entries) + len(unions), str(error))


def sobol_indices(
    root: Node, entries: list[list[Node]], n: int | None = None, unions: Sequence[list[Node]] = ()
) -> Sensitivity:
    """The indices of each entry, and then of each of `unions`, from one design.

    A union holds entries that depend on one another and on nothing else. It has no part in `error`.
    """
    named = {node for entry in entries for node in entry}
    function = PointFunction([root, *(node for entry in entries for node in entry)])
    if named and root.args and set(walk([root])[0]).isdisjoint(walk(named)[0]):
        raise UncertaintyError("the result depends on none of these inputs")
    if any(node.kind == GIVEN for node in walk([root], stop=named)[1]):
        raise UncertaintyError("a condition makes the inputs dependent: take the indices without it")
    bypassed = set(walk([root], stop=named)[0]) - named
    subspaces = _subspaces(entries, function.sources, bypassed)
    subspaces += _subspaces([*unions], function.sources, bypassed)
    if poles.tail_index(root) < 2.02:
        return _unresolved(len(subspaces), "the result's tails are too heavy for it to have a variance")
    if _hides_variance(root, function):
        return _unresolved(len(subspaces), "outcomes too rare to sample hold much of the variance")

    on_design = partial(_on_design, function, subspaces, len(entries))
    if n is not None:
        return on_design(whole_number("n", n, 2 * _BLOCKS, 2**26 // len(function.sources)))
    affordable = _WORK / (function.cost * (2 * len(entries) + 2))
    most = 2 ** int(math.log2(np.clip(affordable, _FEWEST_POINTS, _MOST_POINTS)))
    count = min(_USUAL_POINTS, most)
    while not (found := on_design(count)).error <= _GOOD_ERROR and count < most:
        count = min(4 * count, most)
    return found


def _hides_variance(root: Node, function: PointFunction) -> bool:
    """Whether an even design misses the variance that the engine finds in rare outcomes."""
    if not (any(source.law.has_rare_outcomes for source in function.sources) and Stage(root).is_cheap):
        return False
    sampled = results.sampled([root], _MOST_POINTS, 0, "sobol", warn=False)[0]
    return sampled.var() < 0.8 * results.deterministic(root, 64, warn=False).var()


def _entries(inputs: Any) -> list[list[Node]]:
    if isinstance(inputs, dict):
        inputs = list(inputs.values())
    inputs = magnitude(inputs)
    if isinstance(inputs, Uncertain) and not inputs.shape:
        inputs = [inputs]
    if not isinstance(inputs, list | tuple | Uncertain | np.ndarray) or not len(inputs):
        raise UncertaintyError("expected a list of the inputs, as in sensitivity(y, [a, b])")
    check_count(len(inputs))
    return [[e for e in terms.entries(term_of(each)).flat if isinstance(e, Node)] for each in inputs]


def _subspaces(
    entries: list[list[Node]], sources: list[Source], bypassed: set[Node]
) -> list[tuple[Subspace, Subspace]]:
    """For each input, the directions that it fixes, and those that no other input fixes.

    `bypassed` holds the sources that reach the result through no listed input.
    """
    found: dict[int, tuple[Subspace, Subspace]] = {}
    for group in map(sorted, independent_groups(entries)):
        shared = set(walk(node for place in group for node in entries[place])[0])
        if not bypassed.isdisjoint(shared):
            raise UncertaintyError(
                f"the result depends on input {group[0] + 1} through a value that is not listed: list the "
                "very values that it was computed from, and all that are correlated with them"
            )
        rows = [row for row, source in enumerate(sources) if source in shared]
        if len(group) == 1:
            found[group[0]] = Subspace(rows), Subspace(rows)
            continue
        spans = {place: _directions(entries[place], [sources[row] for row in rows], group) for place in group}
        for place in group:
            others = _projector(np.hstack([spans[other] for other in group if other != place]))
            own = _projector(np.hstack(list(spans.values()))) - others
            found[place] = Subspace(rows, _projector(spans[place])), Subspace(rows, own)
    return [found[place] for place in range(len(entries))]


def _directions(entry: list[Node], sources: list[Source], group: list[int]) -> Floats:
    """A column for each of the entry's values: its normal score's weights on the sources' scores."""
    scores = invertible_scores(entry)
    if scores is None or (moments := normal_moments([*scores, *sources])) is None:
        places = ", ".join(str(place + 1) for place in group)
        raise UncertaintyError(f"inputs {places} depend on one another: give them as one entry, in a list")
    weights = moments[1][len(scores) :, : len(scores)] / np.array([[source.scale] for source in sources])
    return weights / np.maximum(np.linalg.norm(weights, axis=0), 1e-300)


def _projector(columns: Floats) -> Floats:
    basis = linalg.orth(columns, rcond=1e-7)
    return basis @ basis.T


def _points(sources: Sequence[Source], scores: Floats) -> DesignSample:
    return DesignSample(
        scores, np.array([values_at_scores(*pair) for pair in zip(sources, scores, strict=True)])
    )


def _results(function: PointFunction, values: Floats) -> Floats:
    (found, *_), holds = function.at_values(values)
    return np.where(holds & np.isfinite(found), found, np.nan)


def _mixed(function: PointFunction, base: DesignSample, donor: DesignSample, subspace: Subspace) -> Floats:
    """The result at the base's points, moved to the donor's along the subspace."""
    rows, values = subspace.rows, base.values.copy()
    if subspace.projector is None:
        values[rows] = donor.values[rows]
    else:
        scores = base.scores[rows] + subspace.projector @ (donor.scores[rows] - base.scores[rows])
        values[rows] = _points([function.sources[row] for row in rows], scores).values
    return _results(function, values)


@np.errstate(all="ignore")
def _on_design(
    function: PointFunction, subspaces: list[tuple[Subspace, Subspace]], inputs: int, count: int
) -> Sensitivity:
    """Saltelli's estimator of the first-order indices and Jansen's of the total ones."""
    scores = special.ndtri(sobol.level_stream(2 * len(function.sources), 0)(count - count % _BLOCKS))
    a, b = _points(function.sources, scores[0::2]), _points(function.sources, scores[1::2])
    at_a, at_b = _results(function, a.values), _results(function, b.values)
    defined = np.isfinite(at_a) & np.isfinite(at_b)
    if not defined.any() or not (unit := np.ptp(np.append(at_a[defined], at_b[defined]))):
        return _unresolved(len(subspaces), f"the result does not vary over {count:,} points")

    def block_sums(terms: Floats) -> Floats:
        return np.nansum(np.where(defined, terms, 0).reshape(_BLOCKS, -1), axis=1)

    centre = at_a[defined][0] + np.mean(np.append(at_a[defined], at_b[defined]) - at_a[defined][0])
    from_centre = (at_b - centre) / unit
    variance = block_sums((((at_a - centre) / unit) ** 2 + from_centre**2) / 2)
    parts = []
    for fixed, own in subspaces:
        change = (_mixed(function, a, b, fixed) - at_a) / unit
        own_change = change if own.projector is None else (_mixed(function, a, b, own) - at_a) / unit
        if np.isnan(own_change[defined]).mean() > _MOST_UNDEFINED:
            return _unresolved(len(subspaces), "the result is too often undefined")
        parts.append([block_sums(from_centre * change), block_sums(own_change**2 / 2)])
    if np.count_nonzero(variance > 1e-3 * variance.max()) < _BLOCKS:
        return _unresolved(len(subspaces), f"a few of {count:,} points hold all of the variance")
    return _ratios(np.array(parts), variance, inputs, f"a Sobol design of {count:,} points")


def _ratios(parts: Floats, wholes: Floats, inputs: int, method: str) -> Sensitivity:
    """The indices from each block's sums. `parts` runs over the inputs, first and total, and the blocks."""
    shares = parts.sum(axis=2) / wholes.sum()
    residuals = (parts - shares[:, :, None] * wholes) / wholes.mean()
    error = float(2 * residuals[:inputs].std(axis=2, ddof=1).max() / math.sqrt(_BLOCKS))
    if not error < _WORST_ERROR:
        return _unresolved(len(parts), f"on {method} the shares are uncertain by {error:.0%}")
    first, total = np.clip(shares, 0, 1).T
    return Sensitivity(first, total, error, method)
