"""The root of an equation whose coefficients are uncertain."""

from collections.abc import Callable, Sequence
from typing import Any

import numpy as np

from utpa_sim.arithmetic import terms
from utpa_sim.arithmetic.previews import may_be_slow
from utpa_sim.arithmetic.sources import normal
from utpa_sim.arithmetic.uncertain import Operand, Uncertain, term_of
from utpa_sim.engine.graph import CURVED, GIVEN, Node, marked, walk
from utpa_sim.engine.program import PointFunction, run
from utpa_sim.errors import UncertaintyError
from utpa_sim.support import Floats, generator

_MOST_ITERATIONS = 200
_TYPICAL_ITERATIONS = 12
_ITERATION_COST = 80.0  # nanoseconds a point, besides the equation's own
_PROBES = 64  # sets of coefficients, and steps across the bracket, at which the roots are counted


def root(equation: Callable[[Uncertain], Operand], low: Operand, high: Operand) -> Uncertain:
    """The x from `low` to `high` at which `equation(x)` is 0, correlated with the equation's coefficients.

    For example `root(lambda x: x**3 + a * x - b, 0, 10)`. The equation is called once, with an uncertain x.
    It must have one root in the bracket; for coefficients that leave none, the result is undefined.
    """
    if not callable(equation):
        raise UncertaintyError("the equation must be a function of the unknown, as in lambda x: x**2 - a")
    unknown = terms.as_node(term_of(normal()))
    residual, ends = term_of(equation(Uncertain(unknown))), [term_of(low), term_of(high)]
    if any(map(terms.shape_of, (residual, *ends))):
        raise UncertaintyError("the equation and its bracket must be single values, not arrays")
    body, coefficients = _split(residual, unknown)

    def residual_at(x: Floats, *values: Floats) -> Floats:
        known: dict[Any, Floats] = {unknown: x, **dict(zip(coefficients, values, strict=True))}
        run(body, known, x.ndim)
        return known[residual]

    @marked(is_quick=not any(map(may_be_slow, body)))
    def solve(low: Floats, high: Floats, *values: Floats) -> Floats:
        return find_root(residual_at, low, high, values)

    nodes = (*map(terms.as_node, ends), *coefficients)
    _check_bracket(residual_at, nodes)
    # An operation needs at least one argument that is a node.
    arguments = (*ends, *coefficients) if coefficients else nodes
    cost = _TYPICAL_ITERATIONS * (_ITERATION_COST + sum(node.cost for node in body))
    return Uncertain(Node(solve, arguments, CURVED, cost=cost))


def _split(residual: Any, unknown: Node) -> tuple[list[Node], list[Node]]:
    """The operations that depend on the unknown, and the single values that they take from outside."""
    dependent = {unknown}
    for node in walk([residual])[1]:
        if any(isinstance(arg, Node) and arg in dependent for arg in node.args):
            dependent.add(node)
    if residual not in dependent:
        raise UncertaintyError("the equation does not depend on the unknown")
    # An array is rebuilt at each step from the single values under it.
    outside = {node for node in walk([residual])[1] if node not in dependent and not node.shape}
    leaves, body = walk([residual], stop=outside)
    if any(node.kind == GIVEN for node in body):
        raise UncertaintyError("a condition cannot involve the unknown: put it on the root instead")
    return body, [leaf for leaf in leaves if leaf is not unknown]


@np.errstate(all="ignore")
def find_root(residual: Callable[..., Any], low: Any, high: Any, coefficients: Sequence[Any]) -> Floats:
    """The root for each set of plain coefficients. NaN where the sign does not change, or at a pole."""
    from scipy.optimize import elementwise

    low, high, *coefficients = np.broadcast_arrays(low, high, *coefficients)
    bracket = np.minimum(low, high), np.maximum(low, high)
    # The absolute tolerance keeps a root at exactly 0 from being refined through 300 orders of magnitude.
    tolerances = {"xatol": 1e-30 * np.nanmax(bracket[1] - bracket[0], initial=0.0, where=high - low < np.inf)}
    found = elementwise.find_root(
        residual, bracket, args=tuple(coefficients), tolerances=tolerances, maxiter=_MOST_ITERATIONS
    )
    # A pole, as of 1/x or tan(x), changes the sign too, but there the residual grows instead of vanishing.
    at_ends = np.minimum(*(np.abs(residual(np.asarray(end), *coefficients)) for end in bracket))
    return np.where(found.success & (np.abs(found.f_x) <= at_ends), found.x, np.nan)


@np.errstate(all="ignore")
def _check_bracket(residual: Callable[..., Floats], arguments: Sequence[Node]) -> None:
    """Refuse a bracket that holds several roots, between which a solver would choose arbitrarily, or none."""
    function = PointFunction(arguments)
    scores = generator(0).standard_normal((len(function.sources), _PROBES))
    low, high, *coefficients = np.repeat(function.at_scores(scores)[0][:, :, None], _PROBES + 1, axis=2)
    x = low + (high - low) * np.linspace(0, 1, _PROBES + 1)
    values = residual(x.ravel(), *(each.ravel() for each in coefficients)).reshape(x.shape)
    most = max(np.count_nonzero(np.diff(np.sign(row[np.abs(row) > 0]))) for row in values)
    if most > 1:
        raise UncertaintyError(
            f"the equation changes sign {most} times in the bracket: narrow it to one root"
        )
    if np.isnan(values[:, [0, -1]]).any(axis=1).all():
        raise UncertaintyError("the equation is undefined at an end of the bracket")
    if not (np.sign(values[:, 0]) * np.sign(values[:, -1]) <= 0).any():
        raise UncertaintyError("the equation has the same sign at both ends of the bracket: widen or move it")
