"""The sidebar's controls for the Gaussian process itself."""

from functools import partial

import streamlit as st

from uncertainty_lab.gp.sliders import Track, linear, logarithmic, set_field, slider
from uncertainty_lab.gp.state import MAX_PATHS, GpState
from uncertainty_lab.ui.widgets import button, choice, control
from utpa_sim.gp.kernels.base import FAMILIES, arguments_of, family_name
from utpa_sim.studies.kernels import MOST_TERMS, starting_kernel

_TITLES = {name: family.title for name, family in FAMILIES.items()}
_LABELS = {
    "lengthscale": (
        "Length scale",
        "How far along the input the curve remembers. Short is wiggly, long is stiff.",
    ),
    "variance": ("Signal variance", "How far the curve may stray from its mean where there are no data."),
    "period": ("Period", "The distance after which the pattern repeats."),
    "alpha": (
        "Scale mixture, α",
        "Small values mix many length scales; large ones give the squared exponential.",
    ),
    "offset": ("Pivot", "The input about which the line tilts."),
    "bias": ("Intercept variance", "How uncertain the line's height is at the pivot."),
}
_RELATIVE = " It is relative to the variance of the observed outputs."


def _set(index: int, name: str, state: GpState, value: float) -> None:
    sign, term = state.terms[index]
    settings = arguments_of(term)
    old = settings[name]
    settings[name] = (*old[: state.axis], value, *old[state.axis + 1 :]) if isinstance(old, tuple) else value
    state.set_terms(index, (sign, FAMILIES[family_name(term)].make(**settings)))


def _set_noise(state: GpState, variance: float) -> None:
    state.change(noise_variance=variance)


def _set_family(state: GpState, index: int, family: str) -> None:
    sign, old = state.terms[index]
    settings = arguments_of(starting_kernel(family, state.study.data.inputs))
    if not {"periodic", "linear"} & {family_name(old), family}:  # Elsewhere the settings mean the same.
        settings |= {name: getattr(old, name) for name in ("variance", "lengthscale")}
    state.set_terms(index, (sign, FAMILIES[family].make(**settings)))
    state.tracks.clear()


def _add_term(state: GpState) -> None:
    if len(state.terms) < MOST_TERMS:  # Quick presses come before the button is disabled.
        state.set_terms(len(state.terms), ("+", starting_kernel("periodic", state.study.data.inputs)))


def _numbered(label: str, index: int) -> str:
    return f"{label} {index + 1}" if index else label


def _setting(state: GpState, index: int, name: str) -> None:
    (_, term), (low, high) = state.terms[index], state.data_range()
    value, (label, help) = getattr(term, name), _LABELS[name]
    if isinstance(value, tuple):
        value, help = value[state.axis], help + " Each input has its own; this is the shown input's."
    if name == "variance" and state.study.normalize:
        help += _RELATIVE
    if name == "offset":
        track = linear(value, low, high)
    elif (family_name(term), name) == ("periodic", "lengthscale"):
        help = "The detail within one period. Short allows sharp features, long gives a sine wave."
        track = linear(value, 0, 4, positive=True)
    elif name in ("lengthscale", "period"):
        track = linear(value, 0, (high - low) / 3, positive=True)
    else:
        track = logarithmic(value, 0.01, 100)
    key = f"{name}.{index}.{state.axis}"
    slider(state, _numbered(label, index), value, track, partial(_set, index, name), key, help)


def _family(state: GpState, index: int) -> None:
    choice(
        _numbered("Kernel", index),
        family_name(state.terms[index][1]),
        _TITLES,
        partial(_set_family, state, index),
        key=f"kernel.{index}",
        help="The kind of curve to expect: smooth (squared exponential), rougher (Matérn; 1/2 is the "
        "roughest), of several scales (rational quadratic), repeating, or straight.",
    )


def _further_term(state: GpState, index: int) -> None:
    def set_join(join: str) -> None:
        state.set_terms(index, ("*" if join == "Times" else "+", state.terms[index][1]))

    sign, term = state.terms[index]
    control(
        st.segmented_control,
        f"Join kernel {index + 1} by",
        "Times" if sign == "*" else "Plus",
        set_join,
        options=["Plus", "Times"],
        required=True,
        key=f"join.{index}",
        help="A sum adds independent curves. A product lets one kernel modulate the one before it.",
    )
    _family(state, index)
    for name in arguments_of(term):
        _setting(state, index, name)
    button(
        f"Remove kernel {index + 1}",
        partial(state.set_terms, index),
        type="tertiary",
        icon=":material/close:",
        help="Take this kernel out of the sum or product.",
    )


def kernel_controls(state: GpState) -> None:
    """The first kernel's family and its main setting, with everything else in an expander."""
    study, terms = state.study, state.terms
    names = arguments_of(terms[0][1])
    leading = "lengthscale" if "lengthscale" in names else "variance"
    _family(state, 0)
    _setting(state, 0, leading)
    whole = st.empty()  # Keeps its place, so that the expander below is not rebuilt.
    if len(terms) > 1:
        joined = "".join(f" {sign.replace('*', '×')} {_TITLES[family_name(term)]}" for sign, term in terms)
        whole.caption(f"The whole kernel: {joined[3:]}.")
    with st.expander("More model settings", key="more_settings"):
        for name in names:
            if name != leading:
                _setting(state, 0, name)
        noise, track = study.noise_variance, logarithmic(study.noise_variance, 1e-6, 10)
        help = "How far observations scatter about the curve." + _RELATIVE * study.normalize
        slider(state, "Noise variance", noise, track, _set_noise, "noise", help)
        control(
            st.toggle,
            "Add the noise to the output",
            study.noisy,
            lambda value: state.change(noisy=value),
            key="noisy",
            help="On: the distribution of a new observation. Off: that of the underlying curve, as in the "
            "paper.",
        )
        help = "Draw this many whole curves that agree with the observations."
        slider(
            state,
            "Sample paths",
            state.paths,
            Track(0, MAX_PATHS),
            partial(set_field, "paths"),
            "paths",
            help,
        )
        for index in range(1, len(terms)):
            with st.container(border=True):
                _further_term(state, index)
        button(
            "Add a kernel",
            partial(_add_term, state),
            icon=":material/add:",
            disabled=len(terms) >= MOST_TERMS,
            help=f"Build sums and products of up to {MOST_TERMS} kernels.",
        )
