"""The root of an equation whose coefficients are uncertain."""

import inspect
import math
from collections.abc import Callable, Sequence
from typing import Any

import numpy as np

from utpa_sim.arithmetic import systems, terms
from utpa_sim.arithmetic.previews import may_be_slow
from utpa_sim.arithmetic.sources import normal
from utpa_sim.arithmetic.uncertain import Operand, Uncertain, array, term_of
from utpa_sim.engine.graph import CURVED, GIVEN, Node, marked, walk
from utpa_sim.engine.program import PointFunction, run
from utpa_sim.errors import UncertaintyError, whole_number
from utpa_sim.support import Floats, generator

_MOST_UNKNOWNS = 20
_MOST_ITERATIONS = 200
_TYPICAL_ITERATIONS = 12
_ITERATION_COST = 80.0  # nanoseconds a point, besides the equation's own
_PROBES = 64  # sets of coefficients, and steps across the bracket, at which the roots are counted


def root(equation: Callable[..., Operand], low: Operand, high: Operand) -> Uncertain:
    """The x from `low` to `high` at which `equation(x)` is 0, correlated with the equation's coefficients.

    For example `root(lambda x: x**3 + a * x - b, 0, 10)`. The equation is called once, with an uncertain x.
    It must have one root in the bracket; for coefficients that leave none, the result is undefined.
    For k unknowns, `low` or `high` has k entries, and so has the result. The equation then takes one array or
    k arguments, and returns k residuals: `root(lambda x, y: [x * y - a, x - y], [0, 0], [9, 9])`.
    """
    if not callable(equation):
        raise UncertaintyError("the equation must be a function of the unknown, as in lambda x: x**2 - a")
    box = term_of(low), term_of(high)
    if len(shape := terms.broadcast_shape(box)) > 1:
        raise UncertaintyError(f"the bracket's ends must be single values or lists, not of shape {shape}")
    count = whole_number("the number of unknowns", math.prod(shape), 1, _MOST_UNKNOWNS)
    ends = [entry for end in box for entry in np.broadcast_to(terms.entries(end), count)]
    unknowns = [terms.as_node(term_of(normal())) for _ in range(count)]
    x = array([*map(Uncertain, unknowns)]).reshape(shape)
    takes_several = shape and len(inspect.signature(equation).parameters) == count > 1
    found = terms.entries(term_of(equation(*x) if takes_several else equation(x)))
    if found.shape != shape:
        raise UncertaintyError(f"the equation must give one value for each unknown, not shape {found.shape}")
    residuals = list(found.flat)
    body, coefficients = _split(residuals, unknowns)

    def residuals_at(x: Any, *values: Floats) -> Any:
        known: dict[Any, Floats] = dict(zip(unknowns + coefficients, (*x, *values), strict=True))
        run(body, known, x[0].ndim)
        return known[residuals[0]] if count == 1 else np.array([known[each] for each in residuals])

    def residual_at(x: Floats, *values: Floats) -> Floats:
        return residuals_at([x], *values)

    nodes = (*map(terms.as_node, ends), *coefficients)
    start = _only_root(residuals_at, nodes, count) if count > 1 else None
    if start is None:
        _check_bracket(residual_at, nodes)

    @marked(is_quick=not any(map(may_be_slow, body)))
    def solve(*values: Floats) -> Floats:
        if start is None:
            return find_root(residual_at, values[0], values[1], values[2:])
        return systems.find_roots(residuals_at, start, values[: 2 * count], values[2 * count :])

    # An operation needs at least one argument that is a node.
    arguments = (*ends, *coefficients) if coefficients else nodes
    cost = count * _TYPICAL_ITERATIONS * (_ITERATION_COST + sum(node.cost for node in body))
    solution = Uncertain(Node(solve, arguments, CURVED, shape if count > 1 else (), cost))
    return solution.reshape(1) if shape == (1,) else solution


def _split(residuals: list[Any], unknowns: list[Node]) -> tuple[list[Node], list[Node]]:
    """The operations that depend on the unknowns, and the single values that they take from outside."""
    dependent, operations = set(unknowns), walk(residuals)[1]
    for node in operations:
        if any(isinstance(arg, Node) and arg in dependent for arg in node.args):
            dependent.add(node)
    if not dependent.issuperset(residuals):
        raise UncertaintyError("the equation does not depend on the unknown")
    # An array is rebuilt at each step from the single values under it.
    outside = {node for node in operations if node not in dependent and not node.shape}
    leaves, body = walk(residuals, stop=outside)
    if any(node.kind == GIVEN for node in body):
        raise UncertaintyError("a condition cannot involve the unknown: put it on the root instead")
    return body, [leaf for leaf in leaves if leaf not in unknowns]


def _only_root(residuals: systems.Residuals, arguments: Sequence[Node], count: int) -> Floats:
    """The root for the central coefficients. A box that holds several, or none, is refused."""
    function = PointFunction(arguments)
    central = function.at_scores(np.zeros((len(function.sources), systems.STARTS)))[0]
    low, high = np.sort([central[:count], central[count : 2 * count]], axis=0)
    found = systems.newton(
        residuals, low + systems.starts(count) * (high - low), low, high, central[2 * count :]
    )
    found = found[:, np.isfinite(found[0])]
    if not found.size:
        raise UncertaintyError("no single root was found between the ends: move them, or check the equations")
    if (distances := (np.abs(found - found[:, :1]) / (high - low)[:, :1]).max(axis=0)).max() > 1e-5:
        one, other = (", ".join(f"{x:.4g}" for x in found[:, k]) for k in (0, distances.argmax()))
        raise UncertaintyError(
            f"there are several roots, as at ({one}) and ({other}): narrow the ends to one"
        )
    return found[:, 0]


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
