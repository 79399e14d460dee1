"""A subject's distribution under a visitor's settings. Visitors share what has been computed."""

from collections.abc import Callable, Hashable
from dataclasses import dataclass, replace
from typing import Any, TypeVar

import streamlit as st
from propcache import cached_property
from torch import Tensor

import lrd
from lrd import exploring
from lrd.gaussian.settled import Settled
from lrd.mixtures import MixtureUncertainty
from lrd.posterior.ranks import Ranks
from lrd.rendering import Renderer, drawn_directions
from lrd.revealing import MixtureRevealer, Revealer
from lrd.screen import Screen, size_of
from lrd.storage.shipped import shipped_evaluation
from lrd.storage.weight_samples import MAX_COLUMNS
from lrd.tasks import PhotoTask
from uncertainty_lab.images import catalogue
from uncertainty_lab.images.state import State
from uncertainty_lab.images.subject import Subject
from uncertainty_lab.shared.caching import bytes_in, remembered
from uncertainty_lab.shared.models import model
from uncertainty_lab.shared.turns import FILE_WORK, HEAVY_WORK, LIGHT_WORK, Queue, step_aside

T = TypeVar("T")
_USUAL_RANK = 64
_GRID_BYTES = 12_000_000  # a photo model's three parts on its grid, and the weights that enlarge them


@st.cache_resource(max_entries=32, show_spinner=False)
def evaluation(name: str, result: str) -> dict[str, Any] | None:
    return shipped_evaluation(name, result)


@dataclass(frozen=True, eq=False)
class _Distribution:
    """A Gaussian with its revealer, which holds it, so that both are kept or dropped together."""

    gaussian: lrd.LowRankGaussian
    task: lrd.Task

    @cached_property
    def revealer(self) -> Revealer:
        return Revealer(self.gaussian, self.task)

    def most_bytes(self) -> int:
        size, rank = self.gaussian.size, self.gaussian.rank
        return self.gaussian.cov_factor.nbytes + 16 * rank**2 + 40 * size


