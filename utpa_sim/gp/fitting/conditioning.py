"""From training rows to a posterior: the targets' scale, each row's noise, and an exact or sparse solve."""

import math
from collections.abc import Callable
from dataclasses import dataclass, replace
from typing import Literal, NamedTuple

import numpy as np

from utpa_sim.errors import UncertaintyError
from utpa_sim.gp.fitting import averaging
from utpa_sim.gp.fitting.likelihood import ScaledRows, SearchSpace
from utpa_sim.gp.fitting.search import mean_square
from utpa_sim.gp.fitting.sparse import SparseFit, choose_inducing, column_blocks
from utpa_sim.gp.kernels.base import Kernel
from utpa_sim.gp.observations import Observations
from utpa_sim.gp.posterior import (
    AveragedPosterior,
    GpPosterior,
    NoiseProfile,
    PriorMean,
    factorise,
    inverse_factor,
    noise_factors,
    prior_mean,
    range_of,
    solve,
)
from utpa_sim.support import Floats, finite_array

_MOST_ROUNDS = 8  # of turning the inputs' errors into noise
_MOST_ROWS_FOR_EXACT_SLOPES = 2000  # Each round is a whole fit, and the slopes need only be rough.
_LEVEL_VARIANCE = 10.0  # the prior of standardised targets' mean: wide beside their variance of 1

Estimated = Literal["kernel", "all"] | None


class Prior(NamedTuple):
    """The settings of a `GaussianProcess` that say what is assumed before the data."""

    kernel: Kernel
    noise_variance: float
    mean: PriorMean
    normalize: bool
    estimated: Estimated = None
    noise_profile: NoiseProfile = ()


@dataclass(frozen=True, eq=False)
class Fit:
    """A posterior and what it was solved from. `residuals` and `row_noise` are in the kernel's units."""

    data: Observations
    prior: Prior
    posterior: GpPosterior
    residuals: Floats
    row_noise: Floats  # what the error bars and the noise's profile add to `noise_variance`
    jitter: float
    log_likelihood: float
    is_sparse: bool


