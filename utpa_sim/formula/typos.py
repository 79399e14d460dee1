"""Text that is valid arithmetic, but was probably meant as an uncertainty."""

import re
from collections.abc import Sequence

from utpa_sim.formula.program import Program
from utpa_sim.formula.tokens import FormulaError
from utpa_sim.formula.tree import Line, Operation

_DASHED_RANGE = re.compile(r"\s*[0-9.]+\s*–\s*[0-9.]+\s*")
_NUMBER = r"(?:[0-9]++\.?[0-9]*|\.[0-9]+)(?:[eE][-+]?[0-9]+)?"
_STATED_SUM = re.compile(
    rf"(?:\w+ *[=~] *)?(?P<sum>(?P<value>-?{_NUMBER})(?P<before> *)(?P<sign>[-+])(?P<after> *)"
    rf"(?P<first>{_NUMBER})(?: *(?P<other>[-+]) *(?P<second>{_NUMBER}))?)\s*(?:[#;]|$)",
    re.MULTILINE,
)
_BARE_LIST = re.compile(r"\s*-?[0-9]+\.[0-9]+(?:(?:,?\s+|[,;]\s*)[0-9.]++){2,}+[\s,;]*")


def refuse_bare_list(text: str) -> None:
    if _BARE_LIST.fullmatch(text):
        raise FormulaError("Put repeated readings in brackets, as in readings(10.1, 10.3, 10.2).")


def refuse_dashed_range(text: str) -> None:
    """An en dash between two numbers is how a range is typeset, and also a pasted minus sign."""
    if _DASHED_RANGE.fullmatch(text):
        cause = "A dash can be a range or a minus: write 1 to 10 (a 90 % interval), uniform(1, 10), or use -."
        raise FormulaError(cause, text, text.index("–"), text.index("–") + 1)


def refuse_doubtful_sums(text: str, lines: Sequence[Line], for_distribution: bool) -> None:
    """Where a value is stated, plain numbers with signs between them may be a range or error bars."""
    for line, following in zip(lines, [*(line.start for line in lines[1:]), len(text)], strict=True):
        stated = _STATED_SUM.match(text[:following], line.start)
        if not stated or not (line.label or for_distribution):
            continue
        value, sign, first, other_sign, second = stated.group("value", "sign", "first", "other", "second")
        if second and sign != other_sign:
            plus, minus = (first, second) if sign == "+" else (second, first)
            meant = f"{value} +{plus} -{minus} for error bars"
        elif not second and stated["before"] and not stated["after"]:
            meant = f"{value} ± {first} for an uncertainty"
        elif not second and sign == "-" and 0 <= float(value) < float(first):
            meant = f"{value} to {first} for a range"
        else:
            continue
        if isinstance(line.value, Operation) and line.value.operator in ("+", "-"):
            cause = (
                f"{stated['sum']} can be read two ways: write {meant}, or ({stated['sum']}) for arithmetic."
            )
            raise FormulaError(cause, text, *stated.span("sum"))


def notices(program: Program, for_distribution: bool) -> list[str]:
    found, text = [], program.text
    for unit in () if for_distribution else program.doubtful_units:
        if unit.end - unit.start == 1 and text[unit.start].isalpha():
            found.append(f"{text[unit.start]} is read as a unit, not as a product.")
    for step in program.steps:
        written = text[step.start : step.end]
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
