"""`score`: proper scores and interval coverage for any predictor."""

import math
from collections import defaultdict
from collections.abc import Sequence
from typing import TYPE_CHECKING, Any

import numpy as np
import torch
from torch import Tensor

from lrd.distributions.calibration import require_level
from lrd.errors import LrdError, require_count
from lrd.scoring import rules
from lrd.scoring.forecasts import LEVELS, Forecast, coverage
from lrd.scoring.pairing import Pairing
from lrd.scoring.regions import box_shapes, random_regions

if TYPE_CHECKING:
    from matplotlib.figure import Figure

_REGIONS_OF_EACH_SIZE = 16


class Scores(dict[str, Any]):
    """The dictionary that `score` returns."""

    def __missing__(self, name: str) -> Any:
        if name == "nll":
            raise KeyError(
                "there is no nll: samples and singular covariances have no density, and only a Gaussian's "
                "can leave out missing entries"
            )
        raise KeyError(f"there is no score {name!r}; there are {', '.join(self)}")

    def plot(self) -> "Figure":
        """The reliability plot: how often intervals held against how often they should, by region size."""
        from lrd.scoring.reliability import reliability_plot  # Matplotlib is slow to import

        return reliability_plot(self["coverage"], self["region_coverage"])


@torch.no_grad()
def score(
    prediction: Any,
    target: Any,
    *,
    shape: Sequence[int] | None = None,
    levels: Sequence[float] = LEVELS,
    fair: bool = False,
    seed: int = 0,
) -> Scores:
    """Rate a prediction against the truth. Each score is a mean over the examples, and lower is better.

    Args:
        prediction: a torch distribution, an `Uncertainty`, a batch or list of either, or (n, ...) samples.
            Of an `Uncertainty`, its `distribution` and its own intervals are rated.
        target: one output, or one for each example. NaN and masked entries are left out.
        shape: one output's shape, if the target is flat, or if samples are of several examples.
        levels: those of the central intervals whose coverage is counted.
        fair: score the distribution that the samples come from, and not the n samples themselves.
            Levels above (n − 1) / (n + 1) are then left out, as n samples do not reach them.
        seed: for the regions, and for the draws behind a distribution's energy and variogram scores.

    Returns:
        "nll" (nats an example), "crps", "energy", "variogram", "sparsification" and "rmse"; "coverage",
        {level: share of entries}; and "region_coverage", {entries in a box: {level: share of box means}}.
    """
    require_count("seed", seed)
    levels = [float(level) for level in np.atleast_1d(levels)]
    for level in levels:
        require_level(level)
    generator, rng = torch.Generator().manual_seed(seed), np.random.default_rng(seed)
    rows: list[dict[str, Any]] = []
    held, widest = defaultdict(list), 1.0
    for forecast, truth in Pairing(shape, fair, generator).pairs(prediction, target):
        if not truth.isnan().all():
            widest = min(widest, forecast.widest_level)
            # The draws' noise averages out over the examples, so later ones need fewer.
            rows.append(_scores_of(forecast, truth.flatten(), 1 / (1 + len(rows)), generator))
            for size, shares in _coverage_of(forecast, truth, levels, rng).items():
                held[size].append(shares)
    if not rows:
        raise LrdError("the target has no entry that is not missing")

    names = [name for name in rows[0] if all(row[name] is not None for row in rows)]
    scores = Scores({name: float(np.mean([row[name] for row in rows])) for name in names})
    scores["rmse"] = math.sqrt(scores.pop("mse"))
    by_size = {
        size: {
            p: float(share) for p, share in zip(levels, np.mean(held[size], 0), strict=True) if p <= widest
        }
        for size in sorted(held)
    }
    scores.update(coverage=by_size.pop(1), region_coverage=by_size, examples=len(rows))
    return scores


def _scores_of(
    forecast: Forecast, truth: Tensor, effort: float, generator: torch.Generator
) -> dict[str, Any]:
    known = ~truth.isnan()
    errors, energies, variograms = (truth - forecast.mean)[known], [], []
    for entries, samples in forecast.draws(known.nonzero()[:, 0], effort):
        # A subset's scores are scaled up to all the entries, and to all their pairs.
        energy = rules.energy_score(samples, truth[entries], forecast.fair)
        energies.append(energy * math.sqrt(len(errors) / len(entries)))
        per_pair = rules.variogram_score(samples, truth[entries], forecast.fair, effort, generator)
        variograms.append(per_pair * len(errors) * (len(errors) - 1))
    return {
        "nll": forecast.nll(truth),
        "crps": float(forecast.crps(truth)[known].mean()),
        "energy": float(np.mean(energies)),
        "variogram": float(np.mean(variograms)),
        "sparsification": rules.sparsification_error(errors, forecast.stddev[known]),
        "mse": float(errors.square().mean()),
    }


def _coverage_of(
    forecast: Forecast, truth: Tensor, levels: Sequence[float], rng: np.random.Generator
) -> dict[int, list[float]]:
    """For single entries and for each size of box, the share inside its interval at each level."""
    shares = {1: coverage(forecast, truth.flatten(), levels)}
    for box in box_shapes(truth.shape):
        if len(regions := random_regions(~truth.isnan(), box, _REGIONS_OF_EACH_SIZE, rng)):
            shares[math.prod(box)] = coverage(forecast, truth.flatten(), levels, regions)
    return shares
