"""Chooses hyperparameters by the marginal likelihood, deterministically."""

import math
from collections.abc import Callable
from contextlib import suppress
from dataclasses import replace
from typing import Any

import numpy as np
from scipy.linalg import lapack

from utpa_sim.errors import UncertaintyError
from utpa_sim.gp.kernel_algebra import Constant, Kernel, Pair, Product
from utpa_sim.gp.kernels import Linear, Periodic, Stationary
from utpa_sim.gp.posterior import factorise, row_blocks, solve
from utpa_sim.support import Floats

_SEARCH_ROWS = 400  # every start is climbed on this many rows
_FINAL_ROWS = 2500  # and the best of them on this many
# Starting length scales, in standard deviations of the input.
_LENGTHS = (0.6, 0.1, 0.012, 2.0, 0.25, 0.035)


def likelihood_and_gradient(kernel: Kernel, noise: float, inputs: Floats, y: Floats) -> tuple[float, Floats]:
    """The gradient is by the logarithm of each setting, the noise last: ½ tr((ααᵀ − K⁻¹) ∂K)."""
    factor, _ = factorise(kernel, inputs, noise)
    weights, value = solve(factor, y)
    inverse = lapack.dpotri(factor, lower=True, overwrite_c=True)[0].T
    gradient = np.zeros(len(kernel.settings()))
    for rows in row_blocks(len(y)):
        # Only the upper triangle is visited, so the diagonal counts half.
        block = np.outer(weights[rows], weights[rows.start :]) - inverse[rows, rows.start :]
        square = block[:, : len(block)]
        square *= np.triu(np.ones(square.shape)) - 0.5 * np.eye(len(block))
        gradient += kernel.gradient(inputs[rows], inputs[rows.start :], block)
    return value, np.append(gradient, 0.5 * noise * (weights @ weights - np.trace(inverse)))


def _strongest_period(inputs: Floats, y: Floats) -> float | None:
    from scipy.signal import lombscargle

    x = inputs[:, 0] - inputs[:, 0].mean()
    distinct = len(np.unique(x))
    if inputs.shape[1] > 1 or distinct < 8:
        return None
    rest = y - np.polynomial.Polynomial.fit(x, y, 2)(x)
    cycles = np.linspace(1.5, min(distinct / 2, 400), min(4 * distinct, 3200))
    power = np.concatenate(
        [lombscargle(x, rest, 2 * np.pi * part / np.ptp(x)) for part in np.array_split(cycles, 8)]
    )
    return float(np.ptp(x) / cycles[np.nanargmax(power)])


def _at_data_scale(
    kernel: Any, inputs: Floats, variance: float, length: float, period: float | None
) -> Kernel:
    """The same family, with settings of the size that the data suggest."""
    if isinstance(kernel, Pair):
        if isinstance(kernel, Product) and Periodic in (type(kernel.left), type(kernel.right)):
            length = 4.0  # the other factor is an envelope, which must span many periods
        left = _at_data_scale(kernel.left, inputs, variance, length, period)
        # Equal parts of a sum would climb in step for ever, so the second starts finer and weaker.
        variance, length = (1.0, 2 * length) if isinstance(kernel, Product) else (variance / 4, length / 4)
        return type(kernel)(left, _at_data_scale(kernel.right, inputs, variance, length, period))
    if isinstance(kernel, Stationary):
        spreads = inputs.std(0) * math.sqrt(inputs.shape[1])
        spreads = np.where(spreads > 0, spreads, spreads.max() or 1.0)
        lengths = spreads if isinstance(kernel.lengthscale, tuple) else math.sqrt(np.mean(spreads**2))
        return replace(kernel, variance=variance, lengthscale=length * lengths)  # type: ignore[type-var]
    if isinstance(kernel, Periodic):
        return Periodic(variance, 1.0, period or kernel.period)
    if isinstance(kernel, Linear):
        return replace(kernel, variance=variance / (np.mean(np.sum((inputs - kernel.offset) ** 2, 1)) or 1.0))
    return Constant(variance) if isinstance(kernel, Constant) else kernel


