"""The moments of what `exploring.reveal` gives, quickly enough to answer a click on a photograph.

Conditioning changes only the distribution of the R latent values w in y = μ + Pw + √D ε. So the factor is
never rewritten: the new mean and variances take one product with it, which for a photo model is on its grid.
"""

from collections.abc import Callable
from typing import NamedTuple

import torch
from torch import Tensor

from lrd.distributions.gaussian import LowRankGaussian
from lrd.distributions.mixture import LowRankMixture
from lrd.distributions.on_grid import GridGaussian
from lrd.distributions.solvers import factorise
from lrd.errors import LrdError
from lrd.exploring import AnyGaussian, Pixel, PixelChooser, PixelValues, noise_floor, observations, reveal
from lrd.tasks import Task
from lrd.uncertainty import Uncertainty

_NEGLIGIBLE_SHARE = 1e-7
_COMPONENTS_FOR_SUGGESTION = 16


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


def on_grid(u: Uncertainty, joint: LowRankGaussian | None = None) -> GridGaussian:
    """A photo model's `u.joint`, in the form that `Revealer` answers fastest. `joint` is that, if at hand."""
    if u.parts.upsampled is None or u.mean.ndim > 1:
        raise LrdError("only a photo model's prediction of one picture lies on a grid")
    coarse = u.parts.gaussian("joint", u.rank, u.update_diagonal)
    return GridGaussian(joint or u.joint, coarse, u.parts.upsampled.grids[0], u.calibration.factor_scale)


class Revealer:
    """Prepares one prediction for any number of questions. Threads can share it."""

    def __init__(self, gaussian: AnyGaussian, task: Task) -> None:
        self._gaussian, self._task = gaussian, task
        self._times: Callable[[Tensor], Tensor]
        if isinstance(gaussian, GridGaussian):
            self._times = gaussian.times
        else:
            self._gaussian, self._times = gaussian.cached(), gaussian.cov_factor.matmul
        self._floor, self._chooser = noise_floor(self._gaussian), PixelChooser(self._gaussian, task)

    def given(self, values: PixelValues) -> Revealed:
        """The moments given a value for each channel of some pixels."""
        gaussian, (entries, observed) = self._gaussian, observations(self._task, values)
        independent = Moments(gaussian.loc.clone(), gaussian.variance.clone())
        if not entries:
            return Revealed(independent, independent, self._chooser.best())
        marginal = gaussian.marginal(entries)
        correlated = self._through_latents(marginal, observed)
        # The revealed entries also learn their own ε.
        for moments, prior in ((correlated, marginal), (independent, marginal.independent())):
            noise = (self._floor - prior.cov_diag).clamp_min(0)
            after = prior.condition(slice(None), observed, noise, keep_observed=True)
            moments.mean[entries], moments.variance[entries] = after.mean, after.variance
        return Revealed(correlated, independent, self._chooser.best(entries))

    def _through_latents(self, marginal: LowRankGaussian, observed: Tensor) -> Moments:
        """Every entry's moments once w is conditioned on the values `observed` of `marginal`."""
        gaussian = self._gaussian
        solver = factorise(marginal.cov_factor, marginal.cov_diag.clamp_min(self._floor))
        # I − Cov(w) has no more nonzero eigenvalues than there are values, so few columns are multiplied.
        shares, axes = torch.linalg.eigh(torch.eye(gaussian.rank) - solver.latent_root @ solver.latent_root.T)
        learned = (axes * shares.clamp_min(0).sqrt())[:, shares > _NEGLIGIBLE_SHARE]
        columns = torch.cat([solver.latent_mean(observed, marginal.loc)[:, None], learned], 1)
        products = self._times(columns.to(gaussian.loc))
        removed = torch.linalg.vector_norm(products[:, 1:], dim=1).square()
        variance = (gaussian.variance - removed).clamp_min(gaussian.cov_diag)
        return Moments(gaussian.loc + products[:, 0], variance)


class MixtureRevealer:
    """As `Revealer`, for a mixture: the revealed values also move the components' weights."""

    def __init__(self, mixture: LowRankMixture, task: Task) -> None:
        self._mixture, self._independent, self._task = mixture, mixture.independent(), task

    def given(self, values: PixelValues) -> Revealed:
        entries, observed = observations(self._task, values)
        after = self._mixture.condition(entries, observed.to(self._independent.loc), keep_observed=True)
        independent = reveal(self._independent, self._task, values)
        likely = after.heaviest(_COMPONENTS_FOR_SUGGESTION).moment_matched()
        return Revealed(
            Moments(after.mean, after.variance),
            Moments(independent.mean, independent.variance),
            PixelChooser(likely, self._task).best(entries),
            after,
        )
