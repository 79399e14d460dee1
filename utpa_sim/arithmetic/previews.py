"""A quick look at an uncertain value, for showing it. It never calls a user's function."""

import math
import operator
from html import escape
from typing import Any

from utpa_sim.arithmetic import terms
from utpa_sim.arithmetic.terms import Term
from utpa_sim.distributions.distribution import Distribution
from utpa_sim.distributions.rounding import formatted
from utpa_sim.engine import results
from utpa_sim.engine.graph import GIVEN, Node, Source, is_opaque, walk
from utpa_sim.engine.plan import plan
from utpa_sim.engine.sizes import work
from utpa_sim.errors import UncertaintyError, UnsupportedError

_SIZES = (128, 64)  # atoms; enough for two digits of the sd
_MOST_OPERATIONS = 5000
_MOST_WORK, _STAGE_WORK, _LEAST_USER_COST = 1e8, 5e5, 50  # nanoseconds


def may_be_slow(step: Node) -> bool:
    """Whether it may run a user's function or model, whose true cost is not known."""
    return is_opaque(step) and step.cost >= _LEAST_USER_COST and not getattr(step.function, "is_quick", False)


def preview(term: Term, among: int = 1) -> Distribution | None:
    """A coarse distribution of a single value, or None if that would be slow for one `among` several."""
    try:
        node = terms.as_node(term)
        operations = walk([node])[1]
        # A rare condition needs the solver, which is slow.
        needs_more = any(step.kind == GIVEN or may_be_slow(step) for step in operations)
        for r in () if needs_more or len(operations) * among > _MOST_OPERATIONS else _SIZES:
            stages = plan(node, r)
            if (work(stages, r) + _STAGE_WORK * len(stages)) * among < _MOST_WORK:
                return results.deterministic(node, r, warn=False)
    except UncertaintyError:  # Evaluating it says why.
        pass
    return None


def _estimate(term: Term, spec: str = ".2u") -> str:
    """A fitted parameter or a paired mean, as a budget states it; nothing for any other value.

    Its sd is larger than this standard uncertainty, so the degrees of freedom go with it.
    """
    estimate: Any = getattr(term, "function", None)
    if not hasattr(estimate, "standard_uncertainty"):
        return ""
    dof = f", dof={estimate.dof:g}" if estimate.dof < math.inf else ""
    return formatted(estimate.mean, estimate.standard_uncertainty, spec) + dof


def text(term: Term) -> str:
    """A rounded number, if that is quick to find. A long array shows its ends."""
    if shape := terms.shape_of(term):
        places = range(shape[0]) if shape[0] <= 6 else [0, 1, -2, -1]
        entries = (terms.rearrange(term, operator.itemgetter(k)) for k in places if len(shape) == 1)
        shown = [found.summary() for entry in entries if (found := preview(entry, len(places)))]
        if len(shown) < len(places):
            return f"shape={shape}"
        return f"[{'; '.join(shown if shape[0] <= 6 else [*shown[:2], '…', *shown[2:]])}]"
    if not isinstance(term, Node):
        return repr(term)
    if estimate := _estimate(term):
        return estimate
    if (found := preview(term)) is None:
        leaves, operations = walk([term])
        return f"sources={len(leaves)}, operations={len(operations)}; evaluate it to see it"
    if isinstance(term, Source) and math.isfinite(found.std()):
        return f"{found.mean():.8g} ± {found.std():.4g}"
    return found.summary() + (f", undefined={found.undefined:.2g}" if found.undefined > 1e-4 else "")


def in_format(term: Term, spec: str) -> str:
    if estimate := _estimate(term, spec):
        return estimate
    if terms.shape_of(term) or (found := preview(term)) is None:
        raise UnsupportedError("only a single value that is quick to compute has a format: evaluate it first")
    return format(found, spec)


def html(term: Term) -> str:
    found = None if terms.shape_of(term) or _estimate(term) else preview(term)
    return found._repr_html_() if found else f"<b>{escape(text(term))}</b>"
