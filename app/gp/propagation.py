"""The Gaussian process page's main view: one uncertain input through one model."""

from functools import partial

import streamlit as st

from uncertainty_lab.gp import calibration, observations, questions, results
from uncertainty_lab.gp.examples import WORDING
from uncertainty_lab.gp.input_controls import input_controls, method_controls
from uncertainty_lab.gp.joined_figure import joined_figure
from uncertainty_lab.gp.kernel_controls import kernel_controls
from uncertainty_lab.gp.observations import editor
from uncertainty_lab.gp.state import MAX_ROWS, UPLOADED, GpState
from uncertainty_lab.ui import charts, result_tabs
from uncertainty_lab.ui.result_tabs import show_threshold
from uncertainty_lab.ui.table_upload import forget_table
from uncertainty_lab.ui.widgets import button, choice, download
from uncertainty_lab.ui.workbench import errors_shown, resample_button, show_error, show_notices
from utpa_sim import UncertaintyError
from utpa_sim.studies import report
from utpa_sim.studies.compare import MethodRun

_OWN_LESSON = "Your table. Drag the input to where your reading lies, and set its width to your uncertainty."
_SPIKES = (
    "**Why the spikes?** The length scale is far shorter than the gaps between the points, so the model "
    "treats neighbours as unrelated and falls back to its mean between them. A fit chooses this when no "
    "point helps to predict the next. Click to add points in the gaps, and fit again."
)
_UNRELATED = 0.05


def _has_standards(state: GpState) -> bool:
    return state.preset == UPLOADED and len(state.study.inputs) == 1


def _lesson(state: GpState) -> str:
    if 2 < len(state.study.data) <= MAX_ROWS and state.study.neighbour_correlation() < _UNRELATED:
        return _SPIKES
    if _has_standards(state):
        return f"{_OWN_LESSON} For a calibration line and its report, open **{calibration.TAB}** below."
    return _OWN_LESSON if state.preset == UPLOADED else WORDING[state.preset]["lesson"]


def _sidebar(state: GpState) -> None:
    """The containers are made first, because a new table must be loaded and fitted before the sliders."""
    messages = st.container()
    example, sliders = st.sidebar.container(), st.sidebar.container()
    with st.sidebar.expander("Your own table"):
        observations.own_table(state, messages)
    if state.fitting:
        with messages:
            observations.fit(state)

    with example:
        titles = {name: words["title"] for name, words in WORDING.items()}
        titles |= {UPLOADED: "Your own table"} if state.preset == UPLOADED else {}
        choice("Example", state.preset, titles, state.choose, key="preset", help="Each teaches one thing.")
    with sliders:
        state.sliders.clear()
        input_controls(state, messages)
        kernel_controls(state)
        with st.expander("Accuracy of the methods"):
            method_controls(state)


def _reset(state: GpState) -> None:
    state.reset()
    forget_table("samples")


def _actions(state: GpState) -> None:
    with st.container(horizontal=True, vertical_alignment="center"):
        resample_button(state)
        help = "Choose the kernel's settings and the noise that make the observations most likely."
        button(
            "Fit hyperparameters", lambda: state.set(fitting=True), icon=":material/auto_fix_high:", help=help
        )
        help = "Go back to the example, or your table, as it opened."
        button("Reset", partial(_reset, state), icon=":material/restart_alt:", help=help)


def _histogram(outcomes: dict[str, MethodRun], name: str) -> None:
    caption = "The output, upright and larger. Drag across it to zoom, or click a name to hide that method."
    result_tabs.captioned(caption, charts.histogram(results.distributions(outcomes), name), "histogram")


def _summary(outcomes: dict[str, MethodRun]) -> None:
    st.caption(
        "The truth comes from slow, near-exact quadrature. Moment matching gets its mean and sd right and "
        "nothing else. The error, W1, is how far on average the probability must move to match the truth."
    )
    errors = {method: f"{each.error:.2g}" for method, each in outcomes.items() if method != "quadrature"}
    times = {method: report.duration(each.seconds) for method, each in outcomes.items()}
    result_tabs.summary_table(results.distributions(outcomes), 0.95, {"error (W1)": errors, "time": times})


def _race(state: GpState) -> None:
    runs = results.race(state.study)
    caption = (
        "Measured here, on this problem, at growing r and n: lower left is better. Sobol is Monte Carlo "
        "with evenly spread points. The random methods show their mean error over three runs. A curve that "
        "levels off has met the truth's own error."
    )
    result_tabs.captioned(caption, charts.error_against_time(runs), "race")


def _exports(state: GpState, outcomes: dict[str, MethodRun]) -> None:
    study, axis, r, distributions = state.study, state.axis, state.r, results.distributions(outcomes)
    help = "The settings and the data. Open it under 'Your own table', with utpa-sim gp, or with gp.load."
    download("Save the model", lambda: study.model.to_json(), "model.json", help)
    result_tabs.exports(
        csv=lambda: report.curves_csv(distributions),
        ux=distributions["utpa"].to_ux,
        figure=lambda plots: plots.study_figure(study, distributions, axis),
        script=lambda: study.script(r),
        link="The address bar holds this whole problem: copy it to share it."
        if state.is_shareable()
        else "Your own data are not in the address bar. To share this problem, send the script.",
    )


def propagation(state: GpState) -> None:
    lesson = st.empty()
    _sidebar(state)
    with st.container():
        show_notices(state.notices)
    try:
        lesson.markdown(_lesson(state))
        outcomes = results.compare(state)
        joined_figure(state, outcomes)
    except UncertaintyError as error:
        show_error(error)
        _actions(state)
        editor(state)
        return
    _actions(state)
    with st.container(), errors_shown():
        questions.show_warnings(state)
    distributions, name = results.distributions(outcomes), state.study.data.names[-1]
    exceedance = partial(results.exceedance, state.study)
    result_tabs.tabs(
        {
            "Summary": lambda: _summary(outcomes),
            **({calibration.TAB: lambda: calibration.calibration(state)} if _has_standards(state) else {}),
            "Histogram": lambda: _histogram(outcomes, name),
            **result_tabs.curve_tabs(distributions, name),
            "Threshold": lambda: show_threshold(distributions, name, state, exceedance, state.samples()),
            questions.TAB: lambda: questions.questions(state),
            "Error against time": lambda: _race(state),
            "Data": lambda: editor(state),
            "Export": lambda: _exports(state, outcomes),
        }
    )
