"""Finds the modules of a graph: the nodes whose sources get to the root through them alone.

A module is independent of everything outside it, so its law can stand in for it. The test is Dutuit and
Rauzy's for fault trees. One depth-first walk dates every visit, and a node is a module if all visits to its
descendants fall between entering and leaving it.
"""

from utpa_sim.engine.graph import SOURCE, Node


def find_modules(root: Node) -> dict[Node, int]:
    """The scalar modules, each with its number of sources."""
    entered, last_visit, departures = _date_visits(root)
    modules = {}
    earliest: dict[Node, int] = {}  # of the visits to a node and to its descendants
    latest: dict[Node, int] = {}
    for node, left, source_count in departures:
        first, last = left, 0
        for arg in node.args:
            if isinstance(arg, Node):
                first, last = min(first, earliest[arg]), max(last, latest[arg])
        if entered[node] < first and last < left and not node.shape:
            modules[node] = source_count
        earliest[node], latest[node] = min(first, entered[node]), max(last, last_visit[node])
    return modules


def _date_visits(root: Node) -> tuple[dict[Node, int], dict[Node, int], list[tuple[Node, int, int]]]:
    """Each node's first and last visit; then, in order of leaving, the date and the sources found below."""
    entered: dict[Node, int] = {}
    last_visit: dict[Node, int] = {}
    departures = []
    # A node is stacked with None to enter it, and with the sources counted until then to leave it.
    stack: list[tuple[Node, int | None]] = [(root, None)]
    clock = sources = 0
    while stack:
        node, sources_before = stack.pop()
        clock += 1
        last_visit[node] = clock
        if sources_before is not None:
            departures.append((node, clock, sources - sources_before))
        elif node not in entered:
            entered[node] = clock
            stack.append((node, sources))
            sources += node.kind == SOURCE
            stack += [(arg, None) for arg in node.args if isinstance(arg, Node)]
    return entered, last_visit, departures
