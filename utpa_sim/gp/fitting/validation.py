"""Leave-one-out predictions in closed form, and what they say of the fit."""

from dataclasses import dataclass
from typing import Literal, NamedTuple

import numpy as np
from numpy.typing import NDArray
from scipy import special

from utpa_sim.arithmetic.measurements import coverage_factor
from utpa_sim.gp.fitting.conditioning import Fit
from utpa_sim.gp.fitting.sparse import column_blocks, inducing_whitener
from utpa_sim.gp.posterior import Moments
from utpa_sim.support import Floats

FitVerdict = Literal[
    "too few rows", "no skill", "overconfident", "uneven", "outliers", "underconfident", "calibrated"
]

_FALSE_ALARM = 0.01  # the chance that a calibrated model fails one of the checks
_TOLERATED = 1.25  # intervals within this factor of the right width pass, however many rows there are
_STRETCHES, _LEAST_IN_STRETCH = 4, 8


def leave_one_out(fit: Fit) -> Moments:
    """Rasmussen and Williams's Eq. 5.12. The settings, and the targets' mean and scale, stay as fitted."""
    posterior = fit.posterior
    if fit.is_sparse:
        misses, variances = _sparse_misses(fit)
    else:
        variances = 1 / np.einsum("ij,ij->j", posterior.whitener, posterior.whitener)  # 1 / diag(K⁻¹)
        misses = posterior.weights * variances
    return fit.data.targets - posterior.scale * misses, posterior.scale**2 * variances


def _sparse_misses(fit: Fit) -> Moments:
    """With the inducing points held still the model is a linear regression, whose leverages give the rest."""
    posterior, inputs = fit.posterior, fit.data.inputs
    inverse_l = inducing_whitener(posterior.kernel, posterior.inputs)
    fitted, spanned, explained = np.empty((3, len(inputs)))
    for rows in column_blocks(len(inputs), len(posterior.inputs)):
        covariances = posterior.kernel.between(posterior.inputs, inputs[rows])
        fitted[rows] = posterior.weights @ covariances
        spanned[rows] = np.sum((inverse_l @ covariances) ** 2, axis=0)
        explained[rows] = np.sum(posterior.whiten(covariances) ** 2, axis=0)
    noise = posterior.noise_variance + fit.row_noise + fit.jitter
    remaining = 1 - np.clip((spanned - explained) / noise, 0, 1 - 1e-12)  # 1 − leverage
    beyond = np.maximum(posterior.kernel.diagonal(inputs) - spanned, 0)
    return (fit.residuals - fitted) / remaining, noise / remaining + beyond


class Stretch(NamedTuple):
    """The rows whose input `axis` is from `low` to `high`. They miss by `miss_ratio` times as predicted."""

    axis: int
    low: float
    high: float
    miss_ratio: float


@dataclass(frozen=True, eq=False, repr=False)
class Validation:
    """Made by `GaussianProcess.validate`. Each of the `targets` as predicted from all the other rows.

    `mean` and `variance` are those predictions, noise included, at the `inputs`.
    """

    targets: Floats
    mean: Floats
    variance: Floats
    inputs: Floats

    @property
    def residuals(self) -> Floats:
        """The misses in predicted standard deviations. A calibrated model's look standard normal."""
        return (self.targets - self.mean) / np.sqrt(self.variance)

    @property
    def rmse(self) -> float:
        """The root mean square miss, in the targets' units."""
        return float(np.sqrt(np.mean((self.targets - self.mean) ** 2)))

    @property
    def r_squared(self) -> float:
        """The share of the targets' variance that is predicted; NaN if they are all equal."""
        return 1 - self.rmse**2 / (float(self.targets.var()) or np.nan)

    @property
    def log_density(self) -> float:
        """The mean log density of a target under its prediction."""
        return float(-0.5 * np.mean(self.residuals**2 + np.log(2 * np.pi * self.variance)))

    @property
    def miss_ratio(self) -> float:
        """The residuals' root mean square: how many times wider the intervals should be."""
        return float(np.sqrt(np.mean(self.residuals**2)))

    def coverage(self, level: float = 0.95) -> float:
        """The share of the targets inside their central intervals of probability `level`."""
        return float(np.mean(np.abs(self.residuals) <= coverage_factor(level)))

    @property
    def outliers(self) -> list[int]:
        """The rows, worst first, that miss by more than any of this many should."""
        sizes = np.abs(self.residuals)
        count = np.count_nonzero(sizes > -special.ndtri(_FALSE_ALARM / 2 / len(sizes)))
        return np.argsort(-sizes, kind="stable")[:count].tolist()

    @property
    def _judged(self) -> NDArray[np.intp]:
        """A few wild rows are a finding of their own; many mean that the intervals are too narrow."""
        rows, outliers = len(self.targets), self.outliers
        return np.delete(np.arange(rows), outliers if len(outliers) <= max(1, rows // 10) else [])

    @property
    def uneven(self) -> Stretch | None:
        """The quarter of an input's rows whose misses differ most surely from the rest's, by an F test."""
        inputs, squares = self.inputs[self._judged], self.residuals[self._judged] ** 2
        count = min(_STRETCHES, len(squares) // _LEAST_IN_STRETCH)
        if count < 2 or not squares.all():
            return None
        found = []
        for axis, column in enumerate(inputs.T):
            places = np.searchsorted(np.quantile(column, np.arange(1, count) / count), column)
            for place in np.unique(places) if np.ptp(places) else ():
                own, rest = squares[places == place], squares[places != place]
                below = special.fdtr(len(own), len(rest), own.mean() / rest.mean())
                ratio, values = float(np.sqrt(own.mean())), column[places == place].tolist()
                if not 1 / _TOLERATED < ratio < _TOLERATED:
                    found.append((2 * min(below, 1 - below), Stretch(axis, min(values), max(values), ratio)))
        chance, stretch = min(found, default=(1.0, None))
        return stretch if chance * count * inputs.shape[1] < _FALSE_ALARM else None

    @property
    def verdict(self) -> FitVerdict:
        """The first of these findings that applies, each tested at 1 %.

        They are "too few rows" (under five), "overconfident" (a miss ratio above 1.25), "uneven", "outliers",
        "no skill" (under 5 % of the variance predicted), "underconfident" (a ratio below 0.8) and
        "calibrated".
        """
        if len(self.targets) < 5:
            return "too few rows"
        judged = self.residuals[self._judged]
        ratio = np.sqrt(np.mean(judged**2))
        most, least = np.sqrt(special.chdtri(len(judged), [_FALSE_ALARM, 1 - _FALSE_ALARM]) / len(judged))
        if ratio > max(most, _TOLERATED):
            return "overconfident"
        if self.uneven:
            return "uneven"
        if self.outliers:
            return "outliers"
        if self.r_squared < 0.05:
            return "no skill"
        return "underconfident" if ratio < min(least, 1 / _TOLERATED) else "calibrated"

    def __repr__(self) -> str:
        return (
            f"Validation({self.verdict}: {100 * self.coverage():.0f} % of {len(self.targets):,} rows in "
            f"their 95 % interval, misses {self.miss_ratio:.2g} times as predicted, RMSE {self.rmse:.3g})"
        )
