"""One visitor's settings on the calculator page, and their URL parameters."""

import re
from contextlib import suppress
from dataclasses import dataclass, field
from difflib import SequenceMatcher
from typing import Any

from uncertainty_lab.calculator.examples import MODELS, MeasurementModel
from uncertainty_lab.ui import url
from uncertainty_lab.ui.reports import LONGEST_TITLE
from utpa_sim import UncertaintyError
from utpa_sim.formula.formula import Formula
from utpa_sim.formula.tokens import MAX_CHARACTERS

DEFAULT_PRESET = "resistors"
OWN = "own"  # The preset that gives nothing.
_PRESETS = MODELS | {OWN: MeasurementModel("", "", "", {})}
_KEPT_BY_AN_EDIT = 0.6  # Of a formula's words and signs.
_LEVELS = [0.5, 0.68, 0.9, 0.95, 0.99, 0.999]
_ATOMS = [2**power for power in range(4, 12)]
_SAMPLES = [1_000, 10_000, 100_000, 300_000]
MAX_PAIRS = 12
_DIGITS = [1, 2, 3]
LONGEST_UNIT = 30

Correlations = tuple[tuple[tuple[str, str], float], ...]


def _parse_correlations(text: str) -> Correlations:
    fields = [part.split(",") for part in text.split(";") if part]
    if len(fields) > MAX_PAIRS or any(len(each) != 3 for each in fields):
        raise ValueError(f"write up to {MAX_PAIRS} entries such as a,b,0.9")
    return tuple(((a, b), url.parse_number(value, -1, 1)) for a, b, value in fields)


def _write_correlations(pairs: Correlations) -> str:
    return ";".join(f"{a},{b},{url.text_of(value)}" for (a, b), value in pairs)


def _words(formula: str) -> list[str]:
    return re.findall(r"\w+|\S", formula)


def _is_edit(old: str, new: str) -> bool:
    """Whether `new` keeps most of `old`, or at least names nothing else but functions."""
    before, after = (_words(text[:MAX_CHARACTERS]) for text in (old, new))
    blocks = SequenceMatcher(None, before, after).get_matching_blocks()
    names = re.findall(r"\b[^\W\d]\w*\b(?!\s*\()", new)
    keeps_most = sum(block.size for block in blocks) >= _KEPT_BY_AN_EDIT * len(before)
    return keeps_most or set(names) <= set(before)


@dataclass
class CalculatorState(url.State):
    preset: str = url.choice(DEFAULT_PRESET, _PRESETS)
    formula: str = url.text()
    correlations: Correlations = url.custom((), _parse_correlations, _write_correlations)
    level: float = url.choice(0.95, _LEVELS)
    r: int = url.choice(512, _ATOMS)
    n: int = url.choice(100_000, _SAMPLES)
    seed: int = url.integer(0, 0, 10**9)
    threshold: float | None = url.number(None)
    digits: int = url.choice(2, _DIGITS)
    output: str = url.text()
    against: str = url.text()  # The joint plot's second output.
    title: str = url.text()
    units: dict[str, str] = field(default_factory=dict)  # By output, in the URL as `unit.NAME`.
    # In the URL as `in.NAME`. Names that leave the formula keep their entry.
    inputs: dict[str, str] = field(default_factory=dict)

    @property
    def example(self) -> MeasurementModel:
        return _PRESETS[self.preset]

    @property
    def names(self) -> tuple[str, ...]:
        """The formula's inputs. While it has a mistake, those of its words that have a value."""
        try:
            return Formula(self.formula).names
        except UncertaintyError:
            return tuple(dict.fromkeys(word for word in _words(self.formula) if word in self.inputs))

    def default(self, name: str) -> Any:
        if name == "correlations":
            return tuple(self.example.correlations_by_pair.items())
        return getattr(self.example, name) if name in ("formula", "level") else super().default(name)

    def read(self, link: url.Link) -> None:
        super().read(link)
        self.inputs = dict(self.example.inputs)
        given = [key for key in link.parameters if key.startswith("in.")][:100]
        for key in given:
            self.inputs[key[3:]] = link.read(key, str, self.inputs.get(key[3:], ""))
        with_unit = [key for key in link.parameters if key.startswith("unit.")][:100]
        self.units = {key.removeprefix("unit."): link.read(key, str, "")[:LONGEST_UNIT] for key in with_unit}
        self.title = self.title[:LONGEST_TITLE]

    def parameters(self) -> dict[str, str]:
        inputs = {f"in.{name}": text for name, text in self._own_inputs().items()}
        return super().parameters() | inputs | {f"unit.{name}": u for name, u in self.units.items() if u}

    def load(self, preset: str) -> None:
        self.preset, self.inputs, self.units = preset, dict(MODELS[preset].inputs), {}
        for name in ("formula", "correlations", "level", "threshold", "output", "against", "title"):
            setattr(self, name, self.default(name))

    def _own_inputs(self) -> dict[str, str]:
        return {name: text for name, text in self.inputs.items() if text != self.example.inputs.get(name)}

    def set_formula(self, text: str) -> None:
        """A model that is typed over an example takes nothing from it. An edit of the example does."""
        if self.preset != OWN and not _is_edit(self.formula.strip() or self.example.formula, text):
            untouched = [
                name for name in ("correlations", "level") if getattr(self, name) == self.default(name)
            ]
            self.preset, self.inputs = OWN, self._own_inputs()
            self.set(**{name: self.default(name) for name in untouched})
        self.formula = text

    def compute_on(self, first: str, second: str) -> None:
        """Put a line that uses two of the outputs in place of their list."""
        with suppress(UncertaintyError):  # A mistake may have been typed just before the press.
            lines = Formula(self.formula).as_named_lines()
            self.formula = f"{lines}\n{first} - {second}  # Write your next step here.".lstrip()

    def set_input(self, name: str, text: str) -> None:
        self.inputs[name] = text

    def set_unit(self, name: str, text: str) -> None:
        self.units[name] = text.strip()

    def used_inputs(self) -> dict[str, str]:
        return {name: self.inputs.get(name, "exp(1)" if name == "e" else "") for name in self.names}

    def missing_inputs(self) -> dict[str, list[str]]:
        """The names that have no value yet, each with what it may be a typo for."""
        formula, given = Formula(self.formula), [name for name, text in self.inputs.items() if text.strip()]
        missing = [name for name, text in self.used_inputs().items() if not text.strip()]
        return {name: formula.near_matches(name, given) for name in missing}

    def is_preset(self) -> bool:
        return self.preset != OWN and (self.formula, self.used_inputs()) == (
            self.example.formula,
            self.example.inputs,
        )
