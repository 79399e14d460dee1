"""The values that a user asks about or names as inputs, as single nodes of the graph."""

import itertools
from collections.abc import Iterable, Mapping, Sequence
from typing import Any

import numpy as np

from utpa_sim.arithmetic import terms
from utpa_sim.arithmetic.gaussian import Margin, normal_moments
from utpa_sim.arithmetic.measurements import PairedMean
from utpa_sim.arithmetic.uncertain import Operand, term_of
from utpa_sim.engine.graph import STEP, Node, Source, walk
from utpa_sim.errors import TooLargeError, UncertaintyError

MOST_INPUTS = 200


def scalar_nodes(value: Operand) -> tuple[list[Node], tuple[int, ...]]:
    term = term_of(value)
    if isinstance(term, Node) and not term.shape:
        return [term], ()
    entries = terms.entries(term)
    if not entries.size:
        raise UncertaintyError("there is nothing to evaluate in an empty array")
    if not entries.shape:
        return [terms.as_node(entries.item())], ()
    return [*map(terms.as_entry, entries.ravel().tolist())], entries.shape


def nested(answers: Sequence[object], shape: tuple[int, ...]) -> Any:
    """The one answer, or nested lists of them."""
    return np.array(answers, dtype=object).reshape(shape).tolist() if shape else answers[0]


def single_node(value: Any, what: str) -> Node:
    term = term_of(value)
    if terms.shape_of(term):
        raise UncertaintyError(f"{what} must be a single value, not an array of shape {terms.shape_of(term)}")
    return terms.as_node(terms.entries(term).item())


def check_count(count: int) -> None:
    if count > MOST_INPUTS:
        raise TooLargeError(f"there are {count:,} inputs; the limit is {MOST_INPUTS}")


def is_correlated_input(node: Node) -> bool:
    """Whether the node is one of several correlated inputs, which a budget does not look inside."""
    return not isinstance(node, Source) and isinstance(node.function, Margin | PairedMean)


def remaining_inputs(outputs: Sequence[Node], named: Iterable[Node] = ()) -> list[Node]:
    """The sources and correlated inputs that reach the outputs by no named input."""
    named = set(named)
    correlated = filter(is_correlated_input, walk(outputs, stop=named)[1])
    leaves = walk(outputs, stop={*named, *correlated})[0]
    return [leaf for leaf in leaves if leaf not in named and not _is_constant(leaf)]


def _is_constant(node: Node) -> bool:
    return isinstance(node, Source) and node.law.knots[0] == node.law.knots[-1]


def named_inputs(outputs: Sequence[Node], inputs: Mapping[str, Any] | None) -> dict[str, Node]:
    """Each single uncertain input by name. Others have the name that a fit gave them, or "unnamed 1" etc."""
    if inputs is not None and not isinstance(inputs, Mapping):
        raise UncertaintyError('expected the inputs by name, as in {"length": length, "width": width}')
    names: dict[Node, str] = {}
    for name, value in (inputs or {}).items():
        for index, entry in np.ndenumerate(terms.entries(term_of(value))):
            if entry in names:
                raise UncertaintyError(f"{names[entry]} and {name} are the same value: list it once")
            if isinstance(entry, Node):
                names[entry] = f"{name}{list(index)}" if index else str(name)
    numbers = itertools.count(1)
    for node in remaining_inputs(outputs, names):
        name = node.function.name if node.args and isinstance(node.function, PairedMean) else ""
        while name and name in names.values():
            name += "′"
        names[node] = name or f"unnamed {next(numbers)}"
    check_count(len(names))
    return {name: node for node, name in names.items()}


def separable_groups(nodes: Sequence[Node]) -> list[list[int]]:
    """The places of the nodes, in the smallest groups that can have Sobol indices of their own."""
    groups = []
    for group in map(sorted, independent_groups([[node] for node in nodes])):
        scores = invertible_scores([nodes[place] for place in group])
        groups += [group] if scores is None else [[place] for place in group]
    return sorted(groups)


def invertible_scores(nodes: Sequence[Node]) -> list[Node] | None:
    """The nodes' normal scores, if knowing a node is the same as knowing its score."""
    scores = [score for score in map(normal_score, nodes) if score is not None]
    is_stepped = any(is_correlated_input(node) and node.kind == STEP for node in nodes)
    return None if is_stepped or len(scores) < len(nodes) else scores


def normal_score(node: Node) -> Node | None:
    """The normal value of which this one is an increasing function, if there is one."""
    if not isinstance(node, Source) and isinstance(node.function, Margin):
        return node.args[0]
    return node if normal_moments([node]) is not None else None


def independent_groups(entries: Sequence[Sequence[Node]]) -> list[list[int]]:
    """The places of the entries, in groups that share no source with one another, by their last members."""
    groups: dict[int, tuple[list[int], set[Node]]] = {}
    owner: dict[Node, int] = {}
    for place, entry in enumerate(entries):
        members, sources = [place], set(walk(entry)[0])
        for earlier in sorted({owner[source] for source in sources if source in owner}, reverse=True):
            earlier_members, earlier_sources = groups.pop(earlier)
            members, sources = earlier_members + members, earlier_sources | sources
        groups[place] = members, sources
        owner |= dict.fromkeys(sources, place)
    return [members for members, _ in groups.values()]
