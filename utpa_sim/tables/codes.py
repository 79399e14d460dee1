"""Numbers that stand for "missing", such as -9999."""

import re
from collections.abc import Iterable

import numpy as np

from utpa_sim.support import Floats
from utpa_sim.tables.cells import VALUE, kind_of
from utpa_sim.tables.numbers import interpretations

# Nines, their companions for other kinds of gap, and the ends of an integer's range.
_CUSTOMARY = re.compile(
    r"-?(?:99\.9+|9{3,}(?:\.9+)?|8{4,}|7{4,}|3276[78]|214748364[78])|-[1-8]999|65535|4294967295"
)
_SHORT_NINES = re.compile(r"-9(?:\.9+)?|-?99")
_FILL = 1e20  # Formats for gridded data fill gaps with this or more.
_WIDEST_STEP = np.log(20)  # Of a series in decades.
_ENDS = 4  # Only a column's few lowest and highest values can be codes.


def stated_numbers(marks: Iterable[str]) -> Floats:
    """Those of the user's marks that are numbers, with either decimal mark."""
    numbers = [mark for mark in marks if kind_of(mark) == VALUE]
    if not numbers:
        return np.empty(0)
    either = interpretations(numbers)
    return np.where(np.isnan(either["."]), either[","], either["."])


def suspected_codes(values: Floats) -> dict[float, bool]:
    """The values that may be codes, and for each whether it surely is."""
    distinct, counts = np.unique(values, return_counts=True)
    if not len(distinct):
        return {}
    huge = max(_FILL, 1e9 * float(np.abs(distinct).min(initial=_FILL, where=distinct != 0)))
    ends = {*distinct[:_ENDS].tolist(), *distinct[-_ENDS:].tolist()}
    customary = sorted(end for end in ends if _CUSTOMARY.fullmatch(f"{end:.10g}") or abs(end) >= huge)
    rest = distinct[~np.isin(distinct, customary)]
    found = {code: _is_sure(code, rest) for code in customary if _is_apart(code, rest)}

    others = ~np.isin(distinct, list(found))
    distinct, counts = distinct[others], counts[others]
    for end in (0, -1) if len(distinct) >= 5 else ():
        # In a replicated design every level is repeated.
        is_repeated = counts[end] > 1 and (distinct[end] < 0 or counts[end] > np.median(counts))
        if _is_odd(float(distinct[end]), is_repeated, np.delete(distinct, end)):
            found[float(distinct[end])] = False
    return found


def _gap(value: float, rest: Floats) -> float:
    """How far a value lies beyond the sorted others, or 0 if it merely continues their steps or decades."""
    gap = max(float(rest[0]) - value, value - float(rest[-1]), 0)
    if len(rest) > 2 and gap <= 3 * np.median(np.diff(rest)):
        return 0
    sizes = np.log(np.sort(np.abs(rest[np.sign(rest) == np.sign(value)]))) if value else np.empty(0)
    if len(sizes) > 2:
        longest_step = min(2 * np.median(np.diff(sizes)), _WIDEST_STEP)
        if 0 < np.log(abs(value)) - sizes[-1] <= longest_step:
            return 0
    return gap


def _is_apart(code: float, rest: Floats) -> bool:
    if not len(rest):
        return code < 0
    if code > 0:
        return code > 2 * float(np.abs(rest).max()) and _gap(code, rest) > 0
    return rest[0] >= 0 or (code < 1.2 * float(rest[0]) and _gap(code, rest) > 0)


def _is_sure(code: float, rest: Floats) -> bool:
    if not len(rest):
        return True
    is_far = abs(code) > 5 * float(np.abs(rest).max())
    if code > 0:
        return is_far and code >= 9999 and len(rest) > 2
    return is_far or (rest[0] >= 0 and _gap(code, rest) > 2 * float(rest[-1] - rest[0]))


def _is_odd(value: float, is_repeated: bool, rest: Floats) -> bool:
    """Whether an extreme could be a code of the author's own, such as 0, -1, 99 or -200."""
    are_nines = _SHORT_NINES.fullmatch(f"{value:.7g}") is not None
    # Nines, or the only negative value, need not lie so far out to be suspect.
    is_typical = are_nines or value < 0 <= rest[0]
    spread = float(rest[-2] if value < rest[0] else rest[-1]) - float(rest[0] if value < rest[0] else rest[1])
    least_gap = (0.1 if is_typical and is_repeated else 2) * spread
    return (are_nines or is_repeated) and _gap(value, rest) > least_gap
