"""The sidebar's controls for the uncertain inputs and for the methods."""

from dataclasses import replace
from functools import partial

import streamlit as st
from streamlit.delta_generator import DeltaGenerator

from uncertainty_lab.gp.sliders import Track, among, linear, set_field, slider
from uncertainty_lab.gp.state import ATOMS, GpState
from uncertainty_lab.gp.study_link import samples_digest
from uncertainty_lab.ui import table_upload
from uncertainty_lab.ui.theme import markdown_text
from uncertainty_lab.ui.widgets import choice, control
from uncertainty_lab.ui.workbench import show_notices
from utpa_sim.studies.inputs import InputShape

INPUT_FAMILIES = {
    "normal": "Normal",
    "uniform": "Uniform",
    "lognormal": "Log-normal",
    "laplace": "Laplace",
    "student_t": "Student t",
    "mixture": "Two peaks",
    "samples": "Your samples",
    "fixed": "Known exactly",
}
_SHAPE_TRACKS = {
    "lognormal": {"skew": Track(0.05, 1.5, 0.05)},
    "student_t": {"df": Track(2.5, 30.0, 0.5)},
    "mixture": {"gap": Track(0.0, 0.99, 0.01), "weight": Track(0.05, 0.95, 0.05)},
}
_LABELS = {
    "mean": ("Input mean", "Where the input lies. You can also drag it in the figure."),
    "sd": (
        "Input sd",
        "How uncertain the input is. The wider it is, the more of the curve's bends reach the output.",
    ),
    "skew": ("Skew", "The σ of the logarithm. The curve is shifted to keep the mean and sd."),
    "df": ("Degrees of freedom", "Fewer give heavier tails; many give a normal."),
    "gap": ("Separation", "How much of the sd comes from the distance between the peaks."),
    "weight": ("Left peak's weight", "The probability of the left peak."),
}


def _set_input(name: str, state: GpState, value: float) -> None:
    state.change_input(**{name: value})


def _several_inputs(state: GpState) -> None:
    names, inputs = state.study.data.names[:-1], state.study.inputs

    def set_uncertain(chosen: list[str]) -> None:
        for axis, (name, each) in enumerate(zip(names, state.study.inputs, strict=True)):
            if (name in chosen) != (each.family != "fixed"):
                state.set_input(
                    axis, replace(each, family="normal" if name in chosen else "fixed", samples=())
                )
                state.pending_samples.pop(axis, None)
                state.axis = axis if name in chosen else state.axis

    control(
        st.multiselect,
        "Uncertain inputs",
        [name for name, each in zip(names, inputs, strict=True) if each.family != "fixed"],
        set_uncertain,
        options=names,
        key="uncertain",
        help="These vary independently. The other inputs are known exactly.",
    )
    choice(
        "Input to show and set",
        state.axis,
        dict(enumerate(names)),
        state.setter("axis"),
        key="axis",
        help="The figure runs along this input, with the others at their means.",
    )


def _samples(state: GpState, messages: DeltaGenerator) -> None:
    table = table_upload.upload_table("Your samples", "samples", messages)
    if table is None:
        return
    names = table_upload.column_choices(table)
    name = table_upload.column_box(
        "Column of samples", "samples", names, names[0], help="Each value is equally likely."
    )
    _, values, notices = table.select(name)
    show_notices(notices)
    shape, current = InputShape.of_samples(values[:, 0]), state.study.inputs[state.axis]
    if state.pending_samples.pop(state.axis, None) == samples_digest(shape.samples):
        shape = replace(shape, mean=current.mean, sd=current.sd)  # As the link had moved them.
    if current.samples != shape.samples:
        state.set_input(state.axis, shape)


def _drop_samples(state: GpState) -> None:
    """Fall back to a normal input, because the file of samples was removed or cannot be read."""
    for axis, each in enumerate(state.study.inputs):
        if each.family == "samples":
            state.pending_samples[axis] = samples_digest(each.samples)
            state.set_input(axis, replace(each, family="normal", samples=()))


def _family(state: GpState, messages: DeltaGenerator) -> None:
    def set_family(family: str) -> None:
        if family == "samples":  # Until there are any, the input keeps its old family.
            state.pending_samples[state.axis] = ""
        else:
            state.pending_samples.pop(state.axis, None)
            state.change_input(family=family, samples=())

    family = "samples" if state.axis in state.pending_samples else state.study.inputs[state.axis].family
    choice(
        "Input distribution",
        family,
        INPUT_FAMILIES,
        set_family,
        key="family",
        help="What is known about the input. Changing the family keeps the mean and sd, so only the shape "
        "changes.",
    )
    if family == "samples":
        with table_upload.file_errors_in(messages, "samples", lambda: _drop_samples(state)):
            _samples(state, messages)
    if not table_upload.file_of("samples"):
        _drop_samples(state)
    for axis in state.pending_samples:
        stand_in = INPUT_FAMILIES[state.study.inputs[axis].family].lower()
        messages.info(
            f"The input {markdown_text(state.study.data.names[axis])} is **{stand_in}** until you upload a "
            "column of readings under 'Your samples'. A link does not carry them.",
            icon=":material/upload:",
        )


def input_controls(state: GpState, messages: DeltaGenerator) -> None:
    """`messages` is the place above the figure."""
    if len(state.study.inputs) > 1:
        _several_inputs(state)
    _family(state, messages)

    shape, (low, high) = state.study.inputs[state.axis], state.data_range()
    tracks = {"mean": linear(shape.mean, low - (high - low) / 4, high + (high - low) / 4)}
    if shape.family != "fixed":
        tracks["sd"] = linear(shape.sd, 0, (high - low) / 3, positive=True)
    for name, track in (tracks | _SHAPE_TRACKS.get(shape.family, {})).items():
        (label, help), key = _LABELS[name], f"{name}.{state.axis}"
        slider(state, label, getattr(shape, name), track, partial(_set_input, name), key, help)


def method_controls(state: GpState) -> None:
    help = (
        "The uncertainty-tracking processor architecture (UTPA) holds each distribution as r weighted "
        "points and does arithmetic on them. More are slower and more exact."
    )
    slider(state, "UTPA atoms, r", state.r, among(ATOMS), partial(set_field, "r"), "r", help)
    help = "Halving Monte Carlo's error takes four times the samples. Large tables allow fewer."
    track = state.tracks["n"] = among(state.sample_counts())  # Its stops follow the model, not the value.
    slider(state, "Monte Carlo samples, n", state.samples(), track, partial(set_field, "n"), "n", help)
