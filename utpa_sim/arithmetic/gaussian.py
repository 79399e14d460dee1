"""Values that are jointly normal, and inputs of any shape joined by a Gaussian copula."""

from collections.abc import Sequence
from typing import Any, cast

import numpy as np
from numpy.typing import ArrayLike

from utpa_sim.arithmetic import sources, terms
from utpa_sim.arithmetic.quantities import is_pint, magnitude, quantity, unit_of
from utpa_sim.arithmetic.sources import SciPyDistribution
from utpa_sim.arithmetic.terms import Term
from utpa_sim.arithmetic.uncertain import Operand, Uncertain, term_of
from utpa_sim.distributions import laws
from utpa_sim.distributions.distribution import law_of
from utpa_sim.engine import results
from utpa_sim.engine.graph import CURVED, STEP, Node, Source, built_in, walk
from utpa_sim.engine.plan import slope_of
from utpa_sim.engine.program import values_at_scores
from utpa_sim.errors import UncertaintyError
from utpa_sim.support import Floats, finite_array


def normal_moments(scalars: Sequence[Term]) -> tuple[Floats, Floats] | None:
    """The mean and covariance, if every term is an affine function of normal sources."""
    form = normal_form(scalars)
    return None if form is None else (form[0], form[1] @ form[1].T)


def normal_form(scalars: Sequence[Term]) -> tuple[Floats, Floats] | None:
    """As `normal_moments`, with a factor of the covariance: a column for each source."""
    leaves, operations = walk(term for term in scalars if isinstance(term, Node))
    if len(leaves) * (len(leaves) + len(operations)) > 10**7:
        return None
    forms: dict[Any, Floats] = {}  # the constant, then the weight of each source
    basis = np.eye(len(leaves) + 1)

    def form(term: Term) -> Floats:
        return forms[term] if isinstance(term, Node) else term * basis[0]

    for k, leaf in enumerate(leaves, 1):
        if not isinstance(leaf, Source) or leaf.law is not laws.normal():
            return None
        forms[leaf] = leaf.loc * basis[0] + leaf.scale * basis[k]
    for node in operations:
        if not node.shape and node.function in (np.add, np.subtract):
            forms[node] = node.function(*map(form, node.args))
        elif slope_of(node):
            forms[node] = slope_of(node) * next(form(arg) for arg in node.args if isinstance(arg, Node))
        else:
            return None
    rows = np.array([form(term) for term in scalars])
    return rows[:, 0], rows[:, 1:]


@built_in
class Margin:
    """Maps a standard normal score to the same quantile of the value `original`."""

    def __init__(self, original: Node) -> None:
        self.original = original
        if isinstance(original, Source):
            self.source = original
        else:
            self.source = Source(law_of(results.deterministic(original, None, False)))

    def __call__(self, scores: Floats) -> Floats:
        return values_at_scores(self.source, np.asarray(scores))


def correlate(values: Uncertain | Sequence[Operand | SciPyDistribution], correlation: ArrayLike) -> Uncertain:
    """New values with the distributions of the independent `values`, joined by a Gaussian copula.

    `correlation` is the matrix of the correlations between their normal scores, or one number for two values.
    For other shapes than the normal, the ordinary correlation is a little smaller. The result is an array to
    index or unpack. Use it from here on, since it is independent of the old values.
    """
    if isinstance(values, Sequence) and any(map(is_pint, values)):
        joined = zip(correlate(magnitude(values), correlation), map(unit_of, values), strict=True)
        return cast(Any, [quantity(each, unit) for each, unit in joined])
    operand = [*map(sources.as_operand, values)] if isinstance(values, Sequence) else values
    entries = terms.entries(term_of(operand))
    if entries.ndim != 1 or not entries.size:
        raise UncertaintyError(f"expected a list of single values to correlate, got shape {entries.shape}")
    leaves = [leaf for entry in entries for leaf in walk([entry])[0]]
    if len(set(leaves)) < len(leaves):
        raise UncertaintyError("some of these values share a source, so they are dependent already")
    scores = sources.multivariate_normal(np.zeros(len(entries)), _matrix(correlation, len(entries)))
    return Uncertain(term_of([_at_score(*pair) for pair in zip(entries, scores, strict=True)]), values)


def _matrix(correlation: ArrayLike, count: int) -> Floats:
    matrix = finite_array("the correlations", correlation)
    if matrix.ndim == 0 and count == 2:
        matrix = np.array([[1.0, matrix], [matrix, 1.0]])
    if matrix.shape != (count, count):
        raise UncertaintyError(f"{count} values need a {count}×{count} matrix, not shape {matrix.shape}")
    if np.abs(np.diag(matrix) - 1).max() > 1e-8 or np.abs(matrix).max() > 1 + 1e-8:
        raise UncertaintyError("a correlation matrix has 1 on its diagonal, and entries from -1 to 1")
    if np.abs(matrix - matrix.T).max() > 1e-8:
        raise UncertaintyError("the correlation matrix must be symmetric")
    if np.linalg.eigvalsh(matrix)[0] < -1e-8:
        raise UncertaintyError("these correlations contradict each other: no values can have them all")
    return matrix


def _at_score(original: Term, score: Uncertain) -> Uncertain | float:
    if not isinstance(original, Node):
        return float(original)
    if (moments := normal_moments([original])) is not None:
        # Kept recognisable as a normal, for the closed forms.
        return moments[0].item() + np.sqrt(moments[1].item()) * score
    margin = Margin(original)
    kind = STEP if margin.source.law.is_discrete else CURVED
    return Uncertain(Node(margin, (term_of(score),), kind, cost=80.0))
