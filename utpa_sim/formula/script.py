"""The parts of an exported Python script that do not depend on what it computes."""

import keyword
import re
import unicodedata


class Variables:
    """Hands out Python names that are valid, distinct, and clear of those that a script itself uses."""

    def __init__(self) -> None:
        self._taken = {
            "np",
            "ut",
            "gp",
            "stats",
            "special",
            "print",
            "distribution",
            "model",
            "data",
            "kernel",
        }

    def new(self, label: str) -> str:
        name = unicodedata.normalize("NFKC", label)[:40]
        if not name.isidentifier():
            name = "x" if "(" in name or "±" in name else re.sub(r"\W+", "_", name, flags=re.ASCII).strip("_")
        name = name if name.isidentifier() and not name.startswith("__") else "x"
        candidate, copy = name, 1
        while candidate in self._taken or keyword.iskeyword(candidate):
            copy += 1
            candidate = f"{name}_{copy}"
        self._taken.add(candidate)
        return candidate


def script(lines: list[str], result: str, level: float) -> str:
    """A whole program from its statements and the call that gives its `Distribution`."""
    body = "\n".join(lines)
    scipy = ", ".join(module for module in ("special", "stats") if f"{module}." in body)
    imports = ["import numpy as np"] * ("np." in body) + [f"from scipy import {scipy}"] * bool(scipy)
    imports += [""] * bool(imports) + ["import utpa_sim as ut"] * ("ut." in body + result)
    imports += ["from utpa_sim import gp"] * ("gp." in body + result)
    return "\n".join(
        [
            '"""Exported from Uncertainty Lab. It needs the uncertainty-lab package."""\n',
            *imports,
            f"\n{body}\n\ndistribution = {result}",
            'print("mean", distribution.mean())',
            'print("sd", distribution.std())',
            f'print("interval", *distribution.interval({level!r}))\n',
        ]
    )
