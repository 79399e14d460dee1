"""A photo model's network, its way to predict, and the settings that rebuild it.

The frozen trunk runs once, only the weights of the mean's last two layers are drawn, and the linear algebra
is done on a coarse grid.
"""

import copy
import hashlib
import math
import threading
from collections.abc import Callable, Hashable, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any, Self

import torch
from cachetools import LRUCache, cached
from torch import Tensor
from torch.nn import functional

from lrd.architecture import Architecture
from lrd.data.descriptors import texture
from lrd.distributions.gaussian import LowRankGaussian
from lrd.distributions.upsampling import Grid, Upsampled, stack_gaussians
from lrd.errors import LrdError, require_count, require_dropout_rate
from lrd.families.photo.affinity import Affinity
from lrd.families.photo.head import ATTENTION_HEADS, PhotoHead
from lrd.network import BaseNetwork, thumbnails
from lrd.nn import pretrained
from lrd.nn.head import VARIANCE_FLOOR
from lrd.nn.pretrained import PretrainedTrunk, Progress, TrunkSource
from lrd.nn.resizing import resize
from lrd.posterior.combining import Draw, Heads, Parts, combine_draws
from lrd.posterior.methods import Dropout, Posterior, PredictOptions
from lrd.tasks import Task
from lrd.tasks.photo.base import PATCH, PhotoTask

_LARGEST_LOG_SD = 8.0
_SAMPLES_PER_PASS = 4  # their features then stay in the processor's cache
_SAME_PICTURE = 1e-4  # allows for another machine's rounding, and for no visible change
_CACHED_PICTURES = 4


class MeanDropout(Posterior):
    """MC dropout in the mean's last two layers. All draws share the trunk's pass, and one aleatoric part."""

    method = Dropout.method
    has_expected_weights = False  # they would give that same part
    networks: Sequence["PhotoNetwork"]

    def predict(self, x: Tensor, options: PredictOptions) -> Heads:
        return self.networks[0].on_grid(x, options.samples, options.generator())


@dataclass(frozen=True, kw_only=True)
class PhotoArchitecture(Architecture, family="photo"):
    """A `PhotoHead` over a pretrained trunk. `rank` counts the modes of its kernel."""

    rank: int = 48
    widths: tuple[int, ...] = (32, 48, 96)
    dropout: float = 0.1
    trunk_name: str = TrunkSource.name
    trunk_sha256: str = TrunkSource.sha256
    trunk_layers: tuple[int, ...] = TrunkSource.layers
    trunk_width: int = TrunkSource.width

    def __post_init__(self) -> None:
        super().__post_init__()
        if self.method != Dropout.method:
            raise LrdError(f"a photo model draws its weights by dropout, not by {self.method}")
        require_count("rank", self.rank, 1, 256)
        if len(self.widths) != 3 or any(not 0 < w <= 1024 or w % ATTENTION_HEADS for w in self.widths):
            raise LrdError(
                f"widths must be three multiples of {ATTENTION_HEADS} up to 1024, not {self.widths}"
            )
        require_dropout_rate(self.dropout)

    @property
    def trunk(self) -> TrunkSource:
        return TrunkSource(self.trunk_name, self.trunk_sha256, self.trunk_layers, self.trunk_width)

    @property
    def posterior(self) -> type[Posterior]:
        return MeanDropout

    def build(self, task: Task) -> "PhotoNetwork":
        if not isinstance(task, PhotoTask):
            raise LrdError(f"a pretrained trunk serves the photo tasks, not {task.kind}")
        return PhotoNetwork(task, self)


