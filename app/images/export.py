"""Taking a view away: as a figure, a file, a script or a link."""

from dataclasses import replace

import streamlit as st

import lrd
from uncertainty_lab.images import catalogue
from uncertainty_lab.images.scene import Scene
from uncertainty_lab.shared import url

FILE_NAME = "prediction.safetensors"


def predict_call(scene: Scene, model: str = "model") -> str:
    state = scene.state
    return f"{model}.predict(x, samples={state.samples}, rank={scene.columns(state.rank)}, seed={state.seed})"


def script(scene: Scene, view_lines: str) -> str:
    """Python that computes what is on the page. It holds none of a visitor's text."""
    state, sample = scene.state, scene.subject.sample
    imports = {"torch.": "import torch", "": "import lrd", "exploring.": "from lrd import exploring"}
    lines = [*(line for use, line in imports.items() if use in view_lines), ""]
    saved = f'saved = lrd.load_prediction("{FILE_NAME}")  # from the button above'
    if state.task == catalogue.OWN:
        lines += [saved, "task, truth, u = saved.task, saved.truth, saved.uncertainty"]
    else:
        source = f'saved = lrd.shipped_examples("{state.task}")["{sample}"]' if sample else saved
        lines += [
            f'model = lrd.load("{state.task}", method="{state.method}")',
            source,
            "task, x, truth = model.task, saved.input, saved.truth",
            f"u = {predict_call(scene)}",
        ]
    return "\n".join([*lines, f"g = u.{state.part}", view_lines])


def show(scene: Scene, view_lines: str) -> None:
    # The files are made only on a click, and in another thread, so they must not read the session.
    frozen = Scene(scene.subject, replace(scene.state))

    def prediction() -> lrd.Prediction:
        return lrd.Prediction(frozen.uncertainty(), frozen.task, frozen.subject.input, frozen.subject.truth)

    def figure(format: str) -> bytes:
        from lrd.figure import overview_bytes  # Matplotlib is slow to import

        return overview_bytes(prediction(), format, frozen.state.part)

    with st.container(horizontal=True):
        for label, content, name, help in (
            ("PNG", lambda: figure("png"), "overview.png", "The overview as a picture."),
            ("PDF", lambda: figure("pdf"), "overview.pdf", "The overview, for a paper."),
            ("Distribution", lambda: prediction().to_bytes(), FILE_NAME, "For `lrd.load_prediction`."),
        ):
            st.download_button(label, content, name, help=help, on_click="ignore", icon=":material/download:")
    is_file = scene.state.task == catalogue.OWN or scene.state.source == "upload"
    st.caption("A link to this view" + (". It holds the settings, but not your file." if is_file else ""))
    st.code(url.address(), None)
    st.caption("This view in Python")
    st.code(script(scene, view_lines), "python")
