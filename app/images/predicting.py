"""The steps from a subject to its truncated Gaussian, each with its cache key and its cost."""

from dataclasses import dataclass
from typing import Any, Generic, TypeVar

from propcache import cached_property

import lrd
from lrd.distributions.on_grid import GridGaussian
from lrd.revealing import Revealer, on_grid
from uncertainty_lab.images.subjects import Subject
from uncertainty_lab.runtime.compute import Cost, Key, Load, compute
from uncertainty_lab.runtime.models import model

_USUAL_RANK = 64
_GRID_BYTES = 12_000_000  # a photo model's three parts on its grid, and the weights that enlarge them
_REVEALER_ROWS = 3 * 4096

G = TypeVar("G", lrd.LowRankGaussian, GridGaussian)


@dataclass(frozen=True, eq=False)
class Truncated(Generic[G]):
    """A Gaussian with its revealer, which holds it, so that both are cached and evicted together."""

    gaussian: G
    task: lrd.Task

    @cached_property
    def revealer(self) -> Revealer:
        return Revealer(self.gaussian, self.task)

    def max_bytes(self) -> int:
        gaussian, size, rank = self.gaussian, self.gaussian.size, self.gaussian.rank
        held = (
            gaussian.nbytes if isinstance(gaussian, GridGaussian) else gaussian.cov_factor.nbytes + 40 * size
        )
        return held + 16 * rank**2 + 4 * rank * min(size, _REVEALER_ROWS)


@dataclass(frozen=True)
class Inference:
    """A subject with all the settings that decide a network's output for it."""

    subject: Subject
    model_name: str
    method: str
    samples: int
    seed: int

    @property
    def key(self) -> Key:
        return self.model_name, self.method, self.samples, self.seed, self.subject.key

    def _predict(self) -> lrd.Uncertainty:
        network = model(self.model_name, self.method)
        settings: dict[str, Any] = {"samples": self.samples, "rank": None, "seed": self.seed}
        if photograph := self.subject.photograph:
            network = network if photograph.with_trunk else network.without_trunk()
            return network.predict(photograph.input, max_pixels=photograph.max_pixels, **settings)
        return network.predict(self.subject.input, **settings)

    def uncertainty(self, rank: int | None) -> lrd.Uncertainty:
        if self.subject.uploaded:
            return self.subject.uploaded.with_rank(rank)

        def size(found: lrd.Uncertainty) -> int:
            if self.subject.photograph:
                return _GRID_BYTES
            return found.parts.aleatoric.cov_factor.nbytes + found.parts.epistemic.cov_factor.nbytes

        load = Load.LARGE_PICTURE if self.subject.is_large else Load.SMALL_PICTURE
        return compute(("prediction", self.key), self._predict, Cost(load, size)).with_rank(rank)

    def _strongest(self, part: str) -> lrd.Uncertainty:
        """One SVD for all the usual ranks. With a small picture's many columns it outlasts the network."""
        cost = Cost(Load.SMALL_PICTURE, lambda alone: alone.parts.aleatoric.cov_factor.nbytes)
        return compute(("strongest", self.key, part), lambda: self.uncertainty(_USUAL_RANK).only(part), cost)

    def _coarse(self, part: str, rank: int | None) -> lrd.Uncertainty:
        cost = Cost(Load.LARGE_ARRAYS, _GRID_BYTES)
        return compute(("coarse", self.key, rank, part), lambda: self.uncertainty(rank).only(part), cost)

    def on_grid(self, part: str, rank: int | None) -> Truncated[GridGaussian]:
        """A photograph's Gaussian, small enough to stay in the cache when `truncated`'s has been evicted."""

        def make() -> Truncated[GridGaussian]:
            gaussian = on_grid(self._coarse(part, rank), self.truncated(part, rank).gaussian)
            return Truncated(gaussian, self.subject.task)

        return compute(("on grid", self.key, rank, part), make, Cost(Load.LARGE_ARRAYS, Truncated.max_bytes))

    def truncated(self, part: str, rank: int | None) -> Truncated[lrd.LowRankGaussian]:
        if self.subject.uploaded:
            load = Load.FILE
        elif self.subject.is_large:  # It has few columns, so the SVD is quick.
            load = Load.LARGE_ARRAYS
        else:
            load = Load.BRIEF if rank is not None and rank <= _USUAL_RANK else Load.SMALL_PICTURE

        def truncate() -> Truncated[lrd.LowRankGaussian]:
            if load is Load.BRIEF:
                gaussian = self._strongest(part).with_rank(rank).joint
            elif self.subject.photograph:
                gaussian = self._coarse(part, rank).with_rank(None).joint  # a copy, which alone holds it
            else:
                gaussian = getattr(self.uncertainty(rank), part)
            return Truncated(gaussian.cached(), self.subject.task)

        return compute(("truncated", self.key, rank, part), truncate, Cost(load, Truncated.max_bytes))