def trunk_input(picture: Tensor) -> Tensor:
    """A (3, h, w) view as a batch of one, with one of the trunk's patches for each of its own."""
    height, width = (side // PATCH * pretrained.PATCH for side in picture.shape[1:])
    return resize(picture, (height, width))[None]


def _cache_key(trunk: PretrainedTrunk, pictures: Tensor) -> Hashable:
    digest = hashlib.sha256(pictures.float().numpy(force=True).tobytes()).digest()
    return trunk, pictures.shape, pictures.dtype, digest


@cached(LRUCache(_CACHED_PICTURES), key=_cache_key, lock=threading.Lock())
def _trunk_features(trunk: PretrainedTrunk, pictures: Tensor) -> Tensor:
    """The trunk is frozen, so a picture's novelty, or another seed's prediction, needs no second pass."""
    return trunk(pictures)


class PhotoNetwork(BaseNetwork):
    """Turns the outputs of a `PhotoHead` into a mean and a covariance. The trunk is not among its weights."""

    task: PhotoTask
    trained_task: PhotoTask

    def __init__(self, task: PhotoTask, architecture: PhotoArchitecture) -> None:
        super().__init__(task)
        self.trunk_folder: Path | str | None = None
        self.hides_trunk = False
        self.architecture, self.scale = architecture, math.sqrt(architecture.reference_variance)
        channels, self.free_channels = task.basis.shape
        self.body = PhotoHead(
            architecture.trunk.channels,
            task.map_count,
            task.guess_count + self.free_channels,
            self.free_channels,
            channels,
            architecture.widths,
            architecture.dropout,
        )

    def coefficients(self, features: Tensor, generator: torch.Generator | None = None) -> Tensor:
        """(B, cells, K + C): the weights of the task's K guesses, then the correction to their mixture."""
        logits, correction = (
            self.body.coefficients(features, generator)
            .float()
            .split([self.task.guess_count, self.free_channels], -1)
        )
        with torch.autocast(features.device.type, enabled=False):
            return torch.cat([logits.softmax(-1), self.scale * correction @ self.task.basis.to(logits).T], -1)

    def affinity(self, maps: Tensor) -> Affinity:
        return Affinity.from_maps(maps, self.free_channels, self.scale)

    def baseline_variance(self, log_sd: Tensor) -> Tensor:
        return (self.scale * log_sd.clamp_max(_LARGEST_LOG_SD).exp()).square() + VARIANCE_FLOOR

    def forward(self, x: Tensor, generator: torch.Generator | None = None) -> Draw:
        low_ranks, baselines = [], []
        for one in x:
            low_rank, diagonal = self.on_grid(one, 1, generator)
            assert low_rank.upsampled is not None
            low_ranks.append(low_rank.upsampled.in_pixels(low_rank.aleatoric))
            baselines.append(low_rank.upsampled.in_pixels(diagonal.aleatoric).cov_diag)
        drawn = stack_gaussians(low_ranks)
        return Draw(drawn.loc, drawn.cov_factor, drawn.cov_diag, torch.stack(baselines))

    def on_grid(self, whole: Tensor, samples: int, generator: torch.Generator | None) -> Heads:
        """Both heads' predictions, on the CPU, for one input at its own size."""
        task, view = self.task, self.trained_task.view_of(whole)
        x = task.rescaled(whole, task.input_shape[1:])
        evidence = task.evidence(x, x if x.shape == view.shape else view)
        grid = Grid(task.mask, task.output_channels, evidence.grid, evidence.guide, evidence.gain)
        features = self.body(self.summary(evidence.picture)[None], evidence.maps[None].to(self.device))
        covariance_maps = self.body.covariance(features, evidence.grid)[0, grid.cells].cpu()
        features = features[:, grid.cells]

        passes = [min(_SAMPLES_PER_PASS, samples - done) for done in range(0, samples, _SAMPLES_PER_PASS)]
        drawn = torch.cat([self.coefficients(features.expand(n, -1, -1), generator).cpu() for n in passes])
        mean = mixed(grid.upsampling(drawn.mean(0)), evidence.guesses, grid.gain).T.flatten()
        upsampled = Upsampled(mean.clamp(0, 1) if task.output_is_picture else mean, (grid,))

        weights = grid.cell_weights.repeat(task.output_channels)
        cell_means = mixed(drawn, evidence.cell_guesses[grid.cells]).mT.flatten(1)
        epistemic = combine_draws(cell_means * weights).epistemic
        factor, diag = self.affinity(covariance_maps).low_rank(self.architecture.rank, grid.cell_weights)
        factor = torch.einsum("cf,nfr->cnr", task.basis, factor).flatten(0, 1) * weights[:, None]
        diag = (task.basis.square() @ diag.T).flatten() * weights**2
        variance = self.baseline_variance(self.body.baseline_out(features[0])).cpu().T.flatten()
        aleatoric = LowRankGaussian(epistemic.loc, factor, diag)
        baseline = LowRankGaussian(epistemic.loc, factor[:, :0], variance * weights**2)
        return Heads(*(Parts(own, epistemic, upsampled=upsampled) for own in (aleatoric, baseline)))

    def novelty_features(self, x: Tensor) -> dict[str, Tensor]:
        """Photographs share no layout, so only their texture and the trunk's statistics can be familiar."""
        if self.hides_trunk:
            raise LrdError("novelty is judged by the trunk's features, which this model does without")
        pictures = torch.stack([self.trunk_picture(one) for one in x])
        summaries = torch.stack([self.summary(picture) for picture in pictures])
        statistics = torch.std_mean(summaries.flatten(2), -1, correction=0)
        return {"features": thumbnails(torch.cat(statistics, 1), ()), "texture": texture(pictures.mean(1))}

    # The pretrained trunk.

    def trunk_picture(self, x: Tensor) -> Tensor:
        """What the trunk looks at for one input."""
        view = self.trained_task.view_of(x)
        return self.trained_task.for_input(view).picture_in(view)

    @torch.no_grad()
    def summary(self, picture: Tensor) -> Tensor:
        """The trunk's features of a (3, h, w) picture, narrowed by the head's first layer."""
        neck, fingerprint = self.body.neck, functional.avg_pool2d(picture, PATCH)
        if self.hides_trunk:  # features of zero, as training's `trunk_dropout` gives them
            return neck(neck.weight.new_zeros(neck.in_channels, 1, 1)).expand(-1, *fingerprint.shape[1:])
        for key, known in self.gallery_features.items():
            name, _, part = key.rpartition("/")
            comparable = part == "fingerprint" and known.shape == fingerprint.shape
            if comparable and (known - fingerprint).abs().max() < _SAME_PICTURE:
                return self.gallery_features[f"{name}/summary"].to(neck.weight)
        return neck(_trunk_features(self.trunk(), trunk_input(picture).to(neck.weight)))[0]

    def gallery_entry(self, name: str, x: Tensor) -> dict[str, Tensor]:
        """What `gallery_features` holds for one input."""
        picture = self.trunk_picture(x)
        fingerprint = functional.avg_pool2d(picture, PATCH)
        return {f"{name}/fingerprint": fingerprint, f"{name}/summary": self.summary(picture).half()}

    def trunk(self, progress: Progress | None = None) -> PretrainedTrunk:
        return self.architecture.trunk.load(self.trunk_folder, self.device, progress)

    def attach(self, network: Callable[..., Any] | None = None, trunk: Path | str | None = None) -> None:
        super().attach(network)
        if trunk is not None:  # a wrong folder is refused now, not at the first picture outside the gallery
            self.architecture.trunk.check(Path(trunk))
        self.trunk_folder = trunk

    def needs_download(self) -> bool:
        return self.architecture.trunk.on_disk(self.trunk_folder) is None

    def load_trunk(self, progress: Progress | None = None) -> None:
        self.trunk(progress)

    def without_trunk(self) -> Self:
        view = copy.copy(self)
        view.hides_trunk = True
        return view


def mixed(coefficients: Tensor, guesses: Tensor, gain: Tensor | float = 1.0) -> Tensor:
    """(..., C) means, for (..., K + C) coefficients and (..., K, C) guesses."""
    weights, correction = coefficients.split(list(guesses.shape[-2:]), -1)
    return torch.einsum("...k,...kc->...c", weights, guesses) + correction * gain
