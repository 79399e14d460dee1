"""One visitor's settings on the calculator page: their controls and their URL parameters."""

from contextlib import suppress
from dataclasses import dataclass, field
from functools import partial
from itertools import combinations
from typing import Any

import streamlit as st

from uncertainty_lab.shared import url
from uncertainty_lab.shared.frame import explained
from uncertainty_lab.shared.theme import markdown_text
from uncertainty_lab.shared.widgets import choice, control, stops
from utpa_sim import UncertaintyError
from utpa_sim.formula import Calculation, Formula, Quantity
from utpa_sim.studies.presets import MODELS

DEFAULT_PRESET = "resistors"
_LEVELS = [0.5, 0.68, 0.9, 0.95, 0.99, 0.999]
_ATOMS = [2**power for power in range(4, 12)]
_SAMPLES = [1_000, 10_000, 100_000, 300_000]
_MAX_PAIRS = 12
_NEW_INPUT = "1 ± 0.1"

SYNTAX = """
**Formulas** use `+ - * / ^` and brackets. Name a line with `name = …` to use it below; the last line is the
result. `#` starts a comment.

**Functions:** `sqrt` `exp` `ln` `log10` `sin` `cos` `tan` `asin` `atan2` `tanh` `abs` `floor` `round`
`min` `max` `hypot` `erf` `where(x > 0, a, b)` and their kin, and `pi`. `log` is the natural logarithm.

**Distributions:** `10 ± 0.5` (or `10 +- 0.5`, or `10 ± 5%`) is a normal with that sd. Also `normal(mean, sd)`
`uniform(low, high)` `triangular(low, mode, high)` `lognormal(mu, sigma)` `laplace(loc, scale)`
`student_t(df, loc, scale)` `exponential(scale)` `arcsine(low, high)` `gamma(shape, scale)` `beta(a, b)`
`poisson(mean)` `discrete(1, 2, 3)` `mixture(A, 0.3, B, 0.7)`, or a plain number.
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
            self.inputs[key[3:]] = link.read(key, str, self.inputs.get(key[3:], _NEW_INPUT))
        self.names = tuple(self.inputs)
        with suppress(UncertaintyError):
            self.names = Formula(self.formula).names

    def parameters(self) -> dict[str, str]:
        preset = MODELS[self.preset].inputs
        inputs = {f"in.{name}": text for name, text in self.used_inputs().items() if text != preset.get(name)}
        return super().parameters() | inputs

    def load(self, preset: str) -> None:
        self.preset, self.inputs = preset, dict(MODELS[preset].inputs)
        self.names = tuple(self.inputs)
        self.set(**{name: self.default(name) for name in ("formula", "correlations", "level", "threshold")})

    def set_input(self, name: str, text: str) -> None:
        self.inputs[name] = text

    def used_inputs(self) -> dict[str, str]:
        return {name: self.inputs.get(name, "exp(1)" if name == "e" else _NEW_INPUT) for name in self.names}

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
    with explained():
        sheet.names = Formula(sheet.formula).names
        return True
    return False


def input_boxes(sheet: Sheet) -> bool:
    """A box for each name. False if any has a mistake."""
    sound = 0
    columns = st.columns(2) if len(sheet.names) > 4 else [st.container()]
    for index, (name, text) in enumerate(sheet.used_inputs().items()):
        with columns[index * len(columns) // len(sheet.names)]:
            control(
                st.text_input,
                markdown_text(name),
                text,
                partial(sheet.set_input, name),
                key=f"in.{name}",
                help="A distribution such as `10 ± 0.5` (type `+-`) or `uniform(0, 1)`, or a plain number.",
            )
            with explained():
                Quantity(text)
                sound += 1
    return sound == len(sheet.names)


def correlation_boxes(sheet: Sheet) -> dict[tuple[str, str], float]:
    """The correlations that apply to the present inputs."""
    normals = [
        name for name in Calculation(sheet.formula, sheet.used_inputs()).normals if name.isidentifier()
    ]
    pairs = {f"{a} and {b}": (a, b) for a, b in combinations(sorted(normals), 2)}
    known = {tuple(sorted(pair)): value for pair, value in sheet.correlations}
    active = {pair: known[pair] for pair in pairs.values() if pair in known}
    if not pairs:
        return {}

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
        placeholder="None: all are independent",
        key="pairs",
        help="Pairs of normal inputs that err together, such as two readings of one instrument.",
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
    return active


def method_boxes(sheet: Sheet) -> None:
    levels = {level: f"{100 * level:g} %" for level in _LEVELS}
    help = "The probability that the intervals hold."
    choice("Coverage", sheet.level, levels, sheet.setter("level"), key="level", help=help)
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
