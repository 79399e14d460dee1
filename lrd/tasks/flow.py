"""Optical flow between two frames."""

from functools import partial
from pathlib import Path
from typing import Any

import torch
from cachetools import LRUCache
from torch import Tensor

from lrd.data import motion
from lrd.data.examples import SPLITS, Example, Examples, Splits, splits_of
from lrd.data.flows import fit_flow, read_flo
from lrd.data.pictures import fit_picture, read_picture
from lrd.data.sources import DataSource, FlowPairs, Pictures
from lrd.errors import LrdError
from lrd.tasks.base import Task

_SCENE_NUMBERS = (range(10_000, 10_000_000), range(2_000), range(2_000, 4_000))
_TEXTURE_CACHE_PIXELS = 1 << 24


def require_one_size(first: Tensor, second: Tensor) -> None:
    if first.shape[1:] != second.shape[1:]:
        sizes = " and ".join(f"{frame.shape[2]}×{frame.shape[1]}" for frame in (first, second))
        raise LrdError(f"the two frames must have one size, not {sizes}")


class Flow(Task, kind="flow"):
    """Predicts the (u, v) motion in pixels from two stacked RGB frames, by correcting Lucas–Kanade's."""

    channels = (6, 2)
    output_is_picture = False
    frames = ("first frame", "second frame")

    @property
    def feature_channels(self) -> int:
        return motion.FEATURE_CHANNELS

    def features(self, x: Tensor) -> Tensor:
        return motion.flow_features(x)

    def mean_from(self, raw: Tensor, features: Tensor) -> Tensor:
        return raw + features[:, :2].flatten(1)

    def fitted(self, picture: Tensor) -> Tensor:
        return fit_picture(picture, 3, *self.input_shape[1:])

    def example_from(self, *pictures: Tensor) -> tuple[Tensor, Tensor | None]:
        require_one_size(*pictures)
        return torch.cat([self.fitted(frame) for frame in pictures]), None

    def examples(self, source: DataSource) -> Splits:
        if isinstance(source, FlowPairs):
            return splits_of(partial(self._pair_in, source), *source.keys)
        if isinstance(source, Pictures):
            return self._generated_scenes(source)
        return super().examples(source)

    def _pair_in(self, source: FlowPairs, key: Any) -> Example:
        frames, flow = source.read(key)
        x = self.example_from(*frames)[0]
        return x, fit_flow(flow, *x.shape[1:])

    def _generated_scenes(self, source: Pictures) -> Splits:
        """Plain pictures become the textures of generated pairs. Each split has its own."""
        from lrd.data.synthetic_flow import Scenes  # it imports OpenCV, which predictions do not need

        height, width = self.input_shape[1:]
        cache: LRUCache[Any, Tensor] = LRUCache(max(1, _TEXTURE_CACHE_PIXELS // (height * width)))
        texture = partial(self._texture_in, source, cache)
        return {
            split: Examples([(Scenes(texture, keys), numbers)] if len(keys) else [])
            for split, keys, numbers in zip(SPLITS, source.keys, _SCENE_NUMBERS, strict=True)
        }

    def _texture_in(self, source: Pictures, cache: LRUCache[Any, Tensor], key: Any) -> Tensor:
        if key not in cache:
            cache[key] = self.fitted(source.read(key, self.detail_needed))
        return cache[key]

    def read_sample(self, path: Path) -> Example:
        """The two frames lie side by side in the picture, and the flow in a file of the same name."""
        flow_path = path.with_suffix(".flo")
        flow = torch.from_numpy(read_flo(flow_path.read_bytes(), flow_path))
        return torch.cat(read_picture(path).chunk(2, -1)), flow

    def baselines(self, x: Tensor) -> dict[str, Tensor]:
        return {"trivial": torch.zeros(self.size), "lucas_kanade": self.features(x[None])[0, :2].flatten()}

    def errors(self, residual: Tensor) -> dict[str, float]:
        return super().errors(residual) | {"endpoint": float(residual.view(2, -1).norm(dim=0).mean())}
