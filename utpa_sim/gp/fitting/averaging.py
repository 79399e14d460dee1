"""Averages a fit over the settings that the data allow, where those are estimates.

The settings' posterior is found by adaptive importance sampling (Cornuet et al., 2012) at fixed Sobol points.
"""

import math
from functools import cache
from typing import NamedTuple

import numpy as np
from scipy import special

from utpa_sim.engine import sobol
from utpa_sim.errors import UncertaintyError
from utpa_sim.gp.fitting.likelihood import ScaledRows, SearchSpace
from utpa_sim.gp.kernels.base import DataScale, Kernel
from utpa_sim.gp.posterior import factorise, inverse_factor, solve
from utpa_sim.support import Floats

_ROWS_PER_SETTING, _MOST_ROWS = 30, 200
_POINTS, _MOST_ROUNDS = 128, 8
_ENOUGH = 100  # effective samples
_FEW_ROWS = 50  # With more, the settings' posterior is narrow, and two rounds about its peak find it.
_CLIPPED = 12  # The largest weights are made equal, so that no one sample decides.
_TAILS = 4  # degrees of freedom of the priors and the proposals
_PRIOR_WIDTHS = {"variance": 1.5}  # of a setting's logarithm; 1 for the others
_NOISE_WIDTH = 2.5
_DOFS = np.arange(3, 201)  # from 3, so that a prediction has a variance


class Average(NamedTuple):
    """Equally likely settings. Their variances, times `gain`, give that of a Student's t with `dof`."""

    settings: list[tuple[Kernel, float]]
    dof: float
    gain: float


def matters(kernel: Kernel, rows: int) -> bool:
    """With many rows the settings are known too well for an average to be worth its time."""
    return rows <= min(_ROWS_PER_SETTING * (len(kernel.settings()) + 1), _MOST_ROWS)


class _SettingsPosterior:
    """Of θ, the logarithms of the kernel's settings and the noise. `shape` is each row's factor on it."""

    def __init__(self, space: SearchSpace, rows: ScaledRows, shape: Floats, level_variance: float) -> None:
        self.space, self.rows, self.shape, self.level_variance = space, rows, shape, level_variance
        typical = space.kernel.at_scale(DataScale(rows.inputs, space.mean_square, 1.0, None))
        self.peak = space.vector(space.kernel, space.noise)
        self.typical = space.vector(typical, 0.05 * float(np.var(rows.y)))
        names = [name for name, _ in typical.settings()]
        self.widths = np.array([*(_PRIOR_WIDTHS.get(name, 1.0) for name in names), _NOISE_WIDTH])

    def settings(self, theta: Floats) -> tuple[Kernel, float]:
        kernel, noise = self.space.unpack(theta.clip(-300, 300))
        return kernel + self.level_variance if self.level_variance else kernel, noise

    def _factor(self, theta: Floats) -> Floats:
        kernel, noise = self.settings(theta)
        return factorise(kernel, self.rows.inputs, noise * self.shape + self.rows.noise)[0]

    def at(self, theta: Floats) -> tuple[float, float]:
        """The log density, and the mean logarithm of the rows' leave-one-out variances."""
        try:
            factor = self._factor(theta)
        except UncertaintyError:
            return -math.inf, 0.0
        density = solve(factor, self.rows.y)[1]
        whitener = inverse_factor(factor)
        precisions = np.einsum("ij,ij->j", whitener, whitener)
        scores = (theta - self.typical) / self.widths
        density -= (_TAILS + 1) / 2 * np.log1p(scores[:-1] ** 2 / _TAILS).sum()
        if self.space.fit_noise:
            # Like Jeffreys's prior, σ² tr K⁻¹ is flat in log σ² but falls where the data could not see so
            # little noise. Its cube root gave the truest intervals in simulations.
            density += (theta[-1] + math.log(precisions @ self.shape)) / 3
            floor = math.log(1e-10 * self.space.mean_square)  # as in the search
            density -= 1e3 * max(floor - theta[-1], 0)
        else:  # θ's last entry is then unused, and only needs a proper prior.
            density -= (_TAILS + 1) / 2 * math.log1p(scores[-1] ** 2 / _TAILS)
        return density, -float(np.log(precisions).mean())

    def spread_at_peak(self) -> Floats:
        """The inverse of the Fisher information ½ tr(K⁻¹ ∂ᵢK K⁻¹ ∂ⱼK), with the priors' added."""
        whitener, step = inverse_factor(self._factor(self.peak)), 1e-4
        roots = [whitener @ self._factor(self.peak + move) for move in step * np.eye(len(self.peak))]
        slopes = np.array([(root @ root.T - np.eye(len(root))).ravel() / step for root in roots])
        return np.linalg.inv(slopes @ slopes.T / 2 + np.diag(self.widths**-2))


