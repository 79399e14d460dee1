"""From what a user asks about to single nodes, and from their answers back to its shape."""

from collections.abc import Sequence
from typing import Any

import numpy as np

from utpa_sim.arithmetic import terms
from utpa_sim.arithmetic.uncertain import Operand, term_of
from utpa_sim.engine.graph import Node
from utpa_sim.errors import UncertaintyError


def scalar_nodes(value: Operand) -> tuple[list[Node], tuple[int, ...]]:
    term = term_of(value)
    if isinstance(term, Node) and not term.shape:
        return [term], ()
    entries = terms.entries(term)
    if not entries.size:
        raise UncertaintyError("there is nothing to evaluate in an empty array")
    return [terms.as_node(entry) for entry in entries.flat], entries.shape


def nested(answers: Sequence[object], shape: tuple[int, ...]) -> Any:
    """The one answer, or nested lists of them."""
    return np.array(answers, dtype=object).reshape(shape).tolist() if shape else answers[0]
