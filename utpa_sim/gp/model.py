"""Gaussian process regression, at plain or uncertain inputs."""

import os
from typing import Any, Self

import numpy as np
from numpy.typing import ArrayLike

from utpa_sim.arithmetic import terms
from utpa_sim.arithmetic.uncertain import Uncertain, term_of
from utpa_sim.errors import UncertaintyError, whole_number
from utpa_sim.files import read_bytes, write_atomically
from utpa_sim.gp import storage
from utpa_sim.gp.fitting import noise, validation
from utpa_sim.gp.fitting.conditioning import Estimated, Fit, Prior, condition, scaled_rows
from utpa_sim.gp.fitting.likelihood import Progress, SearchSpace, part_of
from utpa_sim.gp.fitting.search import best_settings, best_sparse_settings, mean_square, subset
from utpa_sim.gp.fitting.sparse import choose_inducing
from utpa_sim.gp.kernels.base import Kernel, as_rows
from utpa_sim.gp.observations import Names, Observations, in_order
from utpa_sim.gp.posterior import GpPosterior, Moments, NoiseProfile, NoiseTrend, PriorMean
from utpa_sim.gp.predictions import UncertainFunction, plain_points, predict_terms, shape_of_points
from utpa_sim.support import Floats, Seed, finite_array, finite_number, generator

MOST_EXACT_ROWS = 10_000
DEFAULT_INDUCING = 512
MOST_INDUCING = 4096
_MOST_JOINT_POINTS = 4000
_ROWS_FOR_PROFILE = 1000


