"""The GUM's view of uncertain values: estimates, their covariance and degrees of freedom, to first order."""

import math
from collections.abc import Iterator, Sequence
from typing import NamedTuple

import numpy as np

from utpa_sim.analysis.inputs import (
    independent_groups,
    is_correlated_input,
    normal_score,
    remaining_inputs,
    single_node,
)
from utpa_sim.arithmetic.gaussian import Margin, normal_form, normal_moments
from utpa_sim.arithmetic.measurements import EstimateLaw, PairedMean, from_certificate, stretch_law
from utpa_sim.arithmetic.sources import multivariate_normal
from utpa_sim.arithmetic.uncertain import Uncertain, array
from utpa_sim.engine import results
from utpa_sim.engine.graph import Node, Source, walk
from utpa_sim.engine.program import run
from utpa_sim.errors import UncertaintyError
from utpa_sim.support import Floats

_STEP = 1e-3  # of a central difference, in units of the input's standard uncertainty
_ROUNDING = 1e-10  # a difference below this share of the values that it comes from has lost its digits
_CORRELATION_POINTS = 2**15


class Component(NamedTuple):
    """The covariance that one independent evaluation gives the estimates, and its degrees of freedom.

    Its `factor`, where that is known, keeps the digits that cancel between a fit's parameters.
    """

    covariance: Floats
    dof: float
    factor: Floats | None = None

    def through(self, jacobian: Floats) -> "Component":
        if self.factor is None:
            return Component(jacobian @ self.covariance @ jacobian.T, self.dof)
        factor = jacobian @ self.factor
        return Component(factor @ factor.T, self.dof, factor)


class Estimates(NamedTuple):
    values: Floats
    components: list[Component]

    @property
    def covariance(self) -> Floats:
        return sum((each.covariance for each in self.components), np.zeros((len(self.values),) * 2))

    @property
    def uncertainties(self) -> Floats:
        return np.sqrt(np.maximum(np.diag(self.covariance), 0))

    @property
    @np.errstate(all="ignore")
    def correlation(self) -> Floats:
        return correlation_of(self.covariance)

    @property
    @np.errstate(all="ignore")
    def dof(self) -> Floats:
        """By the Welch–Satterthwaite formula, in which readings taken together are one component."""
        variances = np.diag(self.covariance)
        shares = [(np.diag(each.covariance) / variances) ** 2 / each.dof for each in self.components]
        return np.where(variances <= 0, np.inf, 1 / sum(shares, np.zeros(len(variances))))

    @np.errstate(all="ignore")
    def through(self, values: Floats, jacobian: Floats) -> "Estimates":
        """The law of propagation of uncertainty, for outputs with these values and derivatives."""
        return Estimates(values, [each.through(jacobian) for each in self.components])


@np.errstate(all="ignore")
def correlation_of(covariance: Floats) -> Floats:
    """A constant is uncorrelated with everything else."""
    sds = np.sqrt(np.diag(covariance))
    matrix = np.clip(np.where(covariance == 0, 0.0, covariance / sds / sds[:, None]), -1, 1)
    np.fill_diagonal(matrix, 1.0)
    return matrix


def estimates_of(nodes: Sequence[Node], stated_dof: Sequence[float] | None = None) -> Estimates:
    """`stated_dof` gives a node degrees of freedom where it is finite."""
    values, components = np.zeros(len(nodes)), []
    for group in map(sorted, independent_groups([[node] for node in nodes])):
        found = _dependent_estimates([nodes[place] for place in group])
        least = min(stated_dof[place] for place in group) if stated_dof else math.inf
        values[group] = found.values
        for each in [Component(found.covariance, least)] if least < math.inf else found.components:
            factor = None if each.factor is None else np.eye(len(nodes))[:, group] @ each.factor
            components.append(Component(np.zeros((len(nodes),) * 2), each.dof, factor))
            components[-1].covariance[np.ix_(group, group)] = each.covariance
    return Estimates(values, components)


