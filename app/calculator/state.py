"""One visitor's settings on the calculator page, and their URL parameters."""

from contextlib import suppress
from dataclasses import dataclass, field
from typing import Any

from uncertainty_lab.calculator.examples import MODELS
from uncertainty_lab.ui import url
from utpa_sim import UncertaintyError
from utpa_sim.formula.formula import Formula

DEFAULT_PRESET = "resistors"
_LEVELS = [0.5, 0.68, 0.9, 0.95, 0.99, 0.999]
_ATOMS = [2**power for power in range(4, 12)]
_SAMPLES = [1_000, 10_000, 100_000, 300_000]
MAX_PAIRS = 12
_DIGITS = [1, 2, 3]
LONGEST_TITLE, LONGEST_UNIT = 200, 30

Correlations = tuple[tuple[tuple[str, str], float], ...]


def _parse_correlations(text: str) -> Correlations:
    fields = [part.split(",") for part in text.split(";") if part]
    if len(fields) > MAX_PAIRS or any(len(each) != 3 for each in fields):
        raise ValueError(f"write up to {MAX_PAIRS} entries such as a,b,0.9")
    return tuple(((a, b), url.parse_number(value, -1, 1)) for a, b, value in fields)


def _write_correlations(pairs: Correlations) -> str:
    return ";".join(f"{a},{b},{value:g}" for (a, b), value in pairs)


@dataclass
class CalculatorState(url.State):
    preset: str = url.choice(DEFAULT_PRESET, MODELS)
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
    names: tuple[str, ...] = ()  # The inputs of the last formula that could be read.

    def default(self, name: str) -> Any:
        if name == "correlations":
            return tuple(MODELS[self.preset].correlations_by_pair.items())
        return getattr(MODELS[self.preset], name) if name in ("formula", "level") else super().default(name)

    def read(self, link: url.Link) -> None:
        super().read(link)
        self.inputs = dict(MODELS[self.preset].inputs)
        given = [key for key in link.parameters if key.startswith("in.")][:100]
        for key in given:
            self.inputs[key[3:]] = link.read(key, str, self.inputs.get(key[3:], ""))
        with_unit = [key for key in link.parameters if key.startswith("unit.")][:100]
        self.units = {key.removeprefix("unit."): link.read(key, str, "")[:LONGEST_UNIT] for key in with_unit}
        self.title = self.title[:LONGEST_TITLE]
        self.names = tuple(self.inputs)
        with suppress(UncertaintyError):
            self.names = Formula(self.formula).names

    def parameters(self) -> dict[str, str]:
        preset, used = MODELS[self.preset].inputs, self.used_inputs()
        inputs = {f"in.{name}": text for name, text in used.items() if text != preset.get(name, "")}
        return super().parameters() | inputs | {f"unit.{name}": u for name, u in self.units.items() if u}

    def load(self, preset: str) -> None:
        self.preset, self.inputs = preset, dict(MODELS[preset].inputs)
        self.names, self.units = tuple(self.inputs), {}
        for name in ("formula", "correlations", "level", "threshold", "output", "against", "title"):
            setattr(self, name, self.default(name))

    def compute_on(self, first: str, second: str) -> None:
        """Put a line that uses two of the outputs in place of their list."""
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
        model = MODELS[self.preset]
        return (self.formula, self.used_inputs()) == (model.formula, model.inputs)
