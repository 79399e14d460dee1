"""What is being looked at, and its distribution. Every visitor shares the caches, which are bounded."""

import hashlib
import threading
from collections.abc import Callable
from dataclasses import dataclass
from functools import cached_property
from typing import Any, NamedTuple

import streamlit as st
import torch
from torch import Tensor

import lrd
from lrd import exploring
from lrd.evaluation import shipped_evaluation
from lrd.rendering import Renderer
from uncertainty_lab.explorer import catalogue
from uncertainty_lab.explorer.state import State

_SMALL_OUTPUT = 1000
# Two networks run at a time, each on half the cores. More would only add memory, and torch's threads spin
# while they wait for a core that another visitor, or the browser, is using.
_NETWORK_RUNS = threading.Semaphore(2)
torch.set_num_threads(max(1, torch.get_num_threads() // 2))


@dataclass(frozen=True)
class Subject:
    """An input for a shipped model, or an uploaded prediction with `at_rank` to truncate it."""

    key: str
    task: lrd.Task
    input: Tensor | None
    truth: Tensor | None
    sample: str | None = None
    """Its name in the gallery."""
    at_rank: Callable[[int | None], lrd.Uncertainty] | None = None


def digest(*contents: bytes) -> str:
    return hashlib.sha256(b"".join(contents)).hexdigest()


def columns(rank: int | str) -> int | None:
    return None if rank == catalogue.ALL_COLUMNS else int(rank)


@st.cache_resource(max_entries=16, show_spinner="Loading the model…")
def model(name: str, method: str) -> lrd.Model:
    return lrd.load(name, method)


@st.cache_resource(max_entries=32, show_spinner=False)
def evaluation(name: str, result: str) -> dict[str, Any] | None:
    return shipped_evaluation(name, result)


class _Run(NamedTuple):
    """All that decides a network's output. `subject` is the input's key."""

    task: str
    method: str
    samples: int
    seed: int
    subject: str


def _predict(run: _Run, subject: Subject) -> lrd.Uncertainty:
    assert subject.input is not None
    with _NETWORK_RUNS:
        return model(run.task, run.method).predict(subject.input, run.samples, None, run.seed)


# With all its columns a photograph's prediction is twenty times a digit's, so they are counted apart.
@st.cache_resource(max_entries=48, show_spinner=False)
def _small_prediction(run: _Run, _subject: Subject) -> lrd.Uncertainty:
    return _predict(run, _subject)


@st.cache_resource(max_entries=8, show_spinner=False)
def _large_prediction(run: _Run, _subject: Subject) -> lrd.Uncertainty:
    return _predict(run, _subject)


def _all_columns(run: _Run, subject: Subject) -> lrd.Uncertainty:
    cached = _small_prediction if subject.task.size < _SMALL_OUTPUT else _large_prediction
    return cached(run, subject)


@st.cache_resource(max_entries=96, show_spinner=False)
def _truncated(run: _Run, rank: int, part: str, _subject: Subject) -> lrd.LowRankGaussian:
    return getattr(_all_columns(run, _subject).with_rank(rank), part)


@dataclass(frozen=True)
class Scene:
    """A subject under a visitor's settings."""

    subject: Subject
    state: State

    def _run(self, method: str | None = None) -> _Run:
        state = self.state
        return _Run(state.task, method or state.method, state.samples, state.seed, self.subject.key)

    def uncertainty(self) -> lrd.Uncertainty:
        rank = columns(self.state.rank)
        if self.subject.at_rank:
            return self.subject.at_rank(rank)
        return _all_columns(self._run(), self.subject).with_rank(rank)

    def distribution(
        self, part: str | None = None, method: str | None = None, rank: int | str | None = None
    ) -> lrd.LowRankGaussian:
        """The visitor's choice, or a variant of it. Only another method can run a network."""
        part, kept = part or self.state.part, columns(self.state.rank if rank is None else rank)
        if self.subject.at_rank:
            return getattr(self.subject.at_rank(kept), part)
        if kept is None:
            return getattr(_all_columns(self._run(method), self.subject).with_rank(None), part)
        return _truncated(self._run(method), kept, part, self.subject)

    @cached_property
    def gaussian(self) -> lrd.LowRankGaussian:
        return self.distribution()

    @property
    def key(self) -> str:
        """Changes whenever `gaussian` does."""
        return repr((self._run(), self.state.rank, self.state.part))

    @property
    def task(self) -> lrd.Task:
        return self.subject.task

    @cached_property
    def target(self) -> Tensor | None:
        """The true values of the predicted entries."""
        truth = self.subject.truth
        target = None if truth is None else self.task.select(truth).to(self.gaussian.loc)
        return target if target is not None and target.isfinite().all() else None

    @cached_property
    def renderer(self) -> Renderer:
        return Renderer.around(self.task, self.gaussian.mean, self.subject.input, self.subject.truth)

    @property
    def channels(self) -> tuple[str, ...]:
        return catalogue.CHANNELS[self.renderer.kind]

    @property
    def channel(self) -> int:
        return min(self.state.channel, len(self.channels) - 1)

    def pixel_in(self, numbers: tuple[float, ...]) -> exploring.Pixel | None:
        """The predicted pixel that the first two numbers name, if they do."""
        pixel = (int(numbers[0]), int(numbers[1])) if numbers else None
        return pixel if pixel and exploring.is_predicted(self.task, pixel) else None