def with_stated_dof(nodes: Sequence[Node], stated_dof: Sequence[float]) -> dict[Node, Node]:
    """What stands in for each input whose standard uncertainty is only known to so many degrees of freedom.

    Its error is stretched by an uncertain factor (GUM G.4.2), which makes Student's t of a normal. Dependent
    inputs share the factor, as they share one term in the Welch–Satterthwaite formula.
    """
    widened: dict[Node, Node] = {}
    for group in map(sorted, independent_groups([[node] for node in nodes])):
        members, dof = [nodes[place] for place in group], min(stated_dof[place] for place in group)
        if dof > 1e9:
            continue
        found = _dependent_estimates(members)
        is_student = any(map(_has_dof, members)) or normal_moments(list(members)) is not None
        if not np.isfinite(found.covariance).all():
            raise UncertaintyError("an input without a standard deviation cannot be given degrees of freedom")
        if is_student and len(members) == 1:
            values = [from_certificate(found.values.item(), found.uncertainties.item(), 1, dof=dof)]
        else:
            errors = array([*map(Uncertain, members)]) - found.values
            if is_student:  # The stated degrees of freedom take the place of their own.
                errors = multivariate_normal(np.zeros(len(members)), found.covariance)
            values = list(errors * Uncertain(Source(stretch_law(dof))) + found.values)
        widened |= {node: single_node(value, "an input") for node, value in zip(members, values, strict=True)}
    return widened


def _dependent_estimates(nodes: list[Node]) -> Estimates:
    if (moments := normal_moments(list(nodes))) is not None:
        return Estimates(moments[0], [Component(moments[1], math.inf)])
    if not any(map(_has_dof, nodes)):
        values, sds = np.array([_mean_and_sd(node) for node in nodes]).T
        return _correlated(values, sds, _pearson(nodes), math.inf)
    if isinstance(source := nodes[0], Source) and isinstance(source.law, EstimateLaw) and len(nodes) == 1:
        return _correlated(np.array([source.loc]), np.array([source.scale]), np.eye(1), source.law.dof)

    # Student's t may have no variance, so such estimates are correlated as their normal scores are.
    scores = [node.args[0] if is_correlated_input(node) else normal_score(node) for node in nodes]
    if None not in scores and (form := normal_form([s for s in scores if s is not None])) is not None:
        values, sds, dofs = np.array([_margin(node) for node in nodes]).T
        found = _correlated(values, sds, correlation_of(form[1] @ form[1].T), float(dofs.min()))
        if np.isfinite(sds).all() and (lengths := np.linalg.norm(form[1], axis=1)).all():
            found.components[0] = found.components[0]._replace(factor=(sds / lengths)[:, None] * form[1])
        return found
    inputs = remaining_inputs(nodes)
    elementary = estimates_of(inputs)
    return elementary.through(*linearised(nodes, inputs, elementary))


@np.errstate(all="ignore")
def _correlated(values: Floats, sds: Floats, correlation: Floats, dof: float) -> Estimates:
    return Estimates(values, [Component(correlation * np.outer(sds, sds), dof)])


def _has_dof(root: Node) -> bool:
    leaves, operations = walk([root])
    functions = [node.function for node in operations]
    return (
        any(isinstance(leaf, Source) and isinstance(leaf.law, EstimateLaw) for leaf in leaves)
        or any(isinstance(function, PairedMean) for function in functions)
        or any(isinstance(function, Margin) and _has_dof(function.original) for function in functions)
    )


def _original(node: Node) -> Node:
    return node.function.original if is_correlated_input(node) and isinstance(node.function, Margin) else node


def _margin(node: Node) -> tuple[float, float, float]:
    """One of a correlated group on its own: its value, standard uncertainty and degrees of freedom."""
    if is_correlated_input(node) and isinstance(paired := node.function, PairedMean):
        return paired.mean, paired.standard_uncertainty, paired.dof
    alone = _dependent_estimates([_original(node)])
    return alone.values.item(), alone.uncertainties.item(), alone.dof.item()


def _mean_and_sd(node: Node) -> tuple[float, float]:
    distribution = results.deterministic(_original(node), 512, False)
    mean, sd = distribution.mean(), distribution.std()
    # Rounding leaves a symmetric input's mean just off zero, where 1/x would have a huge, false slope.
    return 0.0 if abs(mean) < 1e-9 * sd < math.inf else mean, sd