@cache
def _standard_points(dimensions: int) -> Floats:
    """For each round, rows of a standard multivariate t."""
    levels = sobol.level_stream(dimensions + 1, 0)(_POINTS * _MOST_ROUNDS)
    points = special.ndtri(levels[1:]) * np.sqrt(_TAILS / special.chdtri(_TAILS, levels[0]))
    return points.T.reshape(_MOST_ROUNDS, _POINTS, dimensions)


def _log_proposal(thetas: Floats, centre: Floats, root: Floats) -> Floats:
    distances = np.sum(np.linalg.solve(root, (thetas - centre).T) ** 2, axis=0)
    return -(_TAILS + len(centre)) / 2 * np.log1p(distances / _TAILS) - np.log(root.diagonal()).sum()


def _weighted_samples(posterior: _SettingsPosterior) -> tuple[Floats, Floats, Floats]:
    """Values of θ, their weights, and their rows' log variances."""
    spread = posterior.spread_at_peak()
    # With few rows the peak may be far from most of the probability, so the second round looks widely.
    starts = [(posterior.peak, spread), (posterior.typical, np.diag(posterior.widths**2))]
    rounds = _MOST_ROUNDS
    if len(posterior.rows.y) > _FEW_ROWS:
        starts, rounds = starts[:1], 2
    proposals: list[tuple[Floats, Floats]] = []
    found: list[tuple[float, float]] = []
    thetas = np.empty((0, len(spread)))
    for points in _standard_points(len(spread))[:rounds]:
        if starts:
            centre, covariance = starts.pop(0)
        proposals.append((centre, np.linalg.cholesky(covariance)))
        thetas = np.vstack((thetas, centre + points @ proposals[-1][1].T))
        found += map(posterior.at, thetas[-_POINTS:])
        densities, log_variances = np.array(found).T
        logs = densities - special.logsumexp([_log_proposal(thetas, *each) for each in proposals], axis=0)
        weights = special.softmax(np.minimum(logs, np.sort(logs)[-_CLIPPED]))
        if len(proposals) > 2 and 1 / (weights @ weights) > _ENOUGH:
            break
        centre = weights @ thetas
        covariance = (weights * (thetas - centre).T) @ (thetas - centre) + 0.1 * spread
    return thetas, weights, log_variances


def average(space: SearchSpace, rows: ScaledRows, shape: Floats, level_variance: float) -> Average:
    """`level_variance` is that of a constant that is added to the kernel, if the mean is an estimate too."""
    posterior = _SettingsPosterior(space, rows, shape, level_variance)
    thetas, weights, log_variances = _weighted_samples(posterior)
    count, order = 16 if len(rows.y) <= _FEW_ROWS else 8, np.argsort(log_variances)
    chosen = order[np.searchsorted(np.cumsum(weights[order]), (np.arange(count) + 0.5) / count)]

    # A Student's t is a Gaussian whose variance is s²ν/χ². Its logarithm has the variance ψ′(ν/2).
    log_variances -= weights @ log_variances
    dof = int(_DOFS[np.abs(special.polygamma(1, _DOFS / 2) - weights @ log_variances**2).argmin()])
    # The samples give the mean sd well, but not the mean variance, which lies far out in the tail.
    mean_sd = weights[weights > 0] @ np.exp(log_variances[weights > 0] / 2)
    variance = mean_sd**2 * special.poch((dof - 1) / 2, 0.5) ** 2 * 2 / (dof - 2)
    gain = float(variance / np.exp(log_variances[chosen]).mean())
    return Average([posterior.settings(theta) for theta in thetas[chosen]], dof, gain)
