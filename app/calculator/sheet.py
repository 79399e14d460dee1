"""One visitor's settings on the calculator page: their controls and their URL parameters."""

from contextlib import suppress
from dataclasses import dataclass, field
from functools import partial
from itertools import combinations
from typing import Any

import streamlit as st

from uncertainty_lab.calculator.problem import Problem, calculation_of
from uncertainty_lab.ui import url
from uncertainty_lab.ui.theme import markdown_text
from uncertainty_lab.ui.widgets import choice, control, stops
from uncertainty_lab.ui.workbench import errors_shown
from utpa_sim import UncertaintyError
from utpa_sim.formula import Formula, Quantity
from utpa_sim.studies.presets import MODELS

DEFAULT_PRESET = "resistors"
_LEVELS = [0.5, 0.68, 0.9, 0.95, 0.99, 0.999]
_ATOMS = [2**power for power in range(4, 12)]
_SAMPLES = [1_000, 10_000, 100_000, 300_000]
_MAX_PAIRS = 12
_DIGITS = [1, 2, 3]
LONGEST_TITLE, LONGEST_UNIT = 200, 30

SYNTAX = """
**Formulas** use `+ - * / ^` and brackets. Name a line with `name = …` to use it below. The last line is the
result, or lists several: `R, X`. `#` starts a comment.

**Functions:** `sqrt` `exp` `ln` `log10` `sin` `cos` `tan` `asin` `atan2` `tanh` `abs` `floor` `round`
`min` `max` `hypot` `erf` `where(x > 0, a, b)` and their kin, and `pi`. `log` is the natural logarithm.
`root(x^3 + a*x = b, x, 0, 10)` solves for x between 0 and 10.

| an input from | is written |
| :-- | :-- |
| a value and its sd | `10 ± 0.5` or `10 +- 5%` or `9.81(2)` |
| unequal error bars | `5 +0.2 -0.1` |
| a 90 % range | `1 to 10` |
| limits | `uniform(9, 11)` |
| a certificate | `10 ± 0.2 (k=2)` |
| repeated readings | `readings(10.1, 10.3, 10.2, 10.4)` |
| readings taken together | `paired(…)` in each of the inputs |

**Also:** `normal(mean, sd)` `triangular(low, mode, high)` `lognormal(mu, sigma)` `laplace(loc, scale)`
`student_t(df, loc, scale)` `exponential(scale)` `arcsine(low, high)` `gamma(shape, scale)` `beta(a, b)`
`poisson(mean)` `discrete(1, 2, 3)` `mixture(A, 0.3, B, 0.7)` `quantiles(1, 4, 50%, 95%)`, or a plain number.
"""


Correlations = tuple[tuple[tuple[str, str], float], ...]


def _parse_correlations(text: str) -> Correlations:
    fields = [part.split(",") for part in text.split(";") if part]
    if len(fields) > _MAX_PAIRS or any(len(each) != 3 for each in fields):
        raise ValueError(f"write up to {_MAX_PAIRS} entries such as a,b,0.9")
    return tuple(((a, b), url.parse_number(value, -1, 1)) for a, b, value in fields)


def _write_correlations(pairs: Correlations) -> str:
    return ";".join(f"{a},{b},{value:g}" for (a, b), value in pairs)


@dataclass
class Sheet(url.State):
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
            return tuple(dict(MODELS[self.preset].correlations).items())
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
        """The names that have no value yet, each with what it may be a slip for."""
        formula, given = Formula(self.formula), [name for name, text in self.inputs.items() if text.strip()]
        missing = [name for name, text in self.used_inputs().items() if not text.strip()]
        return {name: formula.near_matches(name, given) for name in missing}

    def is_preset(self) -> bool:
        model = MODELS[self.preset]
        return (self.formula, self.used_inputs()) == (model.formula, model.inputs)


def formula_box(sheet: Sheet) -> bool:
    """False if the formula has a mistake, which is then pointed at."""
    control(
        st.selectbox,
        "Example",
        sheet.preset if sheet.is_preset() else None,
        lambda preset: sheet.load(preset) if preset else None,
        options=list(MODELS),
        format_func=lambda name: MODELS[name].title,
        placeholder="Your own formula",
        key="model",
        help="Measurement models with known answers.",
    )
    control(
        st.text_area,
        "Formula",
        sheet.formula,
        sheet.setter("formula"),
        height="content",
        key="formula",
        help="Use any names; each gets a box below. Press Ctrl+Enter or click elsewhere to apply.",
    )
    with errors_shown():
        sheet.names = Formula(sheet.formula).names
        return True
    return False