@np.errstate(all="ignore")
def _pearson(nodes: list[Node]) -> Floats:
    if len(nodes) == 1:
        return np.eye(1)
    draws = results.draws(nodes, _CORRELATION_POINTS, 0, "design")
    return correlation_of(np.cov(draws[:, np.isfinite(draws).all(axis=0)])).round(3)


@np.errstate(all="ignore")
def linearised(outputs: Sequence[Node], inputs: Sequence[Node], at: Estimates) -> tuple[Floats, Floats]:
    """The outputs at the inputs' estimates, and their derivatives: a row for each output, NaN for none."""
    leaves, operations = walk(outputs, stop=set(inputs))
    constants = {s: s.loc + s.scale * s.law.mean for s in leaves if isinstance(s, Source) and s not in inputs}
    count, uncertainties = len(inputs), np.where(at.uncertainties > 0, at.uncertainties, 1.0)

    def differences(steps: Floats) -> tuple[Floats, Floats, dict[Node, Floats]]:
        steps = np.maximum(np.where(np.isfinite(steps), steps, _STEP), 1e-13 * np.abs(at.values))
        points = at.values[:, None] + np.hstack([np.zeros((count, 1)), -np.diag(steps), np.diag(steps)])
        known: dict[Node, Floats] = {node: np.full(2 * count + 1, value) for node, value in constants.items()}
        known.update(zip(inputs, points, strict=True))
        run(operations, known, 1)
        rows = np.array([np.broadcast_to(known[output], 2 * count + 1) for output in outputs])
        return rows[:, 0], _changes(rows) / np.diag(_changes(points)), known

    values, slopes, known = differences(_STEP * uncertainties)
    _, closer_slopes, closer = differences(_STEP / 8 * uncertainties)
    # With a shorter step, the slope falls where the curve is flat, and grows at a jump or a vertical tangent.
    growth = np.abs(closer_slopes / slopes)
    slopes = np.where(growth < 1 / 32, 0.0, slopes)
    slopes = np.where(growth > 2, np.where(_cancelled(closer, operations, count), 0.0, np.nan), slopes)
    # As for nanometres added to a metre: step by the whole uncertainty (GUM 5.1.3).
    if (swamped := _swamped(known, operations, count)).any():
        coarse = differences(uncertainties)[1]
        slopes = np.where(swamped & np.isfinite(coarse), coarse, slopes)
    return values, np.where(np.isfinite(values)[:, None], slopes, np.nan)


def _changes(values: Floats) -> Floats:
    """The last axis holds the centre, then each input's step down, then each input's step up."""
    down, up = np.split(values[..., 1:], 2, axis=-1)
    return up - down


def _sums(known: dict[Node, Floats], operations: list[Node]) -> Iterator[tuple[Floats, Floats]]:
    """Each uncertain term of a sum or difference, with the result."""
    for node in operations:
        if node.function in (np.add, np.subtract) and not node.shape:
            yield from ((known[arg], known[node]) for arg in node.args if isinstance(arg, Node))


def _swamped(known: dict[Node, Floats], operations: list[Node], count: int) -> Floats:
    """For each input, whether its step all but vanished in a sum with something far larger."""
    found = np.zeros(count, bool)
    for term, total in _sums(known, operations):
        found |= _is_rounding(_changes(term), total[0])
    return found


def _cancelled(known: dict[Node, Floats], operations: list[Node], count: int) -> Floats:
    """For each input, whether its step cancels somewhere and leaves only rounding, as in a·b/a."""
    found = np.zeros(count, bool)
    for term, total in _sums(known, operations):
        found |= _is_rounding(_changes(total), term[0])
    for values in (known[node] for node in operations if not node.shape):
        found |= _is_rounding(_changes(values), values[0])
    return found


def _is_rounding(changes: Floats, size: float) -> Floats:
    return (changes != 0) & (np.abs(changes) < _ROUNDING * abs(size))
