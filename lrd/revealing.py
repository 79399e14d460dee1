"""What `exploring.reveal` gives, quickly enough to answer a click on a photograph.

Conditioning changes only the distribution of the R latent weights w in y = μ + Pw + √D ε. So the factor is
never rewritten: the new mean and variances take one product with it.
"""

from collections.abc import Mapping, Sequence
from typing import NamedTuple

import torch
from torch import Tensor

from lrd import exploring
from lrd.distributions import blocks, checks
from lrd.distributions.gaussian import LowRankGaussian
from lrd.distributions.mixture import LowRankMixture
from lrd.errors import LrdError
from lrd.exploring import Pixel
from lrd.screen import pixel_positions
from lrd.tasks import Task

_MOST_CANDIDATES = 4096
_NEGLIGIBLE_SHARE = 1e-7
_SUGGESTING_COMPONENTS = 16


class Moments(NamedTuple):
    mean: Tensor
    variance: Tensor

    def rms_error(self, target: Tensor) -> float:
        """The root mean square of the mean's error, over the entries of `target` that are not NaN."""
        return float((self.mean - target).square().nanmean().sqrt())


class Revealed(NamedTuple):
    correlated: Moments
    independent: Moments
    """Under the same prediction with its correlations dropped, where only the revealed pixels change."""
    suggested: Pixel | None
    """The pixel that would remove the most variance next."""
    mixture: LowRankMixture | None = None
    """The conditioned mixture, whose moments `correlated` holds, if the prediction is one."""


class Revealer:
    """Prepares one prediction for any number of questions. Threads can share it."""

    def __init__(self, gaussian: LowRankGaussian, task: Task) -> None:
        self._gaussian, self._task = gaussian, task
        self._variance, self._noise = gaussian.variance, exploring.measurement_noise(gaussian)
        kept_gram = gaussian._kept_gram
        self._gram = blocks.gram(gaussian.cov_factor) if kept_gram is None else kept_gram
        self._positions = pixel_positions(task)
        self._candidates = self._spread_pixels()

    def _spread_pixels(self) -> Tensor:
        """(K, 2) pixels to suggest from: all, or a lattice if there are many, as neighbours are alike."""
        pixels = self._task.mask.nonzero()
        stride = int((len(pixels) / _MOST_CANDIDATES) ** 0.5 + 0.999)
        on_lattice = (pixels % stride == stride // 2).all(1)
        return pixels[on_lattice] if on_lattice.any() else pixels[:: stride**2]

    def _entries(self, pixels: Tensor) -> Tensor:
        """(K, C) entries for (K, 2) pixels."""
        channels = self._task.output_channels
        first = self._positions[pixels[:, 0], pixels[:, 1]]
        return first[:, None] + self._task.size // channels * torch.arange(channels)

    def given(self, values: Mapping[Pixel, Tensor | Sequence[float]]) -> Revealed:
        """The moments given a value for each channel of some pixels."""
        gaussian, channels = self._gaussian, self._task.output_channels
        if any(len(value) != channels for value in values.values()):
            raise LrdError(f"each pixel needs {channels} values, one for each channel")
        seen = torch.tensor(
            [e for p in values for e in exploring.pixel_entries(self._task, p)], dtype=torch.long
        )
        told = checks.as_real(
            "a pixel's value", [float(v) for value in values.values() for v in value]
        ).double()
        latent_mean, latent_covariance = self._latent_given(seen, told)

        # I − Cov(w) has no more nonzero eigenvalues than there are values, so few columns are multiplied.
        shares, axes = torch.linalg.eigh(torch.eye(gaussian.rank) - latent_covariance)
        learned = (axes * shares.clamp_min(0).sqrt())[:, shares > _NEGLIGIBLE_SHARE]
        products = gaussian.cov_factor @ torch.cat([latent_mean[:, None], learned], 1).to(gaussian.loc)
        mean = gaussian.loc + products[:, 0]
        removed = torch.linalg.vector_norm(products[:, 1:], dim=1).square()
        correlated = Moments(mean, (self._variance - removed).clamp_min(gaussian.cov_diag))
        independent = Moments(gaussian.loc.clone(), self._variance.clone())
        if len(seen):
            few = gaussian.marginal(seen)
            for moments, prior in ((correlated, few), (independent, few.independent())):
                noise = (self._noise[seen] + few.cov_diag - prior.cov_diag).clamp_min(0)
                own = prior.condition(slice(None), told, noise, keep_observed=True)
                moments.mean[seen], moments.variance[seen] = own.mean, own.variance
        return Revealed(correlated, independent, self._suggestion(seen, latent_covariance))

    def _latent_given(self, seen: Tensor, told: Tensor) -> tuple[Tensor, Tensor]:
        """The mean and covariance of w, in float64."""
        gaussian = self._gaussian
        rows = gaussian.cov_factor[seen].double()
        precision = 1 / (gaussian.cov_diag[seen] + self._noise[seen]).double()
        covariance = torch.linalg.inv(torch.eye(gaussian.rank) + rows.T * precision @ rows)
        return covariance @ (rows.T @ (precision * (told - gaussian.loc[seen]))), covariance

    def _suggestion(self, seen: Tensor, latent_covariance: Tensor) -> Pixel | None:
        entries = self._entries(self._candidates)
        is_open = ~torch.isin(entries[:, 0], seen)
        if not is_open.any():
            return None
        entries, gaussian = entries[is_open], self._gaussian
        variances, axes = torch.linalg.eigh(latent_covariance)
        root = axes * variances.clamp_min(0).sqrt()
        seen_rows = gaussian.cov_factor[seen].double()
        gram = root.T @ (self._gram - seen_rows.T @ seen_rows) @ root
        rows = gaussian.cov_factor[entries].double() @ root
        removed = exploring.variance_removed_by(rows, gaussian.cov_diag[entries], self._noise[entries], gram)
        row, column = self._candidates[is_open][removed.argmax()].tolist()
        return row, column


class MixtureRevealer:
    """As `Revealer`, for a mixture: what is told also moves the components' weights."""

    def __init__(self, mixture: LowRankMixture, task: Task) -> None:
        self._mixture, self._task = mixture, task
        no_columns = mixture.mean.new_zeros(mixture.size, 0)
        self._independent = Revealer(LowRankGaussian(mixture.mean, no_columns, mixture.variance), task)

    def given(self, values: Mapping[Pixel, Tensor | Sequence[float]]) -> Revealed:
        independent = self._independent.given(values).independent
        seen = [entry for pixel in values for entry in exploring.pixel_entries(self._task, pixel)]
        told = torch.tensor([float(v) for value in values.values() for v in value])
        after = self._mixture.condition(seen, told, keep_observed=True)
        likely = after.heaviest(_SUGGESTING_COMPONENTS).moment_matched()
        suggested = Revealer(likely, self._task).given(values).suggested
        return Revealed(Moments(after.mean, after.variance), independent, suggested, after)
