"""What is being looked at, and its distribution. Visitors share what has been computed."""

import hashlib
from collections.abc import Callable
from dataclasses import dataclass, field
from functools import cached_property
from typing import Any, NamedTuple

import streamlit as st
from torch import Tensor

import lrd
from lrd import exploring
from lrd.rendering import Renderer
from lrd.storage.shipped import shipped_evaluation
from lrd.storage.weight_samples import MAX_COLUMNS
from uncertainty_lab.images import catalogue
from uncertainty_lab.images.state import State
from uncertainty_lab.shared.caching import shared
from uncertainty_lab.shared.models import model
from uncertainty_lab.shared.process import HEAVY_WORK


@dataclass(frozen=True)
class Subject:
    """An input for a shipped model, or an uploaded prediction with `at_rank` to truncate it."""

    key: str
    """Stands for the whole content, since visitors share what is computed from it."""
    task: lrd.Task
    input: Tensor | None = field(compare=False)
    truth: Tensor | None = field(compare=False)
    sample: str | None = None
    """Its name in the gallery."""
    at_rank: Callable[[int | None], lrd.Uncertainty] | None = field(default=None, compare=False)


def digest(*contents: bytes) -> str:
    return hashlib.sha256(b"".join(contents)).hexdigest()


@st.cache_resource(max_entries=32, show_spinner=False)
def evaluation(name: str, result: str) -> dict[str, Any] | None:
    return shipped_evaluation(name, result)


class _Run(NamedTuple):
    """All that decides a network's output."""

    task: str
    method: str
    samples: int
    seed: int
    subject: Subject


@shared(lambda found, run: found.aleatoric.cov_factor.nbytes + found.epistemic.cov_factor.nbytes)
def _all_columns(run: _Run) -> lrd.Uncertainty:
    assert run.subject.input is not None
    network = model(run.task, run.method)
    with HEAVY_WORK:
        return network.predict(run.subject.input, run.samples, None, run.seed)


@shared(lambda found, *_: found.cov_factor.nbytes + 8 * found.rank**2 + 32 * found.size)
def _truncated(run: _Run, rank: int | None, part: str) -> lrd.LowRankGaussian:
    uncertainty = _all_columns(run)
    with HEAVY_WORK:
        return getattr(uncertainty.with_rank(rank), part)


@dataclass(frozen=True)
class Scene:
    """A subject under a visitor's settings."""

    subject: Subject
    state: State

    def _run(self, method: str | None = None) -> _Run:
        state = self.state
        return _Run(state.task, method or state.method, state.samples, state.seed, self.subject)

    def columns(self, rank: int | str) -> int | None:
        """The `rank` argument for a choice of rank. S columns hold all that any more could."""
        if rank != catalogue.ALL_COLUMNS:
            return int(rank)
        return self.task.size if self.task.size <= MAX_COLUMNS else None

    def uncertainty(self) -> lrd.Uncertainty:
        at_rank = self.subject.at_rank or _all_columns(self._run()).with_rank
        return at_rank(self.columns(self.state.rank))

    def distribution(
        self, part: str | None = None, method: str | None = None, rank: int | str | None = None
    ) -> lrd.LowRankGaussian:
        """The visitor's choice, or a variant of it. Only another method can run a network."""
        part, kept = part or self.state.part, self.columns(self.state.rank if rank is None else rank)
        if self.subject.at_rank:
            return getattr(self.subject.at_rank(kept), part)
        return _truncated(self._run(method), kept, part)

    @cached_property
    def gaussian(self) -> lrd.LowRankGaussian:
        return self.distribution()

    @property
    def key(self) -> str:
        """Changes whenever `gaussian` does."""
        return repr((self._run()[:-1], self.subject.key, self.state.rank, self.state.part))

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
