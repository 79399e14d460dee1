"""The parts of an exported Python script that do not depend on what it computes."""

import keyword
import re
import unicodedata

_HEADER = '"""Exported from Uncertainty Lab. It needs the uncertainty-lab package."""'
_LONGEST_NAME = 40

# The modules that a script may use, and the variables that the exporters write themselves.
_RESERVED = ("np", "ut", "gp", "stats", "special", "print", "distribution", "model", "data", "kernel")


class Variables:
    """Hands out Python names that are valid, distinct, and clear of those that a script itself uses."""

    def __init__(self) -> None:
        self._taken = set(_RESERVED)

    def new(self, label: str) -> str:
        """A name like `label`, numbered if that one is taken."""
        stem = _identifier(label)
        name, number = stem, 1
        while name in self._taken or keyword.iskeyword(name):
            number += 1
            name = f"{stem}_{number}"
        self._taken.add(name)
        return name


def _identifier(label: str) -> str:
    # Python reads names in this normal form, so two labels that differ only before it are one name.
    name = unicodedata.normalize("NFKC", label)[:_LONGEST_NAME]
    if "(" in name or "±" in name:  # a distribution's own text
        return "x"
    if not name.isidentifier():
        name = re.sub(r"\W+", "_", name, flags=re.ASCII).strip("_")
    return name if name.isidentifier() and not name.startswith("__") else "x"


def program(statements: list[str]) -> str:
    """The statements under a header and the imports that they need."""
    body = "\n".join(statements)
    sections = [_HEADER, *_imports(body), body]
    return "\n\n".join(section for section in sections if section) + "\n"


def _imports(body: str) -> tuple[str, str]:
    """The lines for other people's packages, and for this one."""
    used = set(re.findall(r"\b(np|special|stats|ut|gp)\.", body))
    others, own = [], []
    if "np" in used:
        others.append("import numpy as np")
    if from_scipy := sorted(used & {"special", "stats"}):
        others.append(f"from scipy import {', '.join(from_scipy)}")
    if "ut" in used:
        own.append("import utpa_sim as ut")
    if "gp" in used:
        own.append("from utpa_sim import gp")
    return "\n".join(others), "\n".join(own)


def script(lines: list[str], result: str, level: float) -> str:
    """A whole program from its statements and the call that gives its `Distribution`."""
    return program(
        [
            *lines,
            "",
            f"distribution = {result}",
            'print("mean", distribution.mean())',
            'print("sd", distribution.std())',
            f'print("interval", *distribution.interval({level!r}))',
        ]
    )
