"""Exact Gaussian process regression, at plain or uncertain inputs."""

import math
from collections.abc import Callable
from operator import itemgetter
from typing import Any, Self

import numpy as np

from utpa_sim.arithmetic import terms
from utpa_sim.arithmetic.terms import Term
from utpa_sim.arithmetic.uncertain import Uncertain, term_of
from utpa_sim.engine.graph import CURVED, LINEAR, Node
from utpa_sim.errors import UncertaintyError, whole_number
from utpa_sim.gp import likelihood
from utpa_sim.gp.kernel_algebra import Kernel, as_rows
from utpa_sim.gp.posterior import Posterior, PriorMean, factorise, prior_mean, solve
from utpa_sim.support import Floats, finite_array, finite_number, generator

MOST_ROWS = 10_000
_MEAN, _VARIANCE = itemgetter(0), itemgetter(1)


def predict_terms(posterior: Posterior, point: list[Term], noisy: bool) -> tuple[Term, Term]:
    """The mean and variance at one point, given as a scalar term for each input."""

    def moments(*columns: Any) -> tuple[Floats, Floats]:
        if len(columns) == 1:
            points, grid = columns[0].reshape(-1, 1), columns[0].shape
        else:
            stacked = np.stack(np.broadcast_arrays(*columns), -1)
            points, grid = stacked.reshape(-1, len(columns)), stacked.shape[:-1]
        mean, variance = posterior.moments(points, noisy)
        return mean.reshape(grid), variance.reshape(grid)

    for term in point:
        if isinstance(term, Node):
            both = (Node(moments, tuple(point), CURVED, (2,), posterior.cost),)
            return Node(_MEAN, both, LINEAR, (), 0.0), Node(_VARIANCE, both, LINEAR, (), 0.0)
    mean, variance = moments(*point) if len(point) > 1 else moments(np.array(point[0]))
    return float(mean), float(variance)


def one_point(x: Any, dimension: int) -> list[Term]:
    term = term_of(x)
    if dimension == 1 and isinstance(term, Node) and not term.shape:
        return [term]
    point = list(terms.entries(term).flat)
    if len(point) != dimension:
        raise UncertaintyError(f"the model has {dimension} input(s), but the point has {len(point)}")
    finite_array("the plain inputs", [term for term in point if isinstance(term, float)])
    return point


