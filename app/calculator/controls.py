"""The calculator's controls: the formula, its inputs and their correlations, and the methods' sizes."""

from collections.abc import Mapping, Sequence
from functools import partial
from itertools import combinations

import streamlit as st

from uncertainty_lab.calculator.examples import MODELS
from uncertainty_lab.calculator.problem import Problem, calculation_of
from uncertainty_lab.calculator.state import MAX_PAIRS, CalculatorState
from uncertainty_lab.ui.theme import markdown_text
from uncertainty_lab.ui.widgets import bound, control
from uncertainty_lab.ui.workbench import errors_shown, resample_button
from utpa_sim.formula import Quantity
from utpa_sim.formula.formula import Formula
from utpa_sim.studies.rows import Column, stand_ins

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
| any of these, with a unit | `100.28 ± 0.05 mg`; convert a line with `c = m / V in g/L` |

**Also:** `normal(mean, sd)` `triangular(low, mode, high)` `lognormal(mu, sigma)` `laplace(loc, scale)`
`student_t(df, loc, scale)` `exponential(scale)` `arcsine(low, high)` `gamma(shape, scale)` `beta(a, b)`
`poisson(mean)` `discrete(1, 2, 3)` `mixture(A, 0.3, B, 0.7)` `quantiles(1, 4, 50%, 95%)`
`lognormal(mean=10, sd=2)`, SciPy's by name such as `weibull_min(1.5, scale=20)`, or a plain number. In the
formula, their parameters may be uncertain.
"""


def choose_output(label: str, state: CalculatorState, field: str, outputs: Sequence[str], help: str) -> str:
    """The output that `field` names, or else the first. Radio buttons appear if there is a choice."""
    chosen = getattr(state, field) if getattr(state, field) in outputs else outputs[0]
    if len(outputs) > 1:
        buttons = {"options": outputs, "format_func": markdown_text, "horizontal": True}
        control(st.radio, label, chosen, state.setter(field), key=field, help=help, **buttons)
    return chosen


def formula_box(state: CalculatorState) -> bool:
    """False if the formula has a mistake, which is then pointed at."""
    control(
        st.selectbox,
        "Example",
        state.preset if state.is_preset() else None,
        lambda preset: state.load(preset) if preset else None,
        options=list(MODELS),
        format_func=lambda name: MODELS[name].title,
        placeholder="Your own formula",
        key="model",
        help="Measurement models with known answers.",
    )
    help = "Use any names; each gets a box below. Press Ctrl+Enter or click elsewhere to apply."
    control(
        st.text_area, "Formula", state.formula, state.set_formula, key="formula", height="content", help=help
    )
    with st.container(), errors_shown():  # It keeps its place, so that the boxes below are not rebuilt.
        Formula(state.formula)
        return True
    return False


def input_boxes(state: CalculatorState, tabled: Mapping[str, Column]) -> bool:
    """A box for each name that no table's column gives. False if any is empty or has a mistake."""
    valid, inputs = 0, {name: text for name, text in state.used_inputs().items() if name not in tabled}
    for name, column in tabled.items():
        st.markdown(f":material/table: **{markdown_text(name)}** is {markdown_text(column.description())}.")
    columns = st.columns(2) if len(inputs) > 6 else [st.container()]
    for index, (name, text) in enumerate(inputs.items()):
        with columns[index * len(columns) // len(inputs)]:
            control(
                st.text_input,
                markdown_text(name),
                text,
                partial(state.set_input, name),
                key=f"in.{name}",
                placeholder="such as 10 +- 0.5",
                help="A distribution such as `10 ± 0.5` (type `+-`) or `uniform(0, 1)`, or a plain number.",
            )
            if not text.strip():
                st.caption(":orange[:material/warning: Not given yet]")
                continue
            with errors_shown():
                Quantity(text)
                valid += 1
    return valid == len(inputs)


def show_missing(missing: dict[str, list[str]]) -> None:
    lines = [
        f"**{markdown_text(name)}** has not been given."
        + (f" Did you mean {' or '.join(f'**{markdown_text(each)}**' for each in near)}?" if near else "")
        for name, near in missing.items()
    ]
    lines.append("The result appears here once every input has a value in its box.")
    st.warning("  \n".join(lines), icon=":material/edit:")


def correlation_boxes(state: CalculatorState, tabled: Mapping[str, Column]) -> Problem:
    """The problem, with the correlations that apply to its inputs."""
    inputs = state.used_inputs()
    inputs |= stand_ins(state.formula, tabled, inputs) if tabled else {}
    independent = Problem(state.formula, tuple(inputs.items()))
    names = [name for name in calculation_of(independent).correlatable if name.isidentifier()]
    pairs = {f"{a} and {b}": (a, b) for a, b in combinations(sorted(names), 2)}
    known = {(min(pair), max(pair)): value for pair, value in state.correlations}
    active = {pair: known[pair] for pair in pairs.values() if pair in known}
    if not pairs:
        return independent

    def set_one(pair: tuple[str, str], value: float) -> None:
        state.correlations = tuple((known | {pair: round(value, 2)}).items())

    def choose(chosen: list[str]) -> None:
        idle = [(pair, value) for pair, value in known.items() if pair not in active]  # As after a typo.
        state.correlations = (*idle, *((pairs[text], active.get(pairs[text], 0.5)) for text in chosen))[
            -MAX_PAIRS:
        ]

    control(
        st.multiselect,
        "Correlated inputs",
        [" and ".join(pair) for pair in active],
        choose,
        options=list(pairs),
        max_selections=MAX_PAIRS,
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


def method_boxes(state: CalculatorState) -> None:
    help = "The probability that the intervals hold."
    bound(st.selectbox, "Coverage", state, "level", format_func=lambda level: f"{100 * level:g} %", help=help)
    help = "How many digits of the uncertainty the Budget tab states, and holds first order to."
    bound(st.select_slider, "Digits of the uncertainty", state, "digits", help=help)
    count = partial(bound, st.select_slider, format_func="{:,}".format)
    help = "Each distribution is held as r weighted points. More are slower and more exact."
    count("UTPA atoms, r", state, "r", key="atoms_count", help=help)
    help = "Halving Monte Carlo's error takes four times the samples."
    count("Monte Carlo samples, n", state, "n", key="samples_count", help=help)
    resample_button(state)
