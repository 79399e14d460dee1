"""Optical flow between two photographs."""

from functools import partial
from pathlib import Path

import numpy as np
import torch
from torch import Tensor

from lrd.data.examples import SPLITS, Example, Examples, Splits
from lrd.data.pictures import read_picture
from lrd.data.sources import Pictures
from lrd.distributions.upsampling import upsample_along_edges
from lrd.nn.resizing import resize
from lrd.tasks.flow import Flow, require_one_size
from lrd.tasks.photo.base import PhotoTask, Upsample
from lrd.tasks.photo.evidence import APPEARANCE_MAPS, Evidence, appearance, by_pixel, on_grid

_SCENES = (1000, 128, 200)  # in each split


def _stretch(before: torch.Size, after: torch.Size) -> Tensor:
    """(2, 1, 1): how u and v grow with the frames."""
    return torch.tensor([after[-1] / before[-1], after[-2] / before[-2]])[:, None, None]


class PhotoFlow(PhotoTask, Flow, kind="photo-flow"):
    """Predicts the (u, v) motion in pixels from two stacked RGB frames. The guesses are OpenCV's."""

    guess_count = 10
    map_count = 3 + APPEARANCE_MAPS + 3 * guess_count + 2 * (guess_count - 1)

    def evidence(self, x: Tensor, view: Tensor) -> Evidence:
        from lrd.data import flow_estimates  # OpenCV is large, and only this task needs it

        first, second = (frame.permute(1, 2, 0).contiguous().numpy() for frame in view.chunk(2))
        estimates = flow_estimates.estimates(first, second)
        checks = [
            (
                np.log(flow_estimates.mismatch(first, second, flow) + 0.004) + 4,
                flow_estimates.leaves_frame(flow),
                unreliability / 4 - 1,
            )
            for flow, unreliability in estimates
        ]
        check_maps = on_grid(torch.from_numpy(np.array(checks, np.float32))).flatten(0, 1)
        flows = torch.from_numpy(np.stack([estimate.flow for estimate in estimates])).permute(0, 3, 1, 2)
        coarse = on_grid(flows)
        departures = (coarse[1:] - coarse[:1]).asinh().flatten(0, 1) / 2
        maps = torch.cat([appearance(view[:3]), check_maps, departures])

        stretch = _stretch(view.shape, x.shape)
        guesses = resize(flows.flatten(0, 1), self.input_shape[1:]).unflatten(0, (-1, 2)) * stretch
        return Evidence(view[:3], maps, by_pixel(coarse), by_pixel(guesses), x[:3], stretch.view(1, 2))

    def picture_in(self, view: Tensor) -> Tensor:
        return view[:3]

    def enlarged(self, image: Tensor, whole: Tensor, upsample: Upsample = upsample_along_edges) -> Tensor:
        return upsample(image * _stretch(image.shape, whole.shape), whole[:3])

    def input_of(self, *pictures: Tensor) -> Tensor:
        require_one_size(*pictures)
        return torch.cat([frame.expand(3, -1, -1) for frame in pictures])

    def _generated_scenes(self, source: Pictures) -> Splits:
        return {
            split: Examples([(partial(self._scene, source, part), range(count))] if keys else [])
            for part, (split, keys, count) in enumerate(zip(SPLITS, source.keys, _SCENES, strict=True))
        }

    def _scene(self, source: Pictures, part: int, number: int) -> Example:
        from lrd.data.synthetic_flow import photo_scene

        keys, rng = source.keys[part], np.random.default_rng([0, part, number])

        def photograph() -> Tensor:
            return source.read(keys[int(rng.integers(len(keys)))], self.detail_needed).expand(3, -1, -1)

        return photo_scene(photograph, self.input_shape[1:], rng)

    def _truth_resized(self, truth: Tensor) -> Tensor:
        flow = super()._truth_resized(truth)
        return flow * _stretch(truth.shape, flow.shape)

    def training_view(self, example: Example, rng: np.random.Generator) -> Example:
        x, flow = resize(example[0], self.input_shape[1:]), self.truth_from(example[1])
        return (x, flow) if rng.random() < 0.5 else (x.flip(-1), torch.stack([-flow[0], flow[1]]).flip(-1))

    def read_sample(self, path: Path) -> Example:
        """The frames lie side by side in the picture, and the flow in a compressed file of the same name."""
        with np.load(path.with_suffix(".npz")) as arrays:
            return torch.cat(read_picture(path).chunk(2, -1)), torch.from_numpy(arrays["flow"]).float()

    def baselines(self, x: Tensor) -> dict[str, Tensor]:
        from lrd.data import flow_estimates

        frames = (frame.permute(1, 2, 0).contiguous().numpy() for frame in x.chunk(2))
        dense = torch.from_numpy(flow_estimates.dense_flow(*frames)).permute(2, 0, 1)
        return {"trivial": torch.zeros(self.size), "dense_inverse_search": dense.flatten()}
