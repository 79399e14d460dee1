"""Calibrating on held-out examples: two scales for the Gaussian, then its tails and conformal widths.

The likelihood settles the diagonal's scale, but hardly minds a factor that is twice too long. The factor's
scale is therefore the one at which 90 % intervals for region means hold 90 % of the time.
The tails are those of the likeliest Student's t. Labels are calibrated by their areas, in `areas.py`.
"""

import math
from collections import defaultdict
from collections.abc import Iterable, Sequence
from dataclasses import replace
from itertools import chain, islice
from typing import Any, NamedTuple

import numpy as np
import scipy.optimize
import torch
from torch import Tensor

from lrd.distributions import blocks
from lrd.distributions.calibration import TABLE_LEVELS, Calibration, floor_of, gaussian_half_width
from lrd.distributions.gaussian import DensityTerms, LowRankGaussian
from lrd.distributions.student_t import log_density
from lrd.errors import LrdError
from lrd.scoring.areas import HeldOutMasks
from lrd.scoring.regions import box_shapes, random_regions, region_sizes, region_sums, region_variances
from lrd.tasks import Task
from lrd.uncertainty import Uncertainty

FEWEST_EXAMPLES = 2
SCALED_LEVEL = 0.9
_ENTRIES_PER_EXAMPLE, _REGIONS_OF_EACH_SIZE = 1024, 32
_LOG_RATIOS = (-math.log(30), math.log(30))  # bounds on the factor's scale over the diagonal's
_ENTRIES_FOR_NOISE, _FEWEST_FOR_NOISE = 1 << 14, 4
_MOST_QUANTITIES = 16  # so few outputs may each have a unit of their own
_FEWEST_AT_A_KNOT, _ENOUGH_FOR_THREE_KNOTS, _ENOUGH_FOR_FIVE_KNOTS = 10, 30, 150  # examples
_GAIN_ROUNDS, _CAUTION = 3, 2
_SMALLEST_WIDTH = 1e-12
_DF_BOUNDS = (2.5, 1000.0)  # towards 2 the variance grows without bound, and the likelihood hardly gains


def conformal_widths(scores: Sequence[np.ndarray], levels: Sequence[float]) -> list[float]:
    """For each level, the bound that holds that share of a new example's `scores`, |error| / sd.

    With one score an example this is the ⌈(n + 1) · level⌉-th smallest, as in Lei et al. (2018). With
    several, n is the number of independent scores that would make the coverage as steady as it is. A level
    too high for n takes the largest score, widened as a Gaussian's interval would be.
    """
    counts = np.array([len(own) for own in scores])
    pooled, owner = np.concatenate(scores), np.repeat(np.arange(len(scores)), counts)
    order = np.argsort(pooled)
    pooled, owner = pooled[order], owner[order]
    shares = np.cumsum(1 / counts[owner]) / len(scores)  # every example weighs the same

    def place_of(share: float) -> int:
        return min(int(np.searchsorted(shares, share - 1e-9)), len(pooled) - 1)

    widths = []
    for level in levels:
        held = np.bincount(owner[: place_of(level) + 1], minlength=len(scores)) / counts
        bernoulli, between_examples = held.mean() * (1 - held.mean()), held.var()
        per_example = bernoulli / between_examples if between_examples > 1e-12 else counts.mean()
        effective = len(scores) * float(np.clip(per_example, 1, counts.mean()))
        supported = effective / (effective + 1)
        beyond = gaussian_half_width(level) / gaussian_half_width(min(level, supported))
        widths.append(max(float(pooled[place_of(level / supported)]) * beyond, _SMALLEST_WIDTH))
    return np.maximum.accumulate(widths).tolist()


def _nearest_to_each(knots: np.ndarray, floors: np.ndarray) -> list[np.ndarray]:
    nearest = np.abs(floors[:, None] - knots).argmin(1)
    return [np.flatnonzero(nearest == knot) for knot in range(len(knots))]


def _knots_among(floors: np.ndarray) -> np.ndarray:
    """The middles of equal shares of the examples. One that few are near, as between two levels, goes."""
    count = 5 if len(floors) >= _ENOUGH_FOR_FIVE_KNOTS else 3 if len(floors) >= _ENOUGH_FOR_THREE_KNOTS else 1
    knots = np.quantile(floors, (np.arange(count) + 0.5) / count)
    while len(knots) > 1:
        sizes = [len(group) for group in _nearest_to_each(knots, floors)]
        if min(sizes) >= _FEWEST_AT_A_KNOT:
            break
        knots = np.delete(knots, np.argmin(sizes))
    return knots


