"""Chooses an exact GP's hyperparameters by the marginal likelihood, from several fixed starts."""

import math

import numpy as np

from utpa_sim.errors import UncertaintyError
from utpa_sim.gp.kernel_base import DataScale, Kernel
from utpa_sim.gp.likelihood import Progress, Rows, Settings, likelihood_and_gradient, maximise, part_of
from utpa_sim.gp.posterior import factorise, solve
from utpa_sim.support import Floats

# Starting length scales, in standard deviations of the input.
_LENGTHS = (0.6, 0.1, 0.012, 2.0, 0.25, 0.035)


def mean_square(y: Floats) -> float:
    if (largest := float(np.abs(y).max())) and not 1e-70 < largest < 1e70:
        raise UncertaintyError(
            f"the targets are near {largest:.1g}, too far from 1 for a kernel's variance: "
            "give them in other units, or set normalize=True"
        )
    return float(np.mean(y**2)) or 1.0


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


def _subset(rows: Rows, count: int) -> Rows:
    """Scattered rows show the long length scales, and a patch of neighbours the short ones."""
    inputs = rows.inputs
    if len(inputs) <= count:
        return rows
    order = np.random.default_rng(0).permutation(len(inputs))
    distance = np.sum(((inputs - inputs[order[0]]) / (inputs.std(0) + 1e-300)) ** 2, 1)
    patch = np.argsort(distance, kind="stable")[: count // 4]
    return rows.take(np.sort(np.concatenate((patch, order[~np.isin(order, patch)][: count - len(patch)]))))


def _guesses(settings: Settings, rows: Rows, period: float | None, count: int) -> list[Floats]:
    guesses = []
    for k in range(count):
        # Points lie further apart in more dimensions, so short length scales are of less use there.
        length = (_LENGTHS[k % len(_LENGTHS)] * 1.3 ** (k // len(_LENGTHS))) ** (1 / rows.inputs.shape[1])
        scale = DataScale(rows.inputs, settings.mean_square, length, None if k % 4 == 3 else period)
        noise = min(0.1, length / 4) * (float(np.var(rows.y)) or settings.mean_square)
        guesses.append(settings.vector(settings.kernel.at_scale(scale), noise))
    return guesses


def best_settings(
    settings: Settings,
    rows: Rows,
    restarts: int,
    progress: Progress,
    search_rows: int = 400,
    final_rows: int = 2500,
) -> tuple[Kernel, float]:
    """Every start is optimised on `search_rows` of the rows, and the best of them on `final_rows`."""
    kernel, few, many = settings.kernel, _subset(rows, search_rows), _subset(rows, final_rows)
    names = [name for name, _ in kernel.settings()]
    period = _strongest_period(*_subset(rows, 2500)[:2]) if "period" in names else None
    starts = [settings.vector(kernel, settings.noise), *_guesses(settings, rows, period, restarts)]
    box = settings.box_about(kernel.at_scale(DataScale(rows.inputs, settings.mean_square, 1.0, period)))

    def optimise(start: Floats, part: Rows, budget: int, progress: Progress) -> Floats:
        def objective(theta: Floats) -> tuple[float, Floats]:
            value, gradient = likelihood_and_gradient(*settings.unpack(theta), *part)
            gradient[-1] *= settings.fit_noise
            return value, gradient

        tolerance = 1e-7 if len(part.y) > 400 else 1e-10
        return maximise(
            objective, start, box, rows=len(part.y), budget=budget, tolerance=tolerance, progress=progress
        )

    def likelihood(theta: Floats) -> float:
        candidate, noise = settings.unpack(theta)
        try:
            return solve(factorise(candidate, many.inputs, noise + many.noise)[0], many.y)[1]
        except UncertaintyError:
            return -math.inf

    share = 1.0 if len(many.y) == len(few.y) else 0.3
    marks = np.linspace(0, share, len(starts) + 1).tolist()
    budget = 60 if len(rows.y) > 200 else 150
    peaks = [
        optimise(start, few, budget, part_of(progress, *marks[k : k + 2])) for k, start in enumerate(starts)
    ]
    theta = max([*peaks, starts[0]], key=likelihood)
    if share < 1:
        # More rows may resolve detail that the search took for noise, which is a peak of its own.
        finer = np.log([*(0.6 if name == "lengthscale" else 1 for name in names), 0.3])
        theta = max([theta + k * finer for k in range(3)], key=likelihood)
        budget = int(np.clip(16 * (2000 / len(many.y)) ** 2.5, 12, 100))
        theta = optimise(theta, many, budget, part_of(progress, share, 1.0))
    return settings.unpack(theta)
