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
from lrd.scoring.groups import By, Groups, as_arrays
from lrd.scoring.pairing import Pairing
from lrd.scoring.regions import box_shapes, random_regions

if TYPE_CHECKING:
    from matplotlib.figure import Figure

_REGIONS_OF_EACH_SIZE = 16


class Scores(dict[str, Any]):
    """Made by `score`: a dictionary of means over the examples.

    Lower is better for "nll" (nats an example, absent where there is no density), "crps", "energy",
    "variogram", "sparsification" and "rmse". "spread_skill" is best at 1, and the shares in "rank_histogram"
    are best flat. "coverage" maps each level to the share of entries inside their central interval, and
    "region_coverage" maps the entries in a box to the same for box means. "examples" counts them.
    """

    def __missing__(self, name: str) -> Any:
        if name == "nll":
            raise KeyError(
                "there is no nll: samples and singular covariances have no density, and only a Gaussian's "
                "can leave out missing entries"
            )
        raise KeyError(f"there is no score {name!r}; there are {', '.join(self)}")

    def plot(self) -> "Figure":
        """How often intervals held against how often they should, and the rank histogram."""
        from lrd.scoring.reliability import reliability_plot  # Matplotlib is slow to import

        return reliability_plot(self["coverage"], self["region_coverage"], self["rank_histogram"])


@torch.no_grad()
def score(
    prediction: Any,
    target: Any,
    *,
    shape: Sequence[int] | None = None,
    weights: Any = None,
    by: By = None,
    levels: Sequence[float] = LEVELS,
    fair: bool = False,
    seed: int = 0,
) -> Scores:
    """Rate a `prediction` against the truth, by proper scores and by its intervals' coverage.

    The prediction is a torch distribution, an `Uncertainty`, a batch or list of either, or (n, ...) samples.
    Of an `Uncertainty`, its `distribution` and its own intervals are rated. `target` is one output, or one
    for each example; NaN and masked entries are left out. Give one output's `shape` if the target is flat, or
    if samples are of several examples.

    `weights` is an array that broadcasts against one output, or "latitude" for that coordinate's cosine. `by`
    names axes of one output, over which each score but "nll" is then an array. By default those are the axes
    of variables and of named lead times, and `by=()` pools everything.

    Coverage is counted at `levels`. `fair=True` scores the distribution behind n samples, and not the samples
    themselves; levels above (n − 1) / (n + 1) are then left out. `seed` decides the boxes, and the draws
    behind a distribution's energy and variogram scores.
    """
    require_count("seed", seed)
    levels = [float(level) for level in np.atleast_1d(levels)]
    for level in levels:
        require_level(level)
    generator, rng = torch.Generator().manual_seed(seed), np.random.default_rng(seed)
    prediction, target, shape, field = as_arrays(prediction, target, shape)
    # For each score or size of region, and for each group, the value in each example.
    rows: dict[str | int, dict[int, list[Any]]] = defaultdict(lambda: defaultdict(list))
    nlls, groups, widest = [], None, 1.0
    for forecast, truth in Pairing(shape, fair, generator).pairs(prediction, target):
        if truth.isnan().all():
            continue
        groups = groups or Groups.of(prediction, forecast, truth.shape, field, by)
        own_weights = groups.weights(weights, truth.shape)
        if (truth := truth.masked_fill(own_weights == 0, math.nan)).isnan().all():
            continue
        nlls.append(forecast.nll(truth.flatten()))
        widest = min(widest, forecast.widest_level)
        # The draws' noise averages out over the examples and the groups, so each needs fewer.
        effort = 1 / (len(nlls) * math.prod(groups.shape))
        for group, own in groups.split(forecast, truth, own_weights):
            found = _scores_of(*own, effort, generator) | _coverage_of(*own, levels, groups.channels, rng)
            for name, value in found.items():
                rows[name][group].append(value)
    if groups is None or not rows:
        raise LrdError("the target has no entry that is not missing and has a weight")

    means = {name: groups.averaged(by_group) for name, by_group in rows.items()}
    rmse, histogram = np.sqrt(means.pop("mse")), means.pop("rank_histogram")
    with np.errstate(divide="ignore", invalid="ignore"):
        means |= {"rmse": rmse, "spread_skill": np.sqrt(means.pop("variance")) / rmse}
    by_size = {
        size: {p: groups.result(held[..., n]) for n, p in enumerate(levels) if p <= widest}
        for size, held in sorted(item for item in means.items() if isinstance(item[0], int))
    }
    scores = Scores({} if None in nlls else {"nll": float(np.mean(np.array(nlls)))})
    scores.update({name: groups.result(mean) for name, mean in means.items() if isinstance(name, str)})
    scores.update(rank_histogram=groups.result(histogram), coverage=by_size.pop(1), region_coverage=by_size)
    scores.update(examples=len(nlls))
    return scores


def _scores_of(
    forecast: Forecast, truth: Tensor, weights: Tensor, effort: float, generator: torch.Generator
) -> dict[str | int, Any]:
    """The (S,) `weights` average 1 over the known entries."""
    truth = truth.flatten()
    known = ~truth.isnan()
    errors, energies, variograms = (truth - forecast.mean)[known], [], []
    for entries, samples in forecast.draws(known.nonzero()[:, 0], effort):
        # A subset's scores are scaled up to all the entries, and to all their pairs.
        own, values = weights[entries], truth[entries]
        energy = rules.energy_score(samples * own.sqrt(), values * own.sqrt(), forecast.fair)
        energies.append(energy * math.sqrt(len(errors) / len(entries)))
        per_pair = rules.variogram_score(samples, values, own, forecast.fair, effort, generator)
        variograms.append(per_pair * len(errors) * (len(errors) - 1))
    shares = weights[known] / len(errors)
    return {
        "crps": float(forecast.crps(truth)[known] @ shares),
        "energy": float(np.mean(energies)),
        "variogram": float(np.mean(variograms)),
        "sparsification": rules.sparsification_error(errors, forecast.stddev[known]),
        "mse": float(errors.square() @ shares),
        "variance": forecast.spread_ratio * float(forecast.stddev[known].square() @ shares),
        "rank_histogram": forecast.ranks(truth, generator)[known].bincount(shares, forecast.bins).numpy(),
    }


def _coverage_of(
    forecast: Forecast,
    truth: Tensor,
    weights: Tensor,
    levels: Sequence[float],
    channels: Sequence[int],
    rng: np.random.Generator,
) -> dict[str | int, Any]:
    """For single entries and for each size of box, the share inside its interval at each level."""
    shares: dict[str | int, Any] = {1: coverage(forecast, truth.flatten(), levels, weights=weights)}
    for box in box_shapes(truth.shape, channels):
        if len(regions := random_regions(~truth.isnan(), box, _REGIONS_OF_EACH_SIZE, rng)):
            shares[math.prod(box)] = coverage(forecast, truth.flatten(), levels, regions)
    return shares
