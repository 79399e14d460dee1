"""Chooses hyperparameters from several fixed starts.

An exact GP maximises the marginal likelihood. A sparse one maximises the variational bound, over its
inducing points too.
"""

import math

import numpy as np

from utpa_sim.errors import UncertaintyError
from utpa_sim.gp.fitting.likelihood import (
    Progress,
    ScaledRows,
    SearchBox,
    SearchSpace,
    likelihood_and_gradient,
    maximise,
    part_of,
)
from utpa_sim.gp.fitting.sparse import SparseFit, choose_inducing
from utpa_sim.gp.kernels.base import DataScale, Kernel, column_spreads
from utpa_sim.gp.posterior import factorise, solve
from utpa_sim.support import Floats

# Starting length scales, in standard deviations of the input.
_LENGTHS = (0.6, 0.1, 0.012, 2.0, 0.25, 0.035)

_ROWS_PER_POINT = 24  # The bound is maximised on a random subset of the rows, of this size.
_LEAST_ROWS = 4000
_SPARSE_CALLS = 100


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


def subset(rows: ScaledRows, count: int) -> ScaledRows:
    """Scattered rows show the long length scales, and a patch of neighbours the short ones."""
    inputs = rows.inputs
    if len(inputs) <= count:
        return rows
    order = np.random.default_rng(0).permutation(len(inputs))
    distance = np.sum(((inputs - inputs[order[0]]) / (inputs.std(0) + 1e-300)) ** 2, 1)
    patch = np.argsort(distance, kind="stable")[: count // 4]
    return rows.take(np.sort(np.concatenate((patch, order[~np.isin(order, patch)][: count - len(patch)]))))


def _guesses(space: SearchSpace, rows: ScaledRows, period: float | None, count: int) -> list[Floats]:
    guesses = []
    for k in range(count):
        # Points lie further apart in more dimensions, so short length scales are of less use there.
        length = (_LENGTHS[k % len(_LENGTHS)] * 1.3 ** (k // len(_LENGTHS))) ** (1 / rows.inputs.shape[1])
        scale = DataScale(rows.inputs, space.mean_square, length, None if k % 4 == 3 else period)
        noise = min(0.1, length / 4) * (float(np.var(rows.y)) or space.mean_square)
        guesses.append(space.vector(space.kernel.at_scale(scale), noise))
    return guesses


def best_settings(
    space: SearchSpace,
    rows: ScaledRows,
    restarts: int,
    progress: Progress,
    search_rows: int = 400,
    final_rows: int = 2500,
) -> tuple[Kernel, float]:
    """Every start is optimised on `search_rows` of the rows, and the best of them on `final_rows`."""
    kernel, few, many = space.kernel, subset(rows, search_rows), subset(rows, final_rows)
    names = [name for name, _ in kernel.settings()]
    period = _strongest_period(*subset(rows, 2500)[:2]) if "period" in names else None
    starts = [space.vector(kernel, space.noise), *_guesses(space, rows, period, restarts)]
    box = space.box_about(kernel.at_scale(DataScale(rows.inputs, space.mean_square, 1.0, period)))

    def optimise(start: Floats, part: ScaledRows, budget: int, progress: Progress) -> Floats:
        def objective(theta: Floats) -> tuple[float, Floats]:
            value, gradient = likelihood_and_gradient(*space.unpack(theta), *part)
            gradient[-1] *= space.fit_noise
            return value, gradient

        tolerance = 1e-7 if len(part.y) > 400 else 1e-10
        return maximise(
            objective, start, box, rows=len(part.y), budget=budget, tolerance=tolerance, progress=progress
        )

    def likelihood(theta: Floats) -> float:
        candidate, noise = space.unpack(theta)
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
    return space.unpack(theta)


def best_sparse_settings(
    space: SearchSpace, rows: ScaledRows, inducing: int | Floats, restarts: int, progress: Progress
) -> tuple[Kernel, float, int | Floats]:
    """The kernel, the noise and the inducing points; or still their count, if fewer explain all the rows."""
    count = inducing if isinstance(inducing, int) else len(inducing)
    # The bound has many poor peaks, so it starts from an exact fit to a few rows.
    sizes = (400, 1000) if len(rows.y) > 10_000 else (200, 200)
    kernel, noise = best_settings(space, rows, restarts, part_of(progress, 0.0, 0.2), *sizes)
    if len(rows.y) > (most := max(_LEAST_ROWS, _ROWS_PER_POINT * count)):
        rows = rows.take(np.random.default_rng(0).choice(len(rows.y), most, replace=False))
    theta, box = space.vector(kernel, noise), space.box_about(kernel)

    def fit(theta: Floats, points: Floats) -> SparseFit:
        kernel, noise = space.unpack(theta)
        return SparseFit(kernel, points, rows.inputs, rows.y, noise + rows.noise)

    def optimise(theta: Floats, points: Floats, budget: int, progress: Progress) -> tuple[Floats, Floats]:
        def objective(vector: Floats) -> tuple[float, Floats]:
            sparse = fit(vector[: len(theta)], vector[len(theta) :].reshape(points.shape))
            by_settings, by_noise, by_points = sparse.gradients()
            by_log_noise = space.fit_noise * by_noise * np.exp(vector[len(theta) - 1])
            return sparse.bound, np.concatenate((by_settings, [by_log_noise], by_points.ravel()))

        free, stretch = np.full(points.size, np.inf), _stretch(rows.inputs, len(points))
        whole = SearchBox(
            np.append(box.low, -free), np.append(box.high, free), np.append(box.stretch, stretch)
        )
        start = np.append(theta, points)
        best = maximise(
            objective, start, whole, rows=len(rows.y), budget=budget, tolerance=1e-7, progress=progress
        )
        return best[: len(theta)], best[len(theta) :].reshape(points.shape)

    def best_points(theta: Floats, current: int | Floats) -> Floats:
        chosen = choose_inducing(space.unpack(theta)[0], rows.inputs, count)
        if isinstance(current, int) or len(chosen) < count:
            return chosen
        return max(current, chosen, key=lambda points: fit(theta, points).bound)

    # New length scales may call for other points, or for more of them.
    for budget, start, end in ((_SPARSE_CALLS // 5, 0.2, 0.36), (_SPARSE_CALLS * 4 // 5, 0.36, 1.0)):
        theta, inducing = optimise(theta, best_points(theta, inducing), budget, part_of(progress, start, end))
    assert not isinstance(inducing, int)
    return *space.unpack(theta), inducing if len(inducing) == count else count


def _stretch(inputs: Floats, count: int) -> Floats:
    """One point bears on a small share of the rows, so the search takes longer steps with it."""
    spacing = column_spreads(inputs) * count ** (-1 / inputs.shape[1])
    return np.tile(1 / (spacing * np.sqrt(count)), count)
