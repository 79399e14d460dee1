"""Text that is valid arithmetic, but was probably meant as an uncertainty."""

import re
from collections.abc import Sequence

from utpa_sim.formula.steps import Step
from utpa_sim.formula.tokens import FormulaError
from utpa_sim.formula.tree import Expression, Line, Number, Operation

_DASHED_RANGE = re.compile(r"\s*[0-9.]+\s*–\s*[0-9.]+\s*")
_BARE_LIST = re.compile(r"\s*-?[0-9]+\.[0-9]+(?:(?:,?\s+|[,;]\s*)[0-9.]++){2,}+[\s,;]*")


def refuse_bare_list(text: str) -> None:
    if _BARE_LIST.fullmatch(text):
        raise FormulaError("Put repeated readings in brackets, as in readings(10.1, 10.3, 10.2).")


def refuse_dashed_range(text: str) -> None:
    """An en dash between two numbers is how a range is typeset, and also a pasted minus sign."""
    if _DASHED_RANGE.fullmatch(text):
        cause = "A dash can be a range or a minus: write 1 to 10 (a 90 % interval), uniform(1, 10), or use -."
        raise FormulaError(cause, text, text.index("–"), text.index("–") + 1)


def notices(text: str, lines: Sequence[Line], steps: Sequence[Step], for_distribution: bool) -> list[str]:
    found = []
    for line, following in zip(lines, [*(line.start for line in lines[1:]), len(text)], strict=True):
        if (line.label or for_distribution) and _is_sum_of_numbers(line.value):
            found.append(
                f"{_quoted(text[line.start : following])} is read as arithmetic, with no uncertainty. "
                "Error bars are written 5 +0.2 -0.1, and a range 10 to 12."
            )
    for step in steps:
        written = text[step.start : step.end]
        if step.op in ("+", "-"):
            left, right = (steps[index] for index in step.args)
            if re.search(r"\+-|-\+", text[left.end : right.start + 1][-3:]):
                found.append(f"The two signs in {_quoted(written)} are read as a minus, not as ±.")
        if step.source and not for_distribution and re.fullmatch(r"[0-9]+ ?\([0-9.]+\)", written):
            value, sd = step.source.parameters
            found.append(f"{written} is read as {value:.15g} ± {sd:g}, not as a product.")
        if step.source and step.source.family == "readings":
            found += _about_readings(step.source.parameters)
    return list(dict.fromkeys(found))[:5]


def _about_readings(readings: Sequence[float]) -> list[str]:
    if len(set(readings)) == 1:
        return [
            "Readings that are all equal show no scatter: add the instrument's resolution as an input, "
            "such as uniform(-0.05, 0.05)."
        ]
    if len(readings) < 4:
        return [
            f"The mean of {len(readings)} readings follows a Student's t that has no standard deviation. "
            "The budget gives the GUM's standard uncertainty, and the intervals hold."
        ]
    return []


def _is_sum_of_numbers(node: Expression) -> bool:
    """Two or three plain numbers, added and subtracted."""
    for _ in range(2):
        if not (isinstance(node, Operation) and node.operator in ("+", "-")):
            return False
        node, right = node.operands
        if not isinstance(right, Number):
            return False
        if isinstance(node, Number):
            return True
    return False


def _quoted(text: str) -> str:
    words = " ".join(text.partition("#")[0].rstrip(" ;\n").split())
    return repr(words if len(words) <= 40 else f"…{words[-39:]}")
