"""The numbers that the joined figure draws. The page and the live channel both send these."""

import math
from typing import Any

import numpy as np

from uncertainty_lab.gp import results
from uncertainty_lab.gp.bench import Bench
from uncertainty_lab.ui import charts
from utpa_sim.studies import Outcome, report

Range = tuple[float, float]
_RAYS = 15
_LEVELS = 10_000


def _short(values: Any, extent: float) -> list[Any]:
    """Digits finer than a pixel would only slow the message down."""
    return np.round(values, 5 - int(np.log10(extent or 1.0))).tolist()


def _histogram(density: Any, edges: Any, peak: float) -> dict[str, Any]:
    """Equal bins between two ends. Whole numbers are the quickest to write."""
    return {"ends": [edges[0], edges[-1]], "density": np.rint(_LEVELS * density / peak).astype(int).tolist()}


def _input(bench: Bench, extent: float) -> dict[str, Any]:
    shape, marginal = bench.study.inputs[bench.axis], bench.study.marginal(bench.axis)
    if shape.family == "fixed":
        density, edges = np.ones(1), shape.mean + extent * np.array([-0.002, 0.002])
    else:
        density, edges = marginal.histogram(
            report.bin_edges(marginal, 30 if shape.family == "samples" else 120)
        )
    return {
        "centre": shape.mean,
        "spread": shape.sd,
        "known": shape.family == "fixed",
        **_histogram(density, edges, density.max() or 1.0),
        "smooth": shape.family not in ("samples", "fixed"),
        "rays": np.unique(marginal.ppf((np.arange(_RAYS) + 0.5) / _RAYS)).tolist(),
    }


def _size(outcome: Outcome) -> str:
    name = {"utpa": "r", "monte_carlo": "n"}.get(outcome.method)
    return f"{name} = {outcome.options[name]:,}" if name else ""


def _error(outcome: Outcome) -> str:
    if outcome.method == "quadrature":
        return ""
    return "…" if math.isnan(outcome.error) else f"{outcome.error:.2g}"


def _outputs(outcomes: dict[str, Outcome], window: Range, extent: float) -> list[dict[str, Any]]:
    bins = np.clip(round(70 * (window[1] - window[0]) / extent), 20, 200)
    binned = charts.binned(results.distributions(outcomes), int(bins))
    peak = max(density.max() for density, _ in binned.values()) or 1.0
    return [
        {
            "name": report.TITLES[method],
            "size": _size(outcomes[method]),
            **charts.LOOKS[method]._asdict(),
            **_histogram(density, edges, peak),
            "error": _error(outcomes[method]),
            "time": report.duration(outcomes[method].seconds),
        }
        for method, (density, edges) in binned.items()
    ]


def points(bench: Bench) -> list[list[float]]:
    data = bench.study.data
    return data.values[data.rows_to_draw()][:, [bench.axis, -1]].tolist()


def bars(bench: Bench) -> list[list[float]]:
    """Each point's sd across and up, if the table has any."""
    data = bench.study.data
    return [] if data.sds is None else data.sds[data.rows_to_draw()][:, [bench.axis, -1]].tolist()


def curves(
    bench: Bench, outcomes: dict[str, Outcome], axes: tuple[Range, Range] | None = None, steps: int = 360
) -> dict[str, Any]:
    """The model, the input and the outputs, on `axes` or else on ranges that hold them all."""
    study, axis, truth = bench.study, bench.axis, outcomes["quadrature"].distribution
    left, right = axes[0] if axes else bench.view_range()
    grid = np.linspace(left, right, steps)
    mean, sd = study.band(axis, grid)
    paths = study.model.sample_paths(study.along(axis, grid), bench.paths) if bench.paths else np.empty(0)
    window = report.window(truth)
    heights = np.concatenate([mean - 2 * sd, mean + 2 * sd, study.data.targets, window])
    height = float(np.ptp(heights))
    return {
        "mean": _short(mean, height),
        "sd": _short(sd, height),
        "paths": _short(paths, height),
        "xRange": [left, right],
        "yRange": axes[1] if axes else [heights.min() - 0.04 * height, heights.max() + 0.04 * height],
        "description": f"The input passes through the Gaussian process and gives an output with mean "
        f"{truth.mean():.6g} and sd {truth.std():.3g}.",
        "input": _input(bench, right - left),
        "outputs": _outputs(outcomes, window, height),
    }