def _log_gains(scores: Sequence[np.ndarray], floors: np.ndarray, knots: np.ndarray) -> np.ndarray:
    """How much wider intervals must be at each knot, for examples with these `floors`.

    A denoiser's errors cancel over a region where there is little noise, and add up where there is much.
    Differences that chance could explain are shrunk away, as by James and Stein.
    """
    groups, logs = _nearest_to_each(knots, floors), np.zeros(len(knots))
    if min(map(len, groups)) < _FEWEST_AT_A_KNOT:
        return logs
    for _ in range(_GAIN_ROUNDS):
        scaled = list(map(np.divide, scores, np.exp(np.interp(floors, knots, logs))))
        logs += np.log([conformal_widths([scaled[n] for n in group], [SCALED_LEVEL])[0] for group in groups])
        logs -= logs.mean()
    sizes = np.log([own.mean() + _SMALLEST_WIDTH for own in scaled])
    by_chance = sum(sizes[group].var() / len(group) for group in groups)
    return logs * max(1 - (by_chance / max(float(logs @ logs), _SMALLEST_WIDTH) * _CAUTION) ** 2, 0)


class _RegionErrors(NamedTuple):
    """One example's errors in regions of one size, and the two parts of their predicted variances."""

    errors: np.ndarray
    from_factor: np.ndarray
    from_diagonal: np.ndarray
    example: int

    def scores(self, factor_scale: float, diagonal_scale: float) -> np.ndarray:
        """|error| / sd."""
        variance = factor_scale**2 * self.from_factor + diagonal_scale**2 * self.from_diagonal
        return np.abs(self.errors) / np.sqrt(np.maximum(variance, 1e-200))


class _Whitened(NamedTuple):
    """What one example's likelihood needs at any scales. With A = D^-½ P and z = D^-½ r:"""

    size: int
    squared_length: float
    """‖z‖²"""
    eigenvalues: np.ndarray
    """Of AᵀA."""
    projections: np.ndarray
    """Aᵀz along its eigenvectors."""

    @classmethod
    def of(cls, gaussian: LowRankGaussian, residual: Tensor) -> "_Whitened":
        """`residual` is NaN where the truth is missing."""
        whiten = blocks.widen(gaussian.cov_diag).rsqrt().where(~residual.isnan(), 0)
        z = residual.nan_to_num() * whiten
        values, vectors = torch.linalg.eigh(blocks.gram(gaussian.cov_factor, whiten))
        projections = vectors.T @ blocks.transpose_times(gaussian.cov_factor, z * whiten)
        return cls(
            int(whiten.count_nonzero()), float(z @ z), values.clamp_min(0).numpy(), projections.numpy()
        )

    def distance(self, ratio: float) -> float:
        """The squared Mahalanobis distance under D + ratio² PPᵀ."""
        explained = ratio**2 * self.projections**2 / (1 + ratio**2 * self.eigenvalues)
        return max(self.squared_length - float(explained.sum()), 0.0)


class _Components(NamedTuple):
    """One example under a mixture of K Gaussians, or under a single one."""

    terms: DensityTerms
    log_weights: Tensor


def _likeliest_tails(examples: Sequence[_Components]) -> tuple[float, float]:
    """The degrees of freedom and the scale of the t under which the examples are most likely."""
    rows = [torch.stack(torch.broadcast_tensors(*own.terms, own.log_weights.double())) for own in examples]
    distance, log_det, size, log_weights = torch.stack(rows, 1).cpu()

    def nll(logs: np.ndarray) -> float:
        each = log_density(
            DensityTerms(distance, log_det, size), math.exp(logs[0]), torch.tensor(logs[1]).exp()
        )
        return -float((log_weights + each).logsumexp(-1).mean())

    typical = float((distance / size).amin(-1).mean().log()) / 2
    start, bounds = np.array([math.log(5), typical]), [np.log(_DF_BOUNDS), (typical - 7, typical + 7)]
    simplex = {"initial_simplex": start + np.eye(3, 2) / 2}
    best = scipy.optimize.minimize(nll, start, method="Nelder-Mead", bounds=bounds, options=simplex)
    return math.exp(best.x[0]), math.exp(best.x[1])


