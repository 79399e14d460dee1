"""A subject under a visitor's settings: the distribution that the views show, and how it is drawn."""

import math
from collections.abc import Callable, Hashable, Sequence
from dataclasses import dataclass, field, replace
from functools import cache
from typing import Any, TypeVar

from propcache import cached_property
from torch import Tensor

import lrd
from lrd import exploring
from lrd.distributions.calibration import UNCALIBRATED, Calibration
from lrd.nn.resizing import resize
from lrd.rendering import Renderer, drawn_directions
from lrd.revealing import MixtureRevealer, Revealer
from lrd.screen import Screen, size_of, unit_directions
from lrd.storage.shipped import shipped_evaluation
from lrd.storage.weight_samples import MAX_COLUMNS
from uncertainty_lab.images import catalogue
from uncertainty_lab.images.predicting import Inference, Truncated
from uncertainty_lab.images.state import ImagesState
from uncertainty_lab.images.subjects import Subject
from uncertainty_lab.runtime.compute import Cost, Load, compute
from uncertainty_lab.runtime.models import model

T = TypeVar("T")
Told = dict[exploring.Pixel, Sequence[float]]

evaluation = cache(shipped_evaluation)


@dataclass(frozen=True)
class Scene:
    subject: Subject
    state: ImagesState
    told: Told = field(default_factory=dict)
    """The revealed pixels that the distribution is conditioned on."""

    def snapshot(self) -> "Scene":
        """A copy of the settings, for another thread. It holds no distribution until it is asked for one."""
        return Scene(self.subject, replace(self.state), self.told)

    @property
    def task(self) -> lrd.Task:
        return self.subject.task

    @property
    def is_large(self) -> bool:
        return self.subject.is_large

    # The distributions.

    def _inference(self, method: str | None = None) -> Inference:
        state = self.state
        return Inference(self.subject, state.task, method or state.method, self.samples, state.seed)

    @property
    def samples(self) -> int:
        """T, within what the picture's size allows."""
        if self.subject.photograph or self.subject.uploaded:
            return self.state.samples
        return min(self.state.samples, catalogue.MAX_SAMPLED_PIXELS // self.task.mask.numel())

    @property
    def key(self) -> str:
        """Changes whenever `gaussian` does."""
        return repr((self._inference().key, self.state.rank, self.state.part, self.told))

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

    def _conditioned(self) -> Truncated[lrd.LowRankGaussian]:
        if self.mixture is None:
            gaussian = exploring.reveal(self.prior.gaussian, self.task, self.told)
        else:
            gaussian = self.mixture.moment_matched().truncate(self.prior.gaussian.rank)
        return Truncated(gaussian.cached(), self.task)

    @cached_property
    def _chosen(self) -> Truncated[lrd.LowRankGaussian]:
        if self.told:
            return compute(
                ("told", self.key), self._conditioned, Cost(Load.LARGE_ARRAYS, Truncated.max_bytes)
            )
        return self._inference().truncated(self.state.part, self.columns(self.state.rank))

    @cached_property
    def _lightest(self) -> Truncated[Any]:
        if self.subject.photograph and not self.told:
            return self._inference().on_grid(self.state.part, self.columns(self.state.rank))
        return self._chosen

    @property
    def gaussian(self) -> lrd.LowRankGaussian:
        return self._chosen.gaussian

    @property
    def light_gaussian(self) -> exploring.AnyGaussian:
        """`gaussian`'s marginals, draws and directions, which a photograph has without its large factor."""
        return self._lightest.gaussian

    @property
    def calibration(self) -> Calibration:
        """The tails and the intervals' widths, which were measured for the joint with nothing revealed."""
        is_measured = self.state.part == "joint" and not self.told
        source = self.subject.uploaded or model(self.state.task, self.state.method)
        calibration = source.calibration.without_scales() if is_measured else UNCALIBRATED
        return calibration.at(self.gaussian) if calibration.floors else calibration

    def masks(self, logits: lrd.LowRankGaussian) -> lrd.LabelUncertainty:
        return lrd.LabelUncertainty.of(logits, self.task.mask.shape, self.calibration.class_biases)

    @property
    def label_directions(self) -> tuple[Tensor, Tensor]:
        """A mask's (k, S) steps that change the most labels, and how many each changes."""
        return self.cached(
            "label directions", lambda: self.masks(self.gaussian).directions(catalogue.DIRECTIONS)
        )

    @cached_property
    def directions(self) -> tuple[Tensor, Tensor]:
        """The (k, S) leading directions and the sd along each."""
        if self.task.likelihood.has_labels:
            return unit_directions(self.label_directions[0])
        return self.cached("directions", lambda: drawn_directions(self.light_gaussian, catalogue.DIRECTIONS))

    @cached_property
    def mixture(self) -> lrd.LowRankMixture | None:
        """The mixture whose moments `gaussian` matches, if the method predicts one."""
        is_shown = self.state.part == "joint" and not (self.subject.uploaded or self.is_large)
        mixture = self.uncertainty().mixture if is_shown else None
        return mixture and exploring.reveal(mixture, self.task, self.told)

    @property
    def revealer(self) -> Revealer | MixtureRevealer:
        return self._lightest.revealer if self.mixture is None else MixtureRevealer(self.mixture, self.task)

    # How it is drawn.

    @cached_property
    def mean(self) -> Tensor:
        if self.told:
            return self.cached("mean", lambda: self.gaussian.mean)
        return compute(("mean", self._inference().key), lambda: self._inference().uncertainty(0).mean)

    @cached_property
    def renderer(self) -> Renderer:
        return Renderer.around(self.task, self.prior.mean, self.subject.input, self.subject.truth)

    def _new_screen(self) -> Screen:
        task, subject, renderer, mean, sharp_mean = self.task, self.subject, self.renderer, self.mean, None
        if subject.photograph and size_of(subject.photograph.input) != task.mask.shape:
            sharp_mean = subject.photograph.task.enlarged(  # so little that following edges would not show
                renderer.whole(mean), subject.photograph.input, lambda image, x: resize(image, size_of(x))
            )
            if task.style == "flow":  # The colour key is in the distribution's pixels.
                sharp_mean *= task.mask.shape[1] / sharp_mean.shape[2]
        return Screen.of(renderer, mean, catalogue.SCREEN_PIXELS, sharp_mean)

    @cached_property
    def screen(self) -> Screen:
        if self.told:
            return self.prior.screen.around(self.mean)
        cost = Cost(size=lambda screen: screen.backdrop.nbytes)
        return compute(("screen", self._inference().key), self._new_screen, cost)

    def screen_within(self, pixels: int) -> Screen:
        if pixels >= min(catalogue.SCREEN_PIXELS, math.prod(self.screen.size)):
            return self.screen
        cost = Cost(size=lambda screen: screen.backdrop.nbytes)
        return compute(("smaller screen", self.key, pixels), lambda: self.screen.within(pixels), cost)

    @property
    def zoom(self) -> tuple[float, float]:
        """The width and height of one of the distribution's pixels, in those of the visitor's picture."""
        height, width = self.task.mask.shape
        own_height, own_width = self.subject.own_size or (height, width)
        return own_width / width, own_height / height

    def unit(self, channel: int = 0) -> float:
        """Multiplies a value wherever it is stated, so that motions are in the picture's own pixels."""
        return self.zoom[channel] if self.task.style == "flow" else 1

    @property
    def units(self) -> str:
        """Those of a field's values, if they are known."""
        named = self.subject.uploaded.field if self.subject.uploaded else self.task.field
        return next(iter(named.variables.values())).get("units", "") if named else ""

    @cached_property
    def target(self) -> Tensor | None:
        """The true values of the predicted entries, with NaN for any that are unknown."""
        truth = self.subject.truth
        target = None if truth is None else self.task.select(truth).to(self.prior.mean)
        return target if target is not None and target.isfinite().any() else None

    @property
    def channels(self) -> tuple[str, ...]:
        return catalogue.CHANNELS[self.task.style or "grey"]

    @property
    def channel(self) -> int:
        return min(self.state.channel, len(self.channels) - 1)

    def pixel_in(self, numbers: tuple[float, ...]) -> exploring.Pixel | None:
        """The predicted pixel that the first two numbers name, if they do."""
        pixel = (int(numbers[0]), int(numbers[1])) if numbers else None
        return pixel if pixel and exploring.is_predicted(self.task, pixel) else None

    # Revealed pixels.

    def truth_at(self, pixel: exploring.Pixel) -> tuple[float, ...]:
        """The pixel's true values, or () if they are unknown."""
        if self.target is None:
            return ()
        values = self.target[exploring.pixel_entries(self.task, pixel)].tolist()
        return tuple(values) if all(map(math.isfinite, values)) else ()

    def revealed(self) -> Told:
        """The revealed pixels' values, without those of a link that do not fit this image."""
        found: Told = {}
        # A mask's truth gives only the sign of a logit, and a Gaussian cannot be conditioned on that.
        for entry in () if self.task.likelihood.has_labels else self.state.reveal:
            pixel = self.pixel_in(entry)
            values = entry[2:] or (self.truth_at(pixel) if pixel else ())
            if pixel and len(values) == len(self.channels):
                found[pixel] = values
        return found

    def given_revealed(self) -> "Scene":
        return replace(self, told=self.revealed())

    @property
    def prior(self) -> "Scene":
        """With nothing revealed."""
        return replace(self, told={}) if self.told else self