def input_boxes(sheet: Sheet) -> bool:
    """A box for each name. False if any is empty or has a mistake."""
    sound = 0
    columns = st.columns(2) if len(sheet.names) > 6 else [st.container()]
    for index, (name, text) in enumerate(sheet.used_inputs().items()):
        with columns[index * len(columns) // len(sheet.names)]:
            control(
                st.text_input,
                markdown_text(name),
                text,
                partial(sheet.set_input, name),
                key=f"in.{name}",
                placeholder="such as 10 +- 0.5",
                help="A distribution such as `10 ± 0.5` (type `+-`) or `uniform(0, 1)`, or a plain number.",
            )
            if not text.strip():
                st.caption(":orange[:material/warning: Not given yet]")
                continue
            with errors_shown():
                Quantity(text)
                sound += 1
    return sound == len(sheet.names)


def show_missing(missing: dict[str, list[str]]) -> None:
    lines = [
        f"**{markdown_text(name)}** has not been given."
        + (f" Did you mean {' or '.join(f'**{markdown_text(each)}**' for each in near)}?" if near else "")
        for name, near in missing.items()
    ]
    lines.append("The result appears here once every input has a value in its box.")
    st.warning("  \n".join(lines), icon=":material/edit:")


def correlation_boxes(sheet: Sheet) -> Problem:
    """The problem, with the correlations that apply to its inputs."""
    independent = Problem(sheet.formula, tuple(sheet.used_inputs().items()))
    names = [name for name in calculation_of(independent).correlatable if name.isidentifier()]
    pairs = {f"{a} and {b}": (a, b) for a, b in combinations(sorted(names), 2)}
    known = {tuple(sorted(pair)): value for pair, value in sheet.correlations}
    active = {pair: known[pair] for pair in pairs.values() if pair in known}
    if not pairs:
        return independent

    def set_one(pair: tuple[str, str], value: float) -> None:
        sheet.correlations = tuple((active | {pair: round(value, 2)}).items())

    def choose(chosen: list[str]) -> None:
        sheet.correlations = tuple((pairs[text], active.get(pairs[text], 0.5)) for text in chosen)

    control(
        st.multiselect,
        "Correlated inputs",
        [" and ".join(pair) for pair in active],
        choose,
        options=list(pairs),
        max_selections=_MAX_PAIRS,
        placeholder="None chosen",
        key="pairs",
        help="Inputs that err together, such as two readings of one instrument. Each keeps its own shape: "
        "they are joined by a Gaussian copula.",
    )
    for pair, value in active.items():
        control(
            st.slider,
            f"Correlation of {markdown_text(' and '.join(pair))}",
            float(value),
            partial(set_one, pair),
            min_value=-1.0,
            max_value=1.0,
            step=0.01,
            key=f"rho.{'.'.join(pair)}",
            help="1 moves them together, −1 oppositely, and 0 leaves them independent.",
        )
    return independent._replace(correlations=tuple(active.items()))


def method_boxes(sheet: Sheet) -> None:
    levels = {level: f"{100 * level:g} %" for level in _LEVELS}
    help = "The probability that the intervals hold."
    choice("Coverage", sheet.level, levels, sheet.setter("level"), key="level", help=help)
    help = "How many digits of the uncertainty the Budget tab states, and holds first order to."
    stops("Digits of the uncertainty", sheet.digits, _DIGITS, sheet.setter("digits"), key="digits", help=help)
    help = "Each distribution is held as r weighted points. More are slower and more exact."
    stops("UTPA atoms, r", sheet.r, _ATOMS, sheet.setter("r"), key="atoms_count", help=help)
    help = "Halving Monte Carlo's error takes four times the samples."
    stops("Monte Carlo samples, n", sheet.n, _SAMPLES, sheet.setter("n"), key="samples_count", help=help)
    st.button(
        "Resample",
        icon=":material/casino:",
        on_click=lambda: setattr(sheet, "seed", sheet.seed + 1),
        help="Draw new random numbers. Monte Carlo jitters; the UTPA uses none and stays still.",
    )
