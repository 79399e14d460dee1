"""The Ask the model tab: whether to trust the fit, what would narrow the output, and the curve backwards."""

import streamlit as st

from uncertainty_lab.gp import question_charts, results
from uncertainty_lab.gp.bench import QUESTIONS, UPLOADED, Bench
from uncertainty_lab.ui import result_tabs, theme
from uncertainty_lab.ui.theme import markdown_text
from uncertainty_lab.ui.widgets import bound, control
from utpa_sim import gp
from utpa_sim.studies import Study, findings, report

TAB = "Ask the model"
_MOST_PEAKS = 12


def _verdict(study: Study, check: gp.Validation, more: str = "") -> None:
    text = markdown_text(findings.verdict(study, check)) + more
    if findings.is_doubtful(check):
        st.warning(text, icon=":material/warning:")
    elif check.verdict == "calibrated":
        st.success(text, icon=":material/check_circle:")
    else:
        st.info(text, icon=":material/info:")


def cautions(bench: Bench) -> None:
    """What is said unasked, below the figure: extrapolation, and the verdict on a visitor's own data."""
    if outside := findings.extrapolation(bench.study):
        st.warning("  \n".join(map(markdown_text, outside)), icon=":material/warning:")
    if bench.preset == UPLOADED:
        notes = "".join(f" {markdown_text(note)}" for note in findings.of_model(bench.study))
        _verdict(bench.study, results.validation(bench.study), f"{notes} See **{TAB}**.")


def _trust(bench: Bench) -> None:
    study, check = bench.study, results.validation(bench.study)
    if bench.preset != UPLOADED:  # One's own verdict stands just above.
        _verdict(study, check)
    left, right = st.columns([2, 1], gap="medium")
    with left:
        caption = (
            "Each row is predicted from all the others. About 19 in 20 should lie in the band, in no pattern."
        )
        result_tabs.captioned(caption, question_charts.misses(study, check, bench.axis), "misses")
    with right:
        result_tabs.captioned(
            "Below the dotted line is overconfident.", question_charts.coverage(check), "coverage"
        )


def _spread(bench: Bench) -> None:
    study, axis = bench.study, bench.axis
    split, best = results.split(study), results.next_observation(study)
    left, right = st.columns([2, 3], gap="medium")
    with left:
        st.markdown(markdown_text(findings.remedy(study, split)))
        theme.show(question_charts.parts(study, split), "parts")
        if not study.noisy:
            st.caption("This is a new observation's variance. The figure above leaves its noise out.")
    with right:
        st.markdown(markdown_text(findings.next_step(study, best)))
        line = results.gains_along(study, axis, bench.view_range())
        theme.show(question_charts.gains(study, axis, best, line), "gains")


def _usual_reading(study: Study) -> str:
    low, high = study.data.targets.min(), study.data.targets.max()
    scale = float(high - low) or 1.0
    return f"{report.number(study.data.targets.mean(), scale, 2)} ± {scale / 50:.1g}"


def _backwards(bench: Bench) -> None:
    study, axis, text = bench.study, bench.axis, bench.reading or _usual_reading(bench.study)
    name, is_known = markdown_text(study.data.names[axis]), study.inputs[axis].family == "fixed"
    left, right = st.columns([2, 3], gap="medium")
    with left:
        control(
            st.text_input,
            f"Your reading of {markdown_text(study.data.names[-1])}",
            text,
            bench.setter("reading"),
            key="reading",
            help="A number, 10 ± 0.5, uniform(9, 11), readings(9.8, 10.1, 10.3), or anything else that the "
            "calculator takes.",
        )
        bound(
            st.toggle,
            "Add the data's scatter",
            bench,
            "scatter",
            help="A reading scatters about the curve as the observations do. Turn this off if your ± "
            "includes that.",
        )
        bound(
            st.toggle,
            "Start from the input above",
            bench,
            "prior",
            disabled=is_known,
            help="On: the input's distribution in the figure is what you knew before the reading. Off: every "
            "value within the data was equally likely.",
        )
    question, answer = results.inversion(study, axis, text, bench.prior and not is_known, bench.scatter)
    peaks = findings.peak_rows(answer)
    with left:
        if len(peaks) == 1:
            st.markdown(f"**{name} is about {peaks[0][0]}**, and 95 % of it lies in {peaks[0][2]}.")
        elif peaks:
            st.markdown(f"**The reading fits {len(peaks)} separate values of {name}.**")
            titles = ("near", "probability", "95 % of that within")
            st.markdown(
                theme.markdown_table([dict(zip(titles, row, strict=True)) for row in peaks[:_MOST_PEAKS]])
            )
        if len(peaks) > _MOST_PEAKS:
            st.caption(f"These are the likeliest {_MOST_PEAKS}.")
        if len(study.inputs) > 1:
            st.caption("The other inputs are held at their means.")
        for doubt in findings.doubts(answer):
            st.warning(markdown_text(doubt), icon=":material/warning:")
    with right:
        theme.show(question_charts.backwards(question, answer), "backwards")
        files = {
            "CSV": ("input.csv", lambda: report.curves_csv({"utpa": answer})),
            "Python script": ("backwards.py", question.script),
        }
        with st.container(horizontal=True):
            for label, (file_name, make) in files.items():
                st.download_button(
                    label, make, file_name, help="This answer.", on_click="ignore", icon=":material/download:"
                )


def questions(bench: Bench) -> None:
    bound(
        st.segmented_control,
        "Question for the model",
        bench,
        "ask",
        options=list(QUESTIONS),
        format_func=QUESTIONS.__getitem__,
        required=True,
        label_visibility="collapsed",
    )
    {"trust": _trust, "spread": _spread, "backwards": _backwards}[bench.ask](bench)