@dataclass(frozen=True)
class Scene:
    subject: Subject
    state: State

    def frozen(self) -> "Scene":
        """A copy for another thread. It holds no distribution until it is asked for one."""
        return Scene(self.subject, replace(self.state))

    @property
    def task(self) -> lrd.Task:
        return self.subject.task

    @property
    def is_large(self) -> bool:
        """Whether it is shown as a photograph, and not pixel by pixel."""
        return self.subject.photograph is not None or self.task.mask.numel() > catalogue.MOST_SMALL_PIXELS

    @property
    def _queue(self) -> Queue:
        """Where its computations wait."""
        if self.subject.at_rank:
            return FILE_WORK
        return HEAVY_WORK if self.is_large else LIGHT_WORK

    # The distributions.

    def _run(self, method: str | None = None) -> tuple[Hashable, ...]:
        """All that decides a network's output."""
        state = self.state
        return state.task, method or state.method, state.samples, state.seed, self.subject.key

    @property
    def key(self) -> str:
        """Changes whenever `gaussian` does."""
        return repr((self._run(), self.state.rank, self.state.part))

    def _kept(
        self, key: tuple[Hashable, ...], compute: Callable[[], T], size: Callable[[T], int] = bytes_in
    ) -> T:
        if self.subject.at_rank is None:
            return remembered(key, compute, size)
        return self.subject.remembered(key, compute)

    def kept(self, name: str, compute: Callable[[], T], *details: Hashable) -> T:
        """A result that depends on `gaussian` and the `details` alone, computed once for all visitors."""
        return self._kept((name, self.key, *details), compute)

    def _predict(self, method: str) -> lrd.Uncertainty:
        state, photograph = self.state, self.subject.photograph
        network: Any = model(state.task, method)
        settings = {"samples": state.samples, "rank": None, "seed": state.seed}
        with self._queue:
            if photograph:
                network = network if photograph.with_trunk else network.without_trunk()
                return network.predict(photograph.input, max_pixels=photograph.max_pixels, **settings)
            return network.predict(self.subject.input, **settings)

    def _at_rank(self, rank: int | None, method: str | None = None) -> lrd.Uncertainty:
        if self.subject.at_rank:
            return self.subject.at_rank(rank)

        def size(found: lrd.Uncertainty) -> int:
            if self.subject.photograph:
                return _GRID_BYTES
            return found.aleatoric.cov_factor.nbytes + found.epistemic.cov_factor.nbytes

        method = method or self.state.method
        whole = remembered(("columns", self._run(method)), lambda: self._predict(method), size)
        return whole.with_rank(rank)

    def columns(self, rank: int | str) -> int | None:
        """The `rank` argument for a choice of rank. S columns hold all that any more could."""
        affordable = catalogue.MAX_FACTOR_ENTRIES // self.task.size
        if rank != catalogue.ALL_COLUMNS:
            return min(int(rank), affordable)
        if self.task.size <= MAX_COLUMNS:
            return self.task.size
        return affordable if self.is_large else None

    def uncertainty(self) -> lrd.Uncertainty:
        return self._at_rank(self.columns(self.state.rank))

    def _distribution(
        self, part: str | None = None, method: str | None = None, rank: int | str | None = None
    ) -> _Distribution:
        chosen, columns = part or self.state.part, self.columns(self.state.rank if rank is None else rank)

        if self.is_large:  # work on so large a factor needs the interpreter little
            step_aside()

        def truncate() -> _Distribution:
            return _Distribution(Settled.of(self._truncated(chosen, method, columns)), self.task)

        return self._kept(("part", self._run(method), columns, chosen), truncate, _Distribution.most_bytes)

    def _truncated(self, part: str, method: str | None, columns: int | None) -> lrd.LowRankGaussian:
        is_uploaded = self.subject.at_rank is not None
        if self.is_large and not is_uploaded:  # it has few columns, and need not queue again for so little
            return getattr(self._at_rank(columns, method), part)
        if not is_uploaded and columns is not None and columns <= _USUAL_RANK:
            return self._ranks(part, method).at(columns)
        uncertainty = self._at_rank(columns, method)
        with self._queue:
            return getattr(uncertainty, part)

    def _ranks(self, part: str, method: str | None) -> Ranks:
        """A small picture has thousands of columns, whose SVD costs more than its network."""

        def decompose() -> Ranks:
            uncertainty = self._at_rank(None, method)
            with self._queue:
                return Ranks(uncertainty, part, _USUAL_RANK)

        key = "ranks", self._run(method), part
        return remembered(key, decompose, lambda made: made.strongest.cov_factor.nbytes)

    def distribution(
        self, part: str | None = None, method: str | None = None, rank: int | str | None = None
    ) -> lrd.LowRankGaussian:
        """A variant of the visitor's choice. Only another method can run a network."""
        return self._distribution(part, method, rank).gaussian

    @cached_property
    def _chosen(self) -> _Distribution:
        return self._distribution()

    @property
    def gaussian(self) -> lrd.LowRankGaussian:
        return self._chosen.gaussian

    @cached_property
    def directions(self) -> tuple[Tensor, Tensor]:
        """The (k, S) leading directions and their singular values."""
        return self.kept("directions", lambda: drawn_directions(self.gaussian, catalogue.DIRECTIONS))

    @property
    def direction_count(self) -> int:
        return self.kept("direction count", lambda: len(self.directions[1]))

    @cached_property
    def mixture(self) -> lrd.LowRankMixture | None:
        """The mixture whose moments `gaussian` matches, if the method predicts one."""
        uncertainty = self.uncertainty() if self.state.method == "mixture" else None
        if isinstance(uncertainty, MixtureUncertainty) and self.state.part == "joint":
            return uncertainty.mixture
        return None

    @property
    def revealer(self) -> Revealer | MixtureRevealer:
        return self._chosen.revealer if self.mixture is None else MixtureRevealer(self.mixture, self.task)

    # How it is drawn.

    @cached_property
    def mean(self) -> Tensor:
        return self._kept(("mean", self._run()), lambda: self._at_rank(0).mean)

    @cached_property
    def renderer(self) -> Renderer:
        return Renderer.around(self.task, self.mean, self.subject.input, self.subject.truth)

    def _new_screen(self) -> Screen:
        task, subject, renderer, mean, sharp_mean = self.task, self.subject, self.renderer, self.mean, None
        if subject.photograph and size_of(subject.photograph.input) != task.mask.shape:
            assert isinstance(task, PhotoTask)
            sharp_mean = task.enlarged(renderer.whole(mean), subject.photograph.input)
            if task.style == "flow":  # the key counts the distribution's own pixels
                sharp_mean *= task.mask.shape[1] / sharp_mean.shape[2]
        return Screen.of(renderer, mean, catalogue.SCREEN_PIXELS, sharp_mean)

    @cached_property
    def screen(self) -> Screen:
        return self._kept(("screen", self._run()), self._new_screen, lambda made: made.backdrop.nbytes)

    @cached_property
    def target(self) -> Tensor | None:
        """The true values of the predicted entries, with NaN for any that are unknown."""
        truth = self.subject.truth
        target = None if truth is None else self.task.select(truth).to(self.mean)
        return target if target is not None and target.isfinite().any() else None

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