class GaussianProcess:
    """Gaussian process regression with this `kernel`, and `noise_variance` on each observation.

    `mean` is the prior mean: a number, or a function from an (n, d) array to n values. With `normalize`, the
    targets less that mean are standardised, and the kernel's variance and the noise are in units of their
    variance.

    `inducing` asks for a sparse approximation, by a number of points up to 4,096 or by the points themselves.
    By default the fit is exact up to 10,000 rows, and uses 512 points beyond.

    `optimize` sets the last two. `estimated` says that the "kernel"'s settings, or "all" with the noise, are
    estimates, so that predictions average over them. `noise_profile` lists how the noise's sd varies, as
    (input's number, knots, factors). After a fit, `data` holds the Observations, and `jitter` what had to be
    added to the diagonal to factorise it.
    """

    def __init__(
        self,
        kernel: Kernel,
        noise_variance: float = 1e-6,
        mean: PriorMean | None = None,
        normalize: bool = False,
        *,
        inducing: int | ArrayLike | None = None,
        estimated: Estimated = None,
        noise_profile: NoiseProfile = (),
    ) -> None:
        if not isinstance(kernel, Kernel):
            raise UncertaintyError(f"expected a kernel such as gp.SquaredExponential(), not {kernel!r:.60}")
        self.kernel = kernel
        self.noise_variance = finite_number("noise_variance", noise_variance)
        if self.noise_variance < 0:
            raise UncertaintyError(f"noise_variance must not be negative, but it is {noise_variance}")
        self.mean = mean if callable(mean) else finite_number("mean", 0.0 if mean is None else mean)
        self.normalize = bool(normalize)
        self.inducing = _checked_inducing(inducing)
        if estimated not in (None, "kernel", "all"):
            raise UncertaintyError(f"estimated must be None, 'kernel' or 'all', not {estimated!r:.40}")
        self.estimated, self.noise_profile = estimated, checked_profile(noise_profile)
        self._fit: Fit | None = None

    def fit(
        self,
        inputs: ArrayLike,
        targets: ArrayLike,
        *,
        target_sd: ArrayLike | None = None,
        input_sd: ArrayLike | None = None,
    ) -> Self:
        """Conditions this model on `inputs` of shape (n,) or (n, d) and `targets` (n,), and returns it.

        The settings stay as given: `optimize` tunes them. `target_sd` and `input_sd` are error bars in the
        data's own units, which add to the noise: one sd, one for each row, or for `input_sd` one for each
        input or each cell. A DataFrame's column names are stored, and later points are matched to them.
        """
        return self.fit_to(Observations.of_arrays(inputs, targets, target_sd, input_sd))

    def fit_to(self, data: Observations) -> Self:
        """As `fit`, for `data` that are Observations already, such as another model's."""
        if self._fit and self._fit.prior[:2] != self._prior[:2]:  # The user has since stated the settings.
            self.estimated = None
        self._fit = condition(data, self._prior, self._inducing_points_for(data))
        self.data, self.jitter = data, self._fit.jitter
        return self

    @property
    def _prior(self) -> Prior:
        return Prior(
            self.kernel, self.noise_variance, self.mean, self.normalize, self.estimated, self.noise_profile
        )

    def _inducing_points_for(self, data: Observations) -> Floats | None:
        self.kernel.check(data.inputs.shape[1])
        checked_profile(self.noise_profile, data.inputs.shape[1])
        points = self._inducing_for(data)
        if isinstance(points, int):
            return choose_inducing(self.kernel, data.inputs, points)
        if points is not None and points.shape[1] != data.inputs.shape[1]:
            raise UncertaintyError(
                f"the inducing points have {points.shape[1]} columns, and the inputs {data.inputs.shape[1]}"
            )
        return points

    def _inducing_for(self, data: Observations) -> int | Floats | None:
        is_too_large = self.inducing is None and len(data.inputs) > MOST_EXACT_ROWS
        return DEFAULT_INDUCING if is_too_large else self.inducing

    @property
    def _fitted(self) -> Fit:
        if self._fit is None:
            raise UncertaintyError("the model has no data yet: call fit(inputs, targets)")
        if self._fit.prior != self._prior:
            raise UncertaintyError("the settings changed after the fit: call fit again")
        return self._fit

    @property
    def posterior(self) -> GpPosterior:
        """The solved model that predictions are made from."""
        return self._fitted.posterior

    @property
    def dimension(self) -> int:
        """The number of inputs."""
        return self.posterior.dimension

    @property
    def input_names(self) -> Names | None:
        """The inputs' names, or None if they came without any."""
        return self.posterior.names

    @property
    def inducing_points(self) -> Floats | None:
        """The inducing points in use, as (m, d), or None if the fit is exact."""
        return self.posterior.inputs if self._fitted.is_sparse else None

    def log_marginal_likelihood(self) -> float:
        """The log density of the targets, in their own units. For a sparse fit, a lower bound on it."""
        return self._fitted.log_likelihood

    def median_noise(self) -> float:
        """The variance about the curve of a row with the data's median error bars, in the targets' units."""
        return self.posterior.noise + self.posterior.scale**2 * float(np.median(self._fitted.row_noise))

    def predict(self, x: object, noisy: bool = False) -> tuple[Any, Any]:
        """The mean and variance of f(x), or of an observation of it if `noisy`.

        Plain points give arrays. Uncertain ones give two Uncertain values that stay correlated with x.
        """
        posterior, x = self.posterior.noisy if noisy else self.posterior, in_order(x, self.input_names)
        term = term_of(x)
        shape = shape_of_points(terms.shape_of(term), posterior.dimension)
        if terms.is_constant(term):
            mean, variance = posterior.moments(finite_array("x", term).reshape(-1, self.dimension))
            if not isinstance(x, Uncertain):
                return mean.reshape(shape)[()], variance.reshape(shape)[()]
        else:
            points = terms.entries(term).reshape(-1, self.dimension).tolist()
            mean, variance = np.array([predict_terms(posterior, point) for point in points], object).T
        return Uncertain(terms.tidy(mean.reshape(shape))), Uncertain(terms.tidy(variance.reshape(shape)))

    def covariance(self, x: object, noisy: bool = False) -> Floats:
        """The posterior covariance of f, or of `noisy` observations, at up to 4,000 points `x`."""
        points = plain_points("points", self.posterior, x, _MOST_JOINT_POINTS)
        return self.posterior.covariance(points, points) + noisy * np.diag(self.posterior.noise_at(points))

    def uncertain_function(self) -> UncertainFunction:
        """The unknown curve f itself, whose values f(a) and f(b) are Uncertain and stay correlated."""
        return UncertainFunction(self.posterior)

    def sample_paths(self, x: object, count: int = 5, seed: Seed = 0) -> Floats:
        """`count` functions drawn with this `seed`, each a row of values at up to 4,000 points `x`."""
        points = plain_points("points", self.posterior, x, _MOST_JOINT_POINTS)
        count = whole_number("count", count, 1, 2**25 // len(points))
        # The symmetric root changes smoothly with the settings, so one seed gives paths that do too.
        variances, axes = np.linalg.eigh(self.posterior.covariance(points, points))
        rng = generator(seed)
        scores = rng.standard_normal((count, len(points)))
        if (dof := self.posterior.dof) < np.inf:
            scores *= np.sqrt((dof - 2) / rng.chisquare(dof, (count, 1)))
        return self.posterior.moments(points)[0] + (scores @ axes * np.sqrt(variances.clip(0))) @ axes.T

    def loo(self) -> Moments:
        """The mean and variance of each training target, noise included, predicted from all the others."""
        return validation.leave_one_out(self._fitted)

    def validate(self) -> validation.Validation:
        """How well the leave-one-out predictions, and their intervals, match the targets."""
        return validation.Validation(self._fitted.data.targets, *self.loo(), self._fitted.data.inputs)

    def optimize(
        self, *, fit_noise: bool = True, restarts: int = 3, progress: Progress | None = None
    ) -> "GaussianProcess":
        """A new fitted model whose settings maximise the marginal likelihood. This one is unchanged.

        The search starts from the present settings and from `restarts` guesses at the data's own scale. With
        `fit_noise` it tunes the noise too, and lets it vary with the inputs if the data show that. The new
        model's predictions allow for the settings being estimates. `progress` is called with fractions that
        rise to 1.
        """
        data = self._fitted.data
        return self.tuned_to(data, fit_noise=fit_noise, restarts=restarts, progress=progress).fit_to(data)

    def tuned_to(
        self,
        data: Observations,
        *,
        fit_noise: bool = True,
        restarts: int = 3,
        progress: Progress | None = None,
    ) -> "GaussianProcess":
        """The settings that `optimize` would find for the Observations `data`, as an unfitted model.

        That saves the memory of an exact fit. `fit_noise`, `restarts` and `progress` are as there.
        """
        restarts, progress = whole_number("restarts", restarts, 0, 100), progress or (lambda fraction: None)
        # The noise that the inputs' errors cause depends on the curve, so it is held still for each round.
        marks = (0.0, 0.9) if data.input_sd is None else (0.0, 0.45, 0.9, 1.0)
        best = self._with(estimated=None, noise_profile=() if fit_noise else self.noise_profile)
        for k in range(len(marks) - 1):
            best = best._tuned(data, fit_noise, restarts * (k < 2), part_of(progress, marks[k], marks[k + 1]))
        if fit_noise and data.sds is None and len(data) >= noise.LEAST_ROWS:
            best = best._with_learned_profile(data, part_of(progress, 0.9, 1.0))
        progress(1.0)
        return best._with(estimated="all" if fit_noise else "kernel")

    def _with(self, **changes: Any) -> "GaussianProcess":
        settings: dict[str, Any] = {**self._prior._asdict(), "inducing": self.inducing, **changes}
        return GaussianProcess(**settings)

    def _with_learned_profile(self, data: Observations, progress: Progress) -> "GaussianProcess":
        """The profile follows from the misses of a fit, and the kernel's settings from the profile."""
        rows = subset(scaled_rows(data, self._prior, None)[0], _ROWS_FOR_PROFILE)
        variance, profile = noise.learn_profile(self.kernel, self.noise_variance, (), rows)
        if not profile:
            return self
        model = self._with(noise_variance=variance, noise_profile=profile)._tuned(data, False, 0, progress)
        variance, profile = noise.learn_profile(model.kernel, variance, profile, rows)
        return model._with(noise_variance=variance, noise_profile=profile) if profile else self

    def _tuned(
        self, data: Observations, fit_noise: bool, restarts: int, progress: Progress
    ) -> "GaussianProcess":
        points, inducing = self._inducing_points_for(data), self._inducing_for(data)
        rows = scaled_rows(data, self._prior, points)[0]
        space = SearchSpace(self.kernel, self.noise_variance, fit_noise, mean_square(rows.y))
        if inducing is None:
            kernel, variance = best_settings(space, rows, restarts, progress)
        else:
            kernel, variance, inducing = best_sparse_settings(space, rows, inducing, restarts, progress)
        return self._with(kernel=kernel, noise_variance=variance, inducing=inducing)

    def save(self, path: str | os.PathLike[str]) -> None:
        """Writes the settings and the data to `path` as JSON, which `gp.load` reads."""
        write_atomically(path, self.to_json())

    def to_json(self) -> str:
        """The text that `save` writes. A prior mean that is a function cannot be saved."""
        return storage.to_json(self._fitted)

    @classmethod
    def from_json(cls, text: str | bytes) -> "GaussianProcess":
        """The fitted model whose `to_json` is this `text`."""
        settings, data = storage.from_json(text)
        return cls(**settings).fit_to(data)

    def __repr__(self) -> str:
        data = "not fitted" if self._fit is None else f"{len(self.data):,} rows"
        if self._fit and self._fit.is_sparse:
            data += f", {len(self._fit.posterior.inputs):,} inducing points"
        return f"GaussianProcess({self.kernel!r}, noise_variance={self.noise_variance:.4g}; {data})"


def _checked_inducing(inducing: int | ArrayLike | None) -> int | Floats | None:
    if inducing is None:
        return None
    if not np.ndim(inducing):
        return whole_number("inducing", inducing, 1, MOST_INDUCING)
    points = as_rows("the inducing points", inducing).copy()
    whole_number("the number of inducing points", len(points), 1, MOST_INDUCING)
    points.flags.writeable = False
    return points


def checked_profile(profile: Any, inputs: int = 10**6) -> NoiseProfile:
    try:
        trends = [(axis, *finite_array("a noise profile", lists).tolist()) for axis, *lists in profile]
        if all(np.all(np.diff(knots) > 0) and min(factors) > 0 for _, knots, factors in trends):
            return tuple(
                NoiseTrend(whole_number("axis", k, 0, inputs - 1), tuple(x), tuple(y)) for k, x, y in trends
            )
    except (TypeError, ValueError):
        pass
    raise UncertaintyError(
        "a noise profile is a list of (an input's number, rising knots, a positive factor for each)"
    )


def load(path: str | os.PathLike[str]) -> GaussianProcess:
    """The fitted model that `GaussianProcess.save` wrote to `path`."""
    return GaussianProcess.from_json(read_bytes(path, storage.MOST_BYTES))