class GaussianProcess:
    """`mean` is the prior mean: a number, or a function of an (n, d) array that returns n values.

    With `normalize`, the targets less the prior mean are standardised before the fit; the kernel's
    variance and `noise_variance` are then in units of their variance.
    """

    def __init__(
        self,
        kernel: Kernel,
        noise_variance: float = 1e-6,
        mean: PriorMean | None = None,
        normalize: bool = False,
    ) -> None:
        if not isinstance(kernel, Kernel):
            raise UncertaintyError(f"expected a kernel such as gp.SquaredExponential(), not {kernel!r:.60}")
        self.kernel = kernel
        self.noise_variance = finite_number("noise_variance", noise_variance)
        if self.noise_variance < 0:
            raise UncertaintyError(f"noise_variance must not be negative, but it is {noise_variance}")
        self.mean = mean if callable(mean) else finite_number("mean", 0.0 if mean is None else mean)
        self.normalize = bool(normalize)
        self._fitted: Posterior | None = None

    def fit(self, inputs: Any, targets: Any) -> Self:
        """Condition on inputs of shape (n,) or (n, d). The settings stay as given; `optimize` tunes them."""
        x, y = as_rows("inputs", inputs).copy(), finite_array("targets", targets)
        if y.size != len(x) or y.shape[1:] not in ((), (1,)) or not x.size:
            raise UncertaintyError(
                f"expected one target for each of {len(x)} input rows, got shape {y.shape}"
            )
        whole_number("the number of rows", len(x), 1, MOST_ROWS)
        self.kernel.check(x.shape[1])
        y = y.ravel().copy()
        residuals = finite_array("the prior mean", y - prior_mean(self.mean, x))
        shift, scale = 0.0, 1.0
        if self.normalize:
            shift, scale = float(residuals.mean()), float(residuals.std() if np.ptp(residuals) else 1.0)
        residuals = (residuals - shift) / scale
        factor, self.jitter = factorise(self.kernel, x, self.noise_variance)
        weights, log_likelihood = solve(factor, residuals)
        x.flags.writeable = y.flags.writeable = False
        self.inputs, self.targets, self._residuals = x, y, residuals
        self._log_likelihood = log_likelihood - len(y) * math.log(scale)
        whitener = Posterior.whitener_from(factor)
        self._fitted = Posterior(
            self.kernel, x, weights, whitener, self.mean, shift, scale, self.noise_variance
        )
        return self

    @property
    def _posterior(self) -> Posterior:
        fitted = self._fitted
        if fitted is None:
            raise UncertaintyError("the model has no data yet: call fit(inputs, targets)")
        if (fitted.kernel, fitted.noise_variance, fitted.mean) != (
            self.kernel,
            self.noise_variance,
            self.mean,
        ):
            raise UncertaintyError("the settings changed after the fit: call fit again")
        return fitted

    @property
    def dimension(self) -> int:
        return self._posterior.inputs.shape[1]

    def log_marginal_likelihood(self) -> float:
        """The log density of the targets, in their own units."""
        _ = self._posterior
        return self._log_likelihood

    def _rows(self, x: Any) -> tuple[Any, tuple[int, ...]]:
        """The points as (m, d), and the shape of a result."""
        dimension = self.dimension
        if dimension == 1:
            return x.reshape(-1, 1), x.shape[:-1] if x.ndim > 1 and x.shape[-1] == 1 else x.shape
        if x.shape[-1:] != (dimension,):
            raise UncertaintyError(f"the model has {dimension} inputs, but the points have shape {x.shape}")
        return x.reshape(-1, dimension), x.shape[:-1]

    def predict(self, x: Any, noisy: bool = False) -> tuple[Any, Any]:
        """The mean and variance of f(x), or of an observation of it if `noisy`.

        Plain points give arrays. Uncertain ones give two Uncertain values that stay correlated with x.
        """
        posterior, term = self._posterior, term_of(x)
        if terms.is_constant(term):
            points, shape = self._rows(finite_array("x", term))
            mean, variance = (row.reshape(shape)[()] for row in posterior.moments(points, noisy))
            return (
                (Uncertain(terms.tidy(mean)), Uncertain(terms.tidy(variance)))
                if isinstance(x, Uncertain)
                else (mean, variance)
            )
        points, shape = self._rows(terms.entries(term))
        results = np.empty((2, len(points)), object)
        for k, point in enumerate(points):
            results[:, k] = predict_terms(posterior, list(point), noisy)
        return Uncertain(terms.tidy(results[0].reshape(shape))), Uncertain(
            terms.tidy(results[1].reshape(shape))
        )

    def sample_paths(self, x: Any, count: int = 5, seed: Any = 0) -> Floats:
        """Functions drawn from the posterior, as `count` rows of values at up to 4,000 plain points."""
        points, _ = self._rows(finite_array("x", x))
        whole_number("the number of points", len(points), 1, 4000)
        count = whole_number("count", count, 1, 2**25 // len(points))
        # The symmetric root changes smoothly with the settings, so one seed gives paths that do too.
        variances, axes = np.linalg.eigh(self._posterior.covariance(points))
        noise = generator(seed).standard_normal((count, len(points)))
        return (
            self._posterior.moments(points, False)[0] + (noise @ axes * np.sqrt(variances.clip(0))) @ axes.T
        )

    def optimize(
        self, *, fit_noise: bool = True, restarts: int = 3, progress: Callable[[float], Any] | None = None
    ) -> "GaussianProcess":
        """A new fitted model whose settings maximise the marginal likelihood. This one is unchanged.

        The search starts from the present settings and from `restarts` guesses at the data's own scale.
        `progress` is called with fractions that rise to 1.
        """
        kernel, noise = likelihood.best_settings(
            self._posterior.kernel,
            self.noise_variance,
            self.inputs,
            self._residuals,
            fit_noise,
            whole_number("restarts", restarts, 0, 100),
            progress or (lambda fraction: None),
        )
        return GaussianProcess(kernel, noise, self.mean, self.normalize).fit(self.inputs, self.targets)

    def __repr__(self) -> str:
        data = "not fitted" if self._fitted is None else f"{len(self.inputs):,} rows"
        return f"GaussianProcess({self.kernel!r}, noise_variance={self.noise_variance:.4g}; {data})"


optimize = GaussianProcess.optimize
