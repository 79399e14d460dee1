"""Exporting a view: as a figure, a file, a script or a link."""

from collections.abc import Callable
from dataclasses import replace
from pathlib import Path

import streamlit as st
import torch
from torch import Tensor

import lrd
from lrd.data.encoding import encode
from lrd.posterior.combining import Parts
from lrd.rendering import flow_colours
from uncertainty_lab.images import catalogue
from uncertainty_lab.images.scene import Scene, Told
from uncertainty_lab.runtime.compute import Cost, Load, compute
from uncertainty_lab.ui import url
from uncertainty_lab.ui.widgets import download

FILE_NAME = "prediction.safetensors"


def predict_call(scene: Scene, model: str = "model") -> str:
    state, photograph = scene.state, scene.subject.photograph
    settings = f"samples={scene.samples}, rank={scene.columns(state.rank)}, seed={state.seed}"
    return f"{model}.predict(x, {settings}{f', max_pixels={photograph.max_pixels}' if photograph else ''})"


def told_lines(told: Told) -> str:
    values = "".join(f"\n    {p}: [{', '.join(f'{v:.7g}' for v in told[p])}]," for p in told)
    return f"told = {{{values}{chr(10) if told else ''}}}"


def script(scene: Scene, view_lines: str) -> str:
    """Python that computes what is on the page. It holds none of a visitor's text."""
    state, sample = scene.state, scene.subject.sample
    if scene.told:
        given = "exploring.reveal(g, task, told)"
        if scene.mixture is not None:
            given = "exploring.reveal(u.mixture, task, told).moment_matched().truncate(g.rank)"
        view_lines = f"{told_lines(scene.told)}\ng = {given}\n{view_lines}"
    if scene.task.likelihood.has_labels:
        biases = ", u.calibration.class_biases" if scene.calibration.class_biases else ""
        view_lines = f"masks = lrd.LabelUncertainty.of(g, u.shape{biases})\n{view_lines}"
    imports = {"torch.": "import torch", "": "import lrd", "exploring.": "from lrd import exploring"}
    lines = [*(line for use, line in imports.items() if use in view_lines), ""]
    saved = f'saved = lrd.load_prediction("{FILE_NAME}")  # from the button above'
    if state.task == catalogue.OWN or (scene.subject.photograph and not sample):
        lines += [saved, "task, truth, u = saved.task, saved.truth, saved.uncertainty"]
    else:
        source = f'saved = lrd.shipped_examples("{state.task}")["{sample}"]' if sample else saved
        lines += [
            f'model = lrd.load("{state.task}", method="{state.method}")',
            source,
            "task, x, truth = model.task, saved.input, saved.truth",
            f"u = {predict_call(scene)}",
        ]
        if scene.subject.photograph:
            lines.append("task, truth = u.task, u.task.truth_from(truth)  # at the distribution's size")
        elif scene.task.takes_any_size:
            lines.append("task = u.task")
    return "\n".join([*lines, f"g = u.{state.part}", view_lines])


def full_size_file(scene: Scene, values: Tensor) -> bytes:
    """Predicted values as a picture of the photograph's own size, with all else as it was uploaded."""
    task, photograph, renderer = scene.task, scene.subject.photograph, scene.renderer
    assert photograph
    values, name = renderer.whole(values), Path(f"picture{photograph.suffix}")

    def content() -> bytes:
        x, stored = photograph.original()
        whole = photograph.task.enlarged(values, x)
        if task.output_is_picture:
            return encode(whole, name, stored, task.holes_of(x))
        colours = flow_colours(whole, whole.shape[2] / task.mask.shape[1] * renderer.high)
        return encode(torch.from_numpy(colours).permute(2, 0, 1) / 255, name)

    return compute(None, content, Cost(Load.FILE))


def show(scene: Scene, view_lines: str, picture: Callable[[Scene], Tensor] | None) -> None:
    """`picture` gives the values that the view shows, unless they are the mean."""
    # The files are made only on a click, and in another thread, so they must not read the session.
    snapshot = scene.snapshot()

    def prediction() -> lrd.Prediction:
        subject = snapshot.subject
        return lrd.Prediction(snapshot.snapshot().uncertainty(), subject.task, subject.input, subject.truth)

    def figure(format: str) -> bytes:
        from lrd.figure import overview_bytes  # Matplotlib is slow to import

        shown, given = prediction(), snapshot.snapshot().given_revealed()
        if not given.told:
            return overview_bytes(shown, format, snapshot.state.part)
        revealed = lrd.Uncertainty(Parts.of(given.gaussian), task=given.task)
        return overview_bytes(replace(shown, uncertainty=revealed), format, "joint")

    def full_size() -> bytes:
        fresh = snapshot.snapshot().given_revealed()
        return full_size_file(fresh, picture(fresh) if picture else fresh.mean)

    with st.container(horizontal=True):
        if photograph := scene.subject.photograph:
            help = "The mean with your hints; or as moved in Walk, or the first draw in Sample."
            download("Full-size picture", full_size, f"picture{photograph.suffix}", help)
        download("PNG", lambda: figure("png"), "overview.png", "The overview as a picture.")
        download("PDF", lambda: figure("pdf"), "overview.pdf", "The overview, for a paper.")
        help = "For `lrd.load_prediction`. The script below conditions it on any revealed pixels."
        download("Distribution", lambda: prediction().to_bytes(), FILE_NAME, help)
    is_file = scene.state.task == catalogue.OWN or scene.state.source == "upload"
    st.caption("A link to this view" + (". It holds the settings, but not your file." if is_file else ""))
    st.code(url.address(), None)
    st.caption("This view in Python")
    st.code(script(scene, view_lines), "python")