def _subset(inputs: Floats, count: int) -> Any:
    """Scattered rows show the long length scales, and a patch of neighbours the short ones."""
    if len(inputs) <= count:
        return np.arange(len(inputs))
    order = np.random.default_rng(0).permutation(len(inputs))
    distance = np.sum(((inputs - inputs[order[0]]) / (inputs.std(0) + 1e-300)) ** 2, 1)
    patch = np.argsort(distance, kind="stable")[: count // 4]
    return np.sort(np.concatenate((patch, order[~np.isin(order, patch)][: count - len(patch)])))


def best_settings(
    kernel: Kernel,
    noise: float,
    inputs: Floats,
    y: Floats,
    fit_noise: bool,
    restarts: int,
    progress: Callable[[float], Any],
) -> tuple[Kernel, float]:
    from scipy.optimize import minimize

    size = float(np.mean(y**2)) or 1.0
    few, many = _subset(inputs, _SEARCH_ROWS), _subset(inputs, _FINAL_ROWS)
    periodic = any(name == "period" for name, _ in kernel.settings())
    period = _strongest_period(inputs[many], y[many]) if periodic else None

    def vector(kernel: Kernel, noise: float) -> Floats:
        return np.log([*(value for _, value in kernel.settings()), max(noise, 1e-10 * size)])

    def unpack(theta: Floats) -> tuple[Kernel, float]:
        return kernel.with_settings(np.exp(theta[:-1])), math.exp(theta[-1]) if fit_noise else noise

    starts = [vector(kernel, noise)]
    for k in range(restarts):
        # Points lie further apart in more dimensions, so short length scales are of less use there.
        length = (_LENGTHS[k % len(_LENGTHS)] * 1.3 ** (k // len(_LENGTHS))) ** (1 / inputs.shape[1])
        guess = _at_data_scale(kernel, inputs, size, length, None if k % 4 == 3 else period)
        starts.append(vector(guess, min(0.1, length / 4) * (float(np.var(y)) or size)))
    typical = vector(_at_data_scale(kernel, inputs, size, 1.0, period), size)
    low, high = np.minimum(typical - 14, starts[0]), np.maximum(typical + 12, starts[0])
    low[-1] = math.log(1e-10 * size)
    # The likelihood is far sharper in a period than in anything else; the search sees it stretched.
    stretch = np.array([100.0 if name == "period" else 1.0 for name, _ in [*kernel.settings(), ("noise", 0)]])

    def climb(theta: Floats, rows: Any, budget: int, span: tuple[float, float]) -> Floats:
        best, calls = (-math.inf, theta), 0

        def loss(stretched: Floats) -> tuple[float, Floats]:
            nonlocal best, calls
            if calls == budget:
                raise StopIteration
            calls += 1
            progress(span[0] + (span[1] - span[0]) * calls / (budget + 1))
            try:
                value, gradient = likelihood_and_gradient(*unpack(stretched / stretch), inputs[rows], y[rows])
            except UncertaintyError:
                return 1e10, np.zeros(len(stretched))
            if value > best[0]:
                best = value, stretched / stretch
            gradient[-1] *= fit_noise
            return -value / len(rows), -gradient / stretch / len(rows)

        bounds = list(zip(low * stretch, high * stretch, strict=True))
        options = {"ftol": 1e-7 if len(rows) > _SEARCH_ROWS else 1e-10, "gtol": 1e-6, "maxcor": 25}
        with suppress(StopIteration):
            minimize(
                loss,
                np.clip(theta, low, high) * stretch,
                jac=True,
                method="L-BFGS-B",
                bounds=bounds,
                options=options,
            )
        return best[1]

    def likelihood(theta: Floats) -> float:
        candidate, variance = unpack(theta)
        try:
            return solve(factorise(candidate, inputs[many], variance)[0], y[many])[1]
        except UncertaintyError:
            return -math.inf

    share = 1.0 if len(many) == len(few) else 0.3
    marks = np.linspace(0, share, len(starts) + 1).tolist()
    budget = 60 if len(few) > 200 else 150
    peaks = [climb(start, few, budget, (marks[k], marks[k + 1])) for k, start in enumerate(starts)]
    theta = max([*peaks, starts[0]], key=likelihood)
    if share < 1:
        # More rows may resolve detail that the search took for noise, which is a peak of its own.
        finer = np.log([*(0.6 if name == "lengthscale" else 1 for name, _ in kernel.settings()), 0.3])
        theta = max([theta + k * finer for k in range(3)], key=likelihood)
        theta = climb(theta, many, int(np.clip(16 * (2000 / len(many)) ** 2.5, 12, 100)), (share, 1.0))
    progress(1.0)
    return unpack(theta)
