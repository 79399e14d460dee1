"""The slow imports and the engine's start, done behind the first page."""

import gc
import importlib
import pkgutil
import threading
import time
from collections.abc import AsyncIterator
from contextlib import asynccontextmanager

import streamlit as st

from uncertainty_lab.images import opening
from uncertainty_lab.runtime import process, workers

_FIRST_PAGE = "images"
_OTHER_PAGES = ("gp", "calculator", "learn", "results")
_PRECOMPUTE = "uncertainty_lab.images.precompute"
_FIRST_VISITOR_S = 5  # How long the other pages wait for someone to ask for the first.
_PAINTING_S = 1  # The browser still fetches scripts after the page has run.

first_page_drawn = threading.Event()
_landing_is_ready = threading.Event()
# Two threads that enter one package by different modules can each be handed the other's half-made module.
_importing = threading.Lock()
_imported: set[str] = set()


def _import_page(folder: str) -> None:
    """Import a page's modules, except its script, and hide their objects from the garbage collector."""
    with _importing:
        if folder in _imported:
            return
        gc.disable()
        try:
            # Plotly uses whatever sys.modules holds under this name, even while another thread imports it.
            importlib.import_module("pandas")
            package = importlib.import_module(f"uncertainty_lab.{folder}")
            for module in pkgutil.iter_modules(package.__path__):
                if module.name != "page":
                    importlib.import_module(f"{package.__name__}.{module.name}")
        finally:
            gc.freeze()
            gc.enable()
        _imported.add(folder)


def _prepare_landing() -> None:
    _import_page(_FIRST_PAGE)
    importlib.import_module(_PRECOMPUTE).landing()
    _landing_is_ready.set()


def wait_for(folder: str) -> None:
    """Show a placeholder until a page's modules are imported."""
    place = st.empty()  # In every run, so that the elements after it are not rebuilt.
    if folder == _FIRST_PAGE and not st.query_params and not _landing_is_ready.is_set():
        with place:
            opening.show()
        _prepare_landing()
        place.empty()
    elif folder not in _imported:
        place.caption("Starting Uncertainty Lab…")
        _import_page(folder)
        place.empty()


def _prepare_all() -> None:
    _prepare_landing()
    first_page_drawn.wait(_FIRST_VISITOR_S)
    time.sleep(_PAINTING_S)
    for folder in _OTHER_PAGES:
        _import_page(folder)
    process.warm_engine()
    workers.Job(process.warm_engine, "startup").wait("startup", workers.MAX_SECONDS)  # Leaves a worker ready.
    if process.classroom_mode.is_set():
        print("  Preparing the gallery for a class. This takes a minute or two…", flush=True)
        importlib.import_module(_PRECOMPUTE).gallery()
        print("  Ready for the class.", flush=True)


@asynccontextmanager
async def lifespan(app: object) -> AsyncIterator[None]:
    process.prepare()
    threading.Thread(target=_prepare_all, daemon=True).start()
    yield
    workers.shutting_down.set()