class _HeldOutValues:
    """Collects what calibration needs of each example. That is a few thousand numbers, whatever its size."""

    def __init__(self, seed: int = 0) -> None:
        self._rng = np.random.default_rng(seed)
        self._by_box: dict[int, list[_RegionErrors]] = defaultdict(list)
        self._sizes: dict[int, list[float]] = defaultdict(list)
        self._whitened: list[_Whitened] = []
        self._mixtures: list[_Components] = []
        self._variances: list[tuple[Tensor, Tensor]] = []
        """For each example: the factor's and the diagonal's, at some entries."""

    def add(self, prediction: Uncertainty, truth: Tensor) -> None:
        """`truth` has the output's shape, and NaN where it is missing."""
        assert prediction.task is not None
        if truth.isinf().any():
            raise LrdError("a target has infinite entries; mark missing ones with NaN")
        if mixture := prediction.mixture:
            terms = mixture.gaussians.density_terms(truth.flatten(), "marginalize")
            self._mixtures.append(_Components(terms, mixture.log_weights))
        gaussian = prediction.joint.detach().to("cpu")
        some = np.random.default_rng(0).choice(gaussian.size, min(gaussian.size, _ENTRIES_PER_EXAMPLE), False)
        self._variances.append((blocks.row_squares(gaussian.cov_factor[some]), gaussian.cov_diag[some]))
        gaussian, truth = _over_a_rectangle(gaussian, truth.cpu().double(), prediction.task)
        channels = prediction.channel_axes if truth.shape == prediction.shape else ()
        known, residual = ~truth.isnan(), truth.flatten() - gaussian.mean
        factor, diag = gaussian.cov_factor, gaussian.cov_diag.double()
        if (diag > 0).all():
            self._whitened.append(_Whitened.of(gaussian, residual))
        positions = known.flatten().nonzero()[:, 0]
        chosen = positions[self._rng.permutation(len(positions))[:_ENTRIES_PER_EXAMPLE]]
        self._keep(0, 1, residual[chosen], blocks.row_squares(factor[chosen]), diag[chosen])
        for number, box in enumerate(box_shapes(truth.shape, channels), 1):
            if len(regions := random_regions(known, box, _REGIONS_OF_EACH_SIZE, self._rng)):
                errors, size = region_sums(regions, residual.nan_to_num()), region_sizes(regions).mean()
                self._keep(number, size, errors, *region_variances(regions, gaussian))

    def _keep(self, box: int, size: float, *columns: Tensor) -> None:
        self._by_box[box].append(_RegionErrors._make([*map(Tensor.numpy, columns), len(self._variances) - 1]))
        self._sizes[box].append(size)

    def calibration(self, one_scale: bool = False) -> Calibration:
        examples = len(self._by_box[0])
        if not any(own.errors.any() for own in self._by_box[0]):
            raise LrdError("the predictions equal the targets, so there is no error to calibrate on")
        # Scaling a mixture's factor would move its components' means.
        scales = (1.0, 1.0) if self._mixtures else self._scales(one_scale)
        floors = np.array(
            [floor_of((scales[0] ** 2 * f + scales[1] ** 2 * d).sqrt()) for f, d in self._variances]
        )
        knots, table, gains = _knots_among(floors), {}, {}
        for box, errors in sorted(self._by_box.items(), reverse=True):
            size, own_floors = float(np.mean(self._sizes[box])), floors[[own.example for own in errors]]
            scores = [own.scores(*scales) for own in errors]
            logs = _log_gains(scores, own_floors, knots)
            divisors = np.exp(np.interp(own_floors, knots, logs))
            table[size] = conformal_widths(list(map(np.divide, scores, divisors)), TABLE_LEVELS)
            gains[size] = tuple(np.exp(logs).tolist())
        sizes = tuple(sorted(table))
        widths = tuple(tuple(table[size]) for size in sizes)
        calibration = Calibration(*scales, sizes, widths, examples, *self._tails(*scales))
        if all(gain == 1 for row in gains.values() for gain in row):
            return calibration
        return replace(calibration, floors=tuple(knots.tolist()), gains=tuple(gains[size] for size in sizes))

    def _tails(self, factor_scale: float, diagonal_scale: float) -> tuple[float | None, float]:
        if self._mixtures:
            return _likeliest_tails(self._mixtures)
        if len(self._whitened) < len(self._by_box[0]):  # some have no density
            return None, 1.0
        gaussians, zero = [], torch.zeros(1, dtype=torch.float64)
        for example in self._whitened:  # the determinant does not depend on the tails
            distance = example.distance(factor_scale / diagonal_scale) / diagonal_scale**2
            gaussians.append(_Components(DensityTerms(zero + distance, zero, zero + example.size), zero))
        return _likeliest_tails(gaussians)

    def _shortfall(self, factor_scale: float, diagonal_scale: float) -> float:
        """How many times wider the regions' intervals should be. Every size of box weighs the same."""
        groups = [errors for box, errors in self._by_box.items() if box] or [self._by_box[0]]
        widths = [
            conformal_widths([own.scores(factor_scale, diagonal_scale) for own in errors], [SCALED_LEVEL])[0]
            for errors in groups
        ]
        return float(np.exp(np.log(widths).mean())) / gaussian_half_width(SCALED_LEVEL)

    def _scales(self, one_scale: bool) -> tuple[float, float]:
        def likeliest(log_ratio: float) -> tuple[float, float]:
            """The scales in that ratio at which the held-out examples are most likely."""
            distance = sum(example.distance(math.exp(log_ratio)) for example in self._whitened)
            diagonal_scale = math.sqrt(distance / sum(example.size for example in self._whitened))
            return math.exp(log_ratio) * diagonal_scale, diagonal_scale

        def log_shortfall(log_ratio: float) -> float:
            return math.log(self._shortfall(*likeliest(log_ratio)))

        if len(self._whitened) < len(self._by_box[0]):  # without a density, the regions decide both
            return (self._shortfall(1, 1),) * 2
        if one_scale or not any(example.eigenvalues.any() for example in self._whitened):
            return likeliest(0)
        lowest, highest = _LOG_RATIOS
        if log_shortfall(lowest) <= 0:  # the diagonal alone is wide enough, so the factor keeps its share
            return likeliest(0)
        if log_shortfall(highest) >= 0:
            return likeliest(highest)
        return likeliest(scipy.optimize.brentq(log_shortfall, lowest, highest, xtol=1e-4))


