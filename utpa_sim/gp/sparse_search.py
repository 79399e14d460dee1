"""Chooses a sparse GP's hyperparameters and inducing points together, by the variational bound."""

import numpy as np

from utpa_sim.gp.kernel_base import Kernel
from utpa_sim.gp.likelihood import Box, Progress, Rows, Settings, maximise, part_of
from utpa_sim.gp.search import best_settings
from utpa_sim.gp.sparse import SparseFit, choose_inducing
from utpa_sim.support import Floats

_ROWS_PER_POINT = 24  # The bound is maximised on a random subset of the rows, of this size.
_LEAST_ROWS = 4000
_BUDGET = 100


def best_sparse_settings(
    settings: Settings, rows: Rows, inducing: int | Floats, restarts: int, progress: Progress
) -> tuple[Kernel, float, int | Floats]:
    """The last result stays a count where fewer points explain all the rows, wherever they lie."""
    count = inducing if isinstance(inducing, int) else len(inducing)
    # The bound has many poor peaks, so it starts from an exact fit to a few rows.
    sizes = (400, 1000) if len(rows.y) > 10_000 else (200, 200)
    kernel, noise = best_settings(settings, rows, restarts, part_of(progress, 0.0, 0.2), *sizes)
    if len(rows.y) > (most := max(_LEAST_ROWS, _ROWS_PER_POINT * count)):
        rows = rows.take(np.random.default_rng(0).choice(len(rows.y), most, replace=False))
    theta, box = settings.vector(kernel, noise), settings.box_about(kernel)

    def fit(theta: Floats, points: Floats) -> SparseFit:
        kernel, noise = settings.unpack(theta)
        return SparseFit(kernel, points, rows.inputs, rows.y, noise + rows.noise)

    def optimise(theta: Floats, points: Floats, budget: int, progress: Progress) -> tuple[Floats, Floats]:
        def objective(vector: Floats) -> tuple[float, Floats]:
            sparse = fit(vector[: len(theta)], vector[len(theta) :].reshape(points.shape))
            by_settings, by_noise, by_points = sparse.gradients()
            by_log_noise = settings.fit_noise * by_noise * np.exp(vector[len(theta) - 1])
            return sparse.bound, np.concatenate((by_settings, [by_log_noise], by_points.ravel()))

        free, stretch = np.full(points.size, np.inf), _stretch(rows.inputs, len(points))
        whole = Box(np.append(box.low, -free), np.append(box.high, free), np.append(box.stretch, stretch))
        start = np.append(theta, points)
        best = maximise(
            objective, start, whole, rows=len(rows.y), budget=budget, tolerance=1e-7, progress=progress
        )
        return best[: len(theta)], best[len(theta) :].reshape(points.shape)

    def best_points(theta: Floats, present: int | Floats) -> Floats:
        chosen = choose_inducing(settings.unpack(theta)[0], rows.inputs, count)
        if isinstance(present, int) or len(chosen) < count:
            return chosen
        return max(present, chosen, key=lambda points: fit(theta, points).bound)

    # New length scales may call for other points, or for more of them.
    for budget, start, end in ((_BUDGET // 5, 0.2, 0.36), (_BUDGET * 4 // 5, 0.36, 1.0)):
        theta, inducing = optimise(theta, best_points(theta, inducing), budget, part_of(progress, start, end))
    assert not isinstance(inducing, int)
    return *settings.unpack(theta), inducing if len(inducing) == count else count


def _stretch(inputs: Floats, count: int) -> Floats:
    """One point bears on a small share of the rows, so the search takes longer steps with it."""
    spreads = np.where(np.ptp(inputs, axis=0) > 0, inputs.std(axis=0), 1.0)
    spacing = spreads * count ** (-1 / inputs.shape[1])
    return np.tile(1 / (spacing * np.sqrt(count)), count)
