"""Recognises values that are jointly normal."""

from collections.abc import Sequence
from typing import Any

import numpy as np

from utpa_sim.arithmetic.terms import Term
from utpa_sim.distributions import laws
from utpa_sim.engine.graph import Node, Source, walk
from utpa_sim.engine.plan import slope_of
from utpa_sim.support import Floats


def normal_moments(scalars: Sequence[Term]) -> tuple[Floats, Floats] | None:
    """The mean and covariance, if every term is an affine function of normal sources."""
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
    return rows[:, 0], rows[:, 1:] @ rows[:, 1:].T