def _over_a_rectangle(gaussian: LowRankGaussian, truth: Tensor, task: Task) -> tuple[LowRankGaussian, Tensor]:
    """Holes of any shape within the box around them, so that regions are boxes. Other pixels are unknown."""
    if not task.hidden:
        return gaussian, truth
    top, bottom, left, right = task.box
    predicted = task.mask[top:bottom, left:right].expand(task.output_channels, -1, -1)
    if predicted.all():
        return gaussian, truth.reshape(predicted.shape)
    entries = (predicted.flatten().cumsum(0) - 1).clamp_min(0)
    spread = LowRankGaussian(gaussian.loc[entries], gaussian.cov_factor[entries], gaussian.cov_diag[entries])
    return spread, truth.flatten()[entries].view(predicted.shape).where(predicted, math.nan)


def _unstated_noise(examples: Sequence[tuple[Uncertainty, Uncertainty, Any]]) -> dict[str, Any]:
    """Each variable's and lead time's mean squared error, as the `noise` of a calibration."""
    first = examples[0][0]
    apart = {*first.channel_axes, *(first.field.separate_axes if first.field else ())}
    shape = [
        n if axis in apart or len(first.mean) <= _MOST_QUANTITIES else 1 for axis, n in enumerate(first.shape)
    ]
    total, count = torch.zeros(2, *shape, dtype=torch.float64)
    for u, _, truth in examples:
        assert u.task is not None
        squares = (u.task.checked_target(truth).cpu() - u.mean.cpu().view(u.shape)).square().view(u.shape)
        total = total + squares.nan_to_num().sum_to_size(shape)
        count = count + (~squares.isnan()).sum_to_size(shape)
    noise = (total / count).flatten()
    if not (noise > 0).any():
        return {}
    return {
        "noise": tuple(noise.where(noise > 0, noise[noise > 0].min()).tolist()),
        "noise_shape": tuple(shape),
    }


def calibrate(
    examples: Iterable[tuple[Uncertainty, Uncertainty, Any]], seed: int = 0, one_scale: bool = False
) -> tuple[Calibration, Calibration]:
    """The LR+D head's calibration and the diagonal head's, from their uncalibrated predictions and the truth.

    For real values both are fitted in the same way, so that the diagonal head stays a fair baseline.
    """
    values, baseline, masks = _HeldOutValues(seed), _HeldOutValues(seed), HeldOutMasks(seed)
    count, has_labels, noise, examples = 0, False, {}, iter(examples)
    first = list(islice(examples, 1))
    if first and not ((u := first[0][0]).has_labels or u.parts.aleatoric.cov_diag.any()):
        first += islice(examples, max(_ENTRIES_FOR_NOISE // len(u.mean), _FEWEST_FOR_NOISE))
        noise = _unstated_noise(first)
    for low_rank, diagonal, truth in chain(first, examples):
        if noise:
            low_rank, diagonal = (replace(u, calibration=Calibration(**noise)) for u in (low_rank, diagonal))
        assert low_rank.task is not None
        target, has_labels = low_rank.task.checked_target(truth), low_rank.has_labels
        if target.isnan().all():
            continue
        count += 1
        if has_labels:
            masks.add(low_rank.masks, target)
        else:
            values.add(low_rank, target)
            baseline.add(diagonal, target)
    if count < FEWEST_EXAMPLES:
        raise LrdError(
            f"calibrating needs {FEWEST_EXAMPLES} or more examples with a known target, not {count}"
        )
    if has_labels:
        return masks.calibration(), Calibration()
    return replace(values.calibration(one_scale), **noise), replace(baseline.calibration(), **noise)
