"""Fetching and loading the photo models' pretrained trunk. A failure stands until someone presses Retry."""

import os
import threading
from functools import cache, partial
from typing import cast

import streamlit as st
from streamlit.delta_generator import DeltaGenerator

import lrd
from lrd.families.photo.network import PhotoNetwork
from lrd.nn.pretrained import FOLDER_VARIABLE
from uncertainty_lab.images.jobs import fetch_trunk
from uncertainty_lab.runtime import process
from uncertainty_lab.runtime.compute import Cost, Load, Stopped, compute
from uncertainty_lab.ui import theme
from uncertainty_lab.ui.widgets import button

_attempt = 0


def _load(network: PhotoNetwork) -> str:
    """Returns why it failed, or nothing."""
    try:
        network.load_trunk()
    except lrd.LrdError as error:
        return str(error)
    return ""


@cache
def preload(model: lrd.Model) -> None:
    """Load the trunk in the background, if it is on the disk. `is_ready` reports any error later."""
    network = cast(PhotoNetwork, model.networks[0])

    def load() -> None:
        process.engine_is_ready.wait()  # The server's start-up imports are done by then.
        if not network.needs_download():
            _load(network)

    threading.Thread(target=load, daemon=True).start()


def _try_again() -> None:
    global _attempt
    _attempt += 1


def _failure(network: PhotoNetwork) -> str:
    source = network.architecture.trunk
    if network.needs_download() and not os.environ.get(FOLDER_VARIABLE):
        cost = Cost(Load.LONG, label="Fetching the pretrained trunk (88 MB), once…")
        if failure := compute(("trunk", source, _attempt), partial(fetch_trunk, source), cost):
            return failure
    with st.spinner("Loading the pretrained trunk…", show_time=True):
        key = "loaded trunk", source, _attempt, network.needs_download()
        return compute(key, partial(_load, network), Cost(Load.LARGE_ARRAYS))


def is_ready(model: lrd.Model, messages: DeltaGenerator, instead: str) -> bool:
    """Fetch and load the trunk. If it cannot be had, say why, and what is shown `instead`."""
    with messages:
        try:
            failure = _failure(cast(PhotoNetwork, model.networks[0]))
        except Stopped:
            failure = "the download of the pretrained trunk was stopped. `lrd fetch` has no limit on time"
        if failure:
            with st.container(horizontal=True, vertical_alignment="center"):
                st.warning(
                    f"Showing {instead}, because {theme.markdown_text(failure)}.", icon=":material/cloud_off:"
                )
                button("Retry", _try_again, help="Try to get the trunk again.")
    return not failure
