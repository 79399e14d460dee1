"""A trained photo model, and its predictions."""

import copy
from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Any, Self, cast

import torch
from torch import Tensor

from lrd.data.rows import examples_in
from lrd.distributions.calibration import Calibration
from lrd.distributions.familiarity import Descriptions
from lrd.distributions.gaussian import LowRankGaussian
from lrd.errors import LrdError, require_count
from lrd.model import HEADS, MAX_SAMPLES, HasParts, Model
from lrd.network import Network
from lrd.nn.describing import channel_statistics
from lrd.nn.pretrained import Progress
from lrd.photos.canvas import Canvas, Grid
from lrd.photos.network import PhotoNetwork, mixed
from lrd.photos.summaries import Summaries
from lrd.photos.uncertainty import PhotoUncertainty
from lrd.posterior.combining import combine
from lrd.posterior.uncertainty import Rank
from lrd.tasks.photo import PhotoTask
from lrd.tasks.photo.base import WORKING_PIXELS, working_size

_SAMPLES_PER_PASS = 4  # their features then stay in the processor's cache


class PhotoModel(Model):
    """Takes pictures of any size. The networks may run on any device; predictions are on the CPU."""

    task: PhotoTask

    def __init__(
        self,
        recipe: HasParts,
        networks: Sequence[Network],
        card: Mapping[str, Any],
        trunk_folder: Path | str | None = None,
    ) -> None:
        super().__init__(recipe, networks, card)
        assert isinstance(networks[0], PhotoNetwork)
        self.network = networks[0]
        self.summaries = Summaries(self.network, trunk_folder)
        self._summary_of = self.summaries.of
        stored = card.get("baseline_calibration")
        self.baseline_calibration = Calibration.from_json(stored) if stored else Calibration()

    def __repr__(self) -> str:
        return f"PhotoModel({self.task.kind}, trunk={self.network.architecture.trunk_name!r})"

    def trunk_is_here(self) -> bool:
        """Whether a picture from outside the gallery can be predicted without a download."""
        return self.network.architecture.trunk.on_disk(self.summaries.trunk_folder) is not None

    def fetch_trunk(self, progress: Progress | None = None) -> None:
        """Download the trunk if need be, check it and load it, so that the first prediction need not.

        `progress(done, total)` is told a download's bytes, perhaps from another thread.
        """
        self.summaries.trunk(progress)

    def without_trunk(self) -> Self:
        """The same head with the trunk's features hidden. It needs no download, and is less accurate."""
        if not self.card.get("training", {}).get("trunk_dropout"):
            raise LrdError(f"this {self.task.kind} model was not trained to do without its trunk")
        twin = copy.copy(self)
        twin._summary_of = self.summaries.blank
        return twin

    def with_baseline_calibration(self, calibration: Calibration) -> Self:
        """As `with_calibration`, for the diagonal head."""
        twin = copy.copy(self)
        twin.baseline_calibration = calibration
        twin.card = {**self.card, "baseline_calibration": calibration.to_json()}
        return twin

    def calibrated(self, inputs: Any, targets: Any = None, **options: Any) -> "PhotoModel":
        """As `Model.calibrated`. Pictures may differ in size, and a target is a whole (C, H, W) output."""
        from lrd.scoring.photo_calibration import calibrate_photo_model  # scoring builds on models

        return calibrate_photo_model(self, examples_in(inputs, targets), **options)

    def predict(
        self,
        x: Tensor,
        samples: int = 64,
        rank: Rank = 64,
        seed: int = 0,
        *,
        mask: Tensor | None = None,
        max_pixels: int = WORKING_PIXELS,
        head: str = "low-rank",
        update_diagonal: bool = True,
        expected_weights: bool = False,
        exact: bool | None = None,
    ) -> PhotoUncertainty:
        """As `Model.predict`, for a (C, H, W) input of any size.

        Args:
            mask: for inpainting, (H, W) and true where the picture is unknown. NaN pixels say the same.
            max_pixels: a larger picture's distribution covers a copy of this area; see `full_size`.
            expected_weights, exact: change nothing, as all weight samples share one aleatoric part.
        """
        if head not in HEADS:
            raise LrdError(f"unknown head {head!r}; choose from {', '.join(HEADS)}")
        both = self.predict_both(
            x, samples, seed, mask=mask, max_pixels=max_pixels, rank=rank, update_diagonal=update_diagonal
        )
        return both[HEADS.index(head)]

    def predict_both(  # type: ignore[override]
        self,
        x: Tensor,
        samples: int = 64,
        seed: int = 0,
        expected_weights: bool = False,
        *,
        mask: Tensor | None = None,
        max_pixels: int = WORKING_PIXELS,
        rank: Rank = None,
        update_diagonal: bool = True,
    ) -> tuple[PhotoUncertainty, PhotoUncertainty]:
        require_count("samples", samples, 1, MAX_SAMPLES)
        require_count("seed", seed)
        generator = torch.Generator().manual_seed(int(seed) % 2**63)
        low_rank, diagonal = self._predict(self.task.opened(x, mask), max_pixels, samples, generator)
        return cast(PhotoUncertainty, low_rank.with_rank(rank, update_diagonal)), diagonal

    def _describe_one(self, x: Tensor, mask: Tensor | None = None) -> Descriptions:
        """Photographs share no layout, so only what the trunk sees in them can be familiar."""
        if self._summary_of != self.summaries.of:
            raise LrdError("novelty is judged by the trunk's features, which this model does without")
        view = self.task.view_of(self.task.opened(x, mask))
        picture = self.task.for_input(view).evidence(view, view).picture
        return {"features": channel_statistics([self.summaries.of(picture)[None]])}

    def predict_expected(self, x: Tensor) -> tuple[LowRankGaussian, LowRankGaussian]:
        low_rank, diagonal = self._predict(self.task.opened(x), WORKING_PIXELS, 1, None)
        return low_rank.joint, diagonal.joint

    @torch.no_grad()
    def _predict(
        self, whole: Tensor, max_pixels: int, samples: int, generator: torch.Generator | None
    ) -> tuple[PhotoUncertainty, PhotoUncertainty]:
        network, view = self.network, self.task.view_of(whole)
        x = self.task.rescaled(whole, working_size(whole.shape[1], whole.shape[2], max_pixels))
        task = self.task.for_input(x)
        evidence = task.evidence(x, x if x.shape == view.shape else view)
        canvas = Canvas(task, Grid(evidence.grid, evidence.guide, evidence.gain))
        features = network.body(self._summary_of(evidence.picture)[None], evidence.maps[None].to(self.device))
        covariance_maps = network.body.covariance(features, evidence.grid)[0, canvas.cells].cpu()
        features = features[:, canvas.cells]

        passes = [min(_SAMPLES_PER_PASS, samples - done) for done in range(0, samples, _SAMPLES_PER_PASS)]
        drawn = torch.cat([network.coefficients(features.expand(n, -1, -1), generator).cpu() for n in passes])
        mean = mixed(canvas.upsampling(drawn.mean(0)), evidence.guesses, canvas.gain).T.flatten()
        mean = mean.clamp(0, 1) if task.output_is_picture else mean

        weights = canvas.cell_weights.repeat(task.output_channels)
        cell_means = mixed(drawn, evidence.cell_guesses[canvas.cells]).mT.flatten(1)
        epistemic = combine(cell_means * weights, rank=None).epistemic
        factor, diag = network.affinity(covariance_maps).low_rank(
            network.architecture.rank, canvas.cell_weights
        )
        factor = torch.einsum("cf,nfr->cnr", task.basis, factor).flatten(0, 1) * weights[:, None]
        aleatoric = LowRankGaussian(
            epistemic.loc, factor, (task.basis.square() @ diag.T).flatten() * weights**2
        )
        variance = network.baseline_variance(network.body.baseline_out(features[0])).cpu().T.flatten()
        baseline = LowRankGaussian(epistemic.loc, factor[:, :0], variance * weights**2)
        shared: dict[str, Any] = {"_canvas": canvas, "_mean": mean, "_whole": whole}
        return (
            PhotoUncertainty(aleatoric, epistemic, calibration=self.calibration, **shared),
            PhotoUncertainty(baseline, epistemic, 0, calibration=self.baseline_calibration, **shared),
        )
