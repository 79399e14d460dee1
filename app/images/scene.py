"""A subject under a visitor's settings: the distribution that the views show, and how it is drawn."""

from collections.abc import Callable, Hashable
from dataclasses import dataclass, replace
from functools import cache
from typing import TypeVar

from propcache import cached_property
from torch import Tensor

import lrd
from lrd import exploring
from lrd.rendering import Renderer, drawn_directions
from lrd.revealing import MixtureRevealer, Revealer
from lrd.screen import Screen, size_of
from lrd.storage.shipped import shipped_evaluation
from lrd.storage.weight_samples import MAX_COLUMNS
from uncertainty_lab.images import catalogue
from uncertainty_lab.images.predicting import Inference, Truncated
from uncertainty_lab.images.state import ImagesState
from uncertainty_lab.images.subjects import Subject
from uncertainty_lab.runtime.compute import Cost, compute

T = TypeVar("T")

evaluation = cache(shipped_evaluation)


@dataclass(frozen=True)
class Scene:
    subject: Subject
    state: ImagesState

    def snapshot(self) -> "Scene":
        """A copy of the settings, for another thread. It holds no distribution until it is asked for one."""
        return Scene(self.subject, replace(self.state))

    @property
    def task(self) -> lrd.Task:
        return self.subject.task

    @property
    def is_large(self) -> bool:
        return self.subject.is_large

    # The distributions.

    def _inference(self, method: str | None = None) -> Inference:
        state = self.state
        return Inference(self.subject, state.task, method or state.method, state.samples, state.seed)

    @property
    def key(self) -> str:
        """Changes whenever `gaussian` does."""
        return repr((self._inference().key, self.state.rank, self.state.part))

    def cached(self, name: str, function: Callable[[], T], *details: Hashable) -> T:
        """`compute`, for a brief function that depends only on `gaussian` and the `details`."""
        return compute((name, self.key, *details), function)

    def columns(self, rank: int | str) -> int | None:
        """The rank to truncate to, for the visitor's choice. A factor never needs more than S columns."""
        affordable = catalogue.MAX_FACTOR_ENTRIES // self.task.size
        if rank != catalogue.ALL_COLUMNS:
            return min(int(rank), affordable)
        if self.task.size <= MAX_COLUMNS:
            return self.task.size
        return affordable if self.is_large else None

    def uncertainty(self) -> lrd.Uncertainty:
        return self._inference().uncertainty(self.columns(self.state.rank))

    def distribution(
        self, part: str | None = None, method: str | None = None, rank: int | str | None = None
    ) -> lrd.LowRankGaussian:
        """`gaussian`, with some of the visitor's settings replaced. Only another method can run a network."""
        columns = self.columns(self.state.rank if rank is None else rank)
        return self._inference(method).truncated(part or self.state.part, columns).gaussian

    @cached_property
    def _chosen(self) -> Truncated:
        return self._inference().truncated(self.state.part, self.columns(self.state.rank))

    @property
    def gaussian(self) -> lrd.LowRankGaussian:
        return self._chosen.gaussian

    @cached_property
    def directions(self) -> tuple[Tensor, Tensor]:
        """The (k, S) leading directions and their singular values."""
        return self.cached("directions", lambda: drawn_directions(self.gaussian, catalogue.DIRECTIONS))

    @property
    def direction_count(self) -> int:
        return self.cached("direction count", lambda: len(self.directions[1]))

    @cached_property
    def mixture(self) -> lrd.LowRankMixture | None:
        """The mixture whose moments `gaussian` matches, if the method predicts one."""
        is_shown = self.state.part == "joint" and not self.subject.uploaded
        return self.uncertainty().mixture if is_shown else None

    @property
    def revealer(self) -> Revealer | MixtureRevealer:
        return self._chosen.revealer if self.mixture is None else MixtureRevealer(self.mixture, self.task)

    # How it is drawn.

    @cached_property
    def mean(self) -> Tensor:
        return compute(("mean", self._inference().key), lambda: self._inference().uncertainty(0).mean)

    @cached_property
    def renderer(self) -> Renderer:
        return Renderer.around(self.task, self.mean, self.subject.input, self.subject.truth)

    def _new_screen(self) -> Screen:
        task, subject, renderer, mean, sharp_mean = self.task, self.subject, self.renderer, self.mean, None
        if subject.photograph and size_of(subject.photograph.input) != task.mask.shape:
            sharp_mean = subject.photograph.task.enlarged(renderer.whole(mean), subject.photograph.input)
            if task.style == "flow":  # The colour key is in the distribution's pixels.
                sharp_mean *= task.mask.shape[1] / sharp_mean.shape[2]
        return Screen.of(renderer, mean, catalogue.SCREEN_PIXELS, sharp_mean)

    @cached_property
    def screen(self) -> Screen:
        cost = Cost(size=lambda screen: screen.backdrop.nbytes)
        return compute(("screen", self._inference().key), self._new_screen, cost)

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