def scaled_rows(data: Observations, prior: Prior, inducing: Floats | None) -> tuple[ScaledRows, float, float]:
    """The rows in the kernel's units, with the noise that their error bars add; then the shift and scale."""
    (kernel, noise_variance, mean, normalize, _, profile), x = prior, np.ascontiguousarray(data.inputs)
    residuals = finite_array("the prior mean", data.targets - prior_mean(mean, x))
    shift, scale = _standardising(residuals) if normalize else (0.0, 1.0)
    residuals = (residuals - shift) / scale
    row_noise = noise_variance * (noise_factors(profile, x) - 1)
    if data.target_sd is not None:
        row_noise += _squared("target_sd", data.target_sd / scale)
    if data.input_sd is None:
        return ScaledRows(x, residuals, row_noise), shift, scale
    if inducing is None and len(x) > _MOST_ROWS_FOR_EXACT_SLOPES:
        inducing = choose_inducing(kernel, x, _MOST_ROWS_FOR_EXACT_SLOPES // 2)
    basis, other_noise = x if inducing is None else inducing, noise_variance + row_noise

    def curve_for(input_noise: Floats) -> Callable[[Floats], Floats]:
        if inducing is None:
            weights = solve(factorise(kernel, x, other_noise + input_noise)[0], residuals)[0]
        else:
            weights = SparseFit(kernel, inducing, x, residuals, other_noise + input_noise).weights

        def curve(points: Floats) -> Floats:
            blocks = column_blocks(len(points), len(basis))
            fitted = np.concatenate([weights @ kernel.between(basis, points[rows]) for rows in blocks])
            return fitted + prior_mean(mean, points) / scale

        return curve

    input_noise = _input_noise(x, data.input_sd, float(np.std(data.targets / scale)), other_noise, curve_for)
    return ScaledRows(x, residuals, row_noise + input_noise), shift, scale


def condition(data: Observations, prior: Prior, inducing: Floats | None) -> Fit:
    (x, residuals, row_noise), shift, scale = scaled_rows(data, prior, inducing)
    kernel, noise_variance, mean = prior[:3]
    if inducing is None:
        factor, jitter = factorise(kernel, x, noise_variance + row_noise)
        weights, log_likelihood = solve(factor, residuals)
        basis, whitener = x, inverse_factor(factor)
    else:
        sparse = SparseFit(kernel, inducing, x, residuals, noise_variance + row_noise)
        basis, weights, whitener = inducing, sparse.weights, sparse.whitener()
        jitter, log_likelihood = sparse.jitter, sparse.bound
    posterior = GpPosterior(
        kernel, basis, weights, whitener, noise_variance, range_of(x), mean, shift, scale, data.input_names
    )
    posterior = replace(posterior, noise_profile=prior.noise_profile)
    if prior.estimated and inducing is None and averaging.matters(kernel, len(x)):
        posterior = _averaged(posterior, prior, ScaledRows(x, residuals, row_noise))
    log_likelihood -= len(x) * math.log(scale)
    return Fit(data, prior, posterior, residuals, row_noise, jitter, log_likelihood, inducing is not None)


def _averaged(likeliest: GpPosterior, prior: Prior, rows: ScaledRows) -> AveragedPosterior:
    shape = noise_factors(prior.noise_profile, rows.inputs)
    rows = rows._replace(noise=rows.noise - prior.noise_variance * (shape - 1))
    space = SearchSpace(prior.kernel, prior.noise_variance, prior.estimated == "all", mean_square(rows.y))
    settings, dof, gain = averaging.average(space, rows, shape, _LEVEL_VARIANCE * prior.normalize)
    parts = []
    for kernel, noise in settings:
        factor = factorise(kernel, rows.inputs, noise * shape + rows.noise)[0]
        # The gain goes into the scale and out of the weights, so that the mean stays.
        weights, scale = solve(factor, rows.y)[0] / math.sqrt(gain), likeliest.scale * math.sqrt(gain)
        part = replace(
            likeliest, kernel=kernel, weights=weights, whitener=inverse_factor(factor), scale=scale
        )
        parts.append(replace(part, noise_variance=noise if space.fit_noise else noise / gain))
    return replace(AveragedPosterior(**vars(likeliest)), parts=tuple(parts), dof=dof)


def _standardising(residuals: Floats) -> tuple[float, float]:
    width = float(residuals.max()) - float(residuals.min())
    if width and not 1e-150 < width < 1e150:
        raise UncertaintyError(
            f"the targets span {width:.2g}, and a variance of that size cannot be held in floating point: "
            "give them in other units"
        )
    return float(residuals.mean()), float(residuals.std()) if width else 1.0


def _squared(name: str, sds: Floats) -> Floats:
    if sds.max() > 1e150:
        raise UncertaintyError(f"{name} is too large beside the data for its square to be held")
    return sds**2


def _input_noise(
    inputs: Floats,
    input_sd: Floats,
    target_spread: float,
    other_noise: Floats | float,
    curve_for: Callable[[Floats], Callable[[Floats], Floats]],
) -> Floats:
    """The scatter that each row's input error causes in its target (McHutchon and Rasmussen, 2011).

    It follows the curve's slope, and the curve follows the noise, so the two are found in turn.
    """
    # Starting from no noise, the first curve would overfit the scatter and its slopes would mean nothing.
    spreads = np.where(np.ptp(inputs, axis=0) > 0, inputs.std(axis=0), np.inf)
    noise = _squared("input_sd", target_spread * input_sd / spreads).sum(axis=1)
    for _ in range(_MOST_ROUNDS):
        before, noise = noise, _variance_about(curve_for(noise), inputs, input_sd)
        if np.sum(np.abs(noise - before)) <= 0.01 * np.sum(noise + other_noise):
            break
    return noise


def _variance_about(curve: Callable[[Floats], Floats], inputs: Floats, input_sd: Floats) -> Floats:
    """Σ (slope · sd)² + ½ (curvature · sd²)² over the inputs, by the three-point Gauss–Hermite rule."""
    centre, variance = curve(inputs), np.zeros(len(inputs))
    for axis in np.flatnonzero(input_sd.any(axis=0)):
        step = np.zeros(inputs.shape)
        step[:, axis] = math.sqrt(3) * input_sd[:, axis]
        above, below = curve(inputs + step), curve(inputs - step)
        variance += (above - below) ** 2 / 12 + (above + below - 2 * centre) ** 2 / 18
    return finite_array("the curve beside the inputs", variance)
