"""The principal components of a network's errors, which `fit` starts from.

A few dozen examples cannot pin down directions over thousands of entries. Errors tend to look alike a little
way apart, so shifted copies join them, as far as held-out examples say that it helps. The components
are stored, and among so few some would each be one example's own error, so those are left out.
"""

import bisect
import math
from collections import defaultdict
from collections.abc import Sequence
from typing import NamedTuple

import torch
from torch import Tensor
from torch.nn import functional

from lrd.distributions.woodbury import Woodbury
from lrd.families.residual.head import ErrorComponents
from lrd.families.residual.windows import columns_with_room

_SHIFTS = (0, 1 / 128, 1 / 32, 1 / 8)  # standard deviations, as shares of each side
_MOST_ENTRIES, _MOST_ROWS, _FEWEST_ROWS = 1 << 24, 2048, 128
_SMALLEST_RELATIVE_STDDEV, _SMALLEST_UNEXPLAINED = 1e-3, 1e-3
_USUAL_RANKS, _HIGH_RANKS = (32, 64), (128, 256)
_MOST_CHOSEN_ENTRIES = 1 << 22  # in the factor, when the rank is chosen
_LEAST_GAIN = 0.01  # in nats an entry, for which the rank is doubled
_EXTRA_COLUMNS, _POWER_STEPS = 12, 3
_HEAVY_KURTOSIS = 20  # a Gaussian's is 3
_MOST_OF_A_DIRECTION = 0.5  # that one example may give
_ENOUGH_KEPT, _EVENING_STEPS = 0.95, 8


def _usual_error(errors: Tensor) -> Tensor:
    """(C, *space): each entry's root mean square. One that was never seen takes its channel's unit."""
    count = (~errors.isnan()).sum(0)
    stddev = (errors.square().nansum(0) / count.clamp_min(1)).sqrt()
    by_channel = stddev.flatten(1)
    typical = by_channel.where(by_channel > 0, torch.nan).nanmedian(1, keepdim=True).values.nan_to_num(1)
    return by_channel.maximum(_SMALLEST_RELATIVE_STDDEV * typical).view_as(stddev).where(count > 1, 1)


def variance_floor(errors: Tensor) -> Tensor:
    """(S,): what D keeps whatever the head says, in each channel's unit.

    Where a few examples make up all of an entry's error, as at a digit's edge, the next may be far larger.
    By the rule of succession, such an entry allows for one error of the usual size in as many examples.
    """
    count = (~errors.isnan()).sum(0).clamp_min(1)
    second, fourth = (
        sum(part.double().pow(power).nansum(0) for part in errors.split(_FEWEST_ROWS)) / count
        for power in (2, 4)
    )
    is_seldom_wrong = fourth >= _HEAVY_KURTOSIS * second.square()  # or never
    return (is_seldom_wrong / (count + 2)).flatten()


def _shifted(errors: Tensor, share: float, rows: int, generator: torch.Generator) -> Tensor:
    """`rows` copies of the examples in turn, each moved at random, and mirrored where it meets an edge."""
    copies, sides = errors[torch.arange(rows) % len(errors)], errors.shape[2:]
    # Torch fills a strided array as it draws single numbers, with which stored runs were begun.
    noise = torch.empty(rows, len(sides), 2)[..., 0].normal_(generator=generator).double()
    for axis, (side, own) in enumerate(zip(sides, noise.T, strict=True), 2):
        places = (torch.arange(side) + (own[:, None] * share * side).round().long()) % (2 * side)
        mirrored = places.minimum(2 * side - 1 - places).view(rows, *(1,) * (copies.ndim - 2), side)
        copies = copies.gather(axis, mirrored.movedim(-1, axis).expand_as(copies))
    return copies


def _evening_weights(examples: Tensor) -> Tensor:
    """They shrink each example to about twice the mean variance or less, and to less among very few."""
    squares, weights = examples.flatten(1).square(), torch.ones(len(examples))
    for _ in range(_EVENING_STEPS):
        shares = (weights * (squares @ (weights @ squares).clamp_min(1e-24).reciprocal())).clamp_min(1e-12)
        weights *= (min(2, math.sqrt(len(examples)) / 2) * shares.mean() / shares).clamp_max(1)
    return weights.sqrt()


def _truncated_svd(matrix: Tensor, rank: int, generator: torch.Generator) -> tuple[Tensor, Tensor]:
    """U and ΨVᵀ, by subspace iteration (Halko et al., 2011)."""
    basis = torch.randn(len(matrix), min(rank + _EXTRA_COLUMNS, len(matrix)), generator=generator)
    for _ in range(_POWER_STEPS):
        basis = torch.linalg.qr(matrix @ (matrix.T @ basis)).Q
    sketch = basis.T @ matrix
    rotation = torch.linalg.eigh(sketch.double() @ sketch.double().T).eigenvectors.flip(1)[:, :rank].float()
    rows = rotation.T @ sketch
    signs = (rows @ torch.randn(rows.shape[1], generator=generator)).sign()  # whichever LAPACK chose
    return basis @ rotation, rows * signs[:, None]


def _shared_columns(left: Tensor, examples: int) -> Tensor:
    """The leading columns of U in whose span no direction is mostly one example's.

    The examples take U's rows in turn.
    """
    padded = functional.pad(left, (0, 0, 0, -len(left) % examples))
    by_example = padded.unflatten(0, (-1, examples)).transpose(0, 1)
    shares = by_example.square().sum(1)
    shared = (shares.amax(0) <= _MOST_OF_A_DIRECTION).nonzero()[:, 0]
    suspects = by_example[shares.sum(1) > _MOST_OF_A_DIRECTION]

    def gives_one_away(last: int) -> bool:
        largest_shares = torch.linalg.matrix_norm(suspects[..., shared[: last + 1]], 2).square()
        return bool((largest_shares > _MOST_OF_A_DIRECTION).any())

    if not gives_one_away(len(shared)):
        return shared
    return shared[: bisect.bisect(range(len(shared)), False, key=gives_one_away)]


def _shared_templates(examples: Tensor, rows: Tensor, rank: int, generator: torch.Generator) -> Tensor:
    """The shared leading components of the correlations of `rows`, which the examples take in turn.

    Where that loses much, a few large errors have claimed the components, so the examples are evened out.
    """

    def components() -> tuple[Tensor, Tensor]:
        rows.div_(torch.linalg.vector_norm(rows, dim=0).clamp_min(1e-12))
        left, templates = _truncated_svd(rows, rank, generator)
        return templates, templates[_shared_columns(left, len(examples))]

    leading, shared = components()
    if shared.square().sum() >= _ENOUGH_KEPT * leading.square().sum():
        return shared
    if (weights := _evening_weights(examples)).min() == 1:
        return shared
    rows *= weights[torch.arange(len(rows)) % len(examples), None]
    return max(shared, components()[1], key=lambda templates: float(templates.square().sum()))


def principal_components(
    errors: Tensor, ranks: Sequence[int], shift: float, seed: int
) -> list[ErrorComponents]:
    """At each rank, of (n, C, *space) errors with NaN for gaps. They are not centred: a bias is an error."""
    generator, size, most = torch.Generator().manual_seed(seed), errors[0].numel(), max(ranks)
    stddev = _usual_error(errors)
    most_rows = min(max(_MOST_ENTRIES // size, _FEWEST_ROWS, 2 * most), _MOST_ROWS)
    chosen = torch.linspace(0, len(errors) - 1, min(len(errors), most_rows)).long()
    examples = (errors[chosen] / stddev).nan_to_num_(0)
    rows = _shifted(examples, shift, most_rows, generator) if shift else examples.clone()
    templates = _shared_templates(examples, rows.flatten(1), most, generator)

    def at(rank: int) -> ErrorComponents:
        kept = templates[:rank]
        unexplained = (1 - kept.square().sum(0)).clamp_min(0)
        # An entry that these examples happen to explain wholly will not be so lucky with the next.
        unexplained = torch.lerp(unexplained, unexplained.mean(), min(1, rank / len(errors)))
        padded = functional.pad(kept, (0, 0, 0, rank - len(kept)))
        return ErrorComponents(stddev.flatten(), padded, unexplained + _SMALLEST_UNEXPLAINED)

    return [at(rank) for rank in ranks]


def _held_out_fit(components: ErrorComponents, errors: Tensor) -> tuple[float, float]:
    """Twice the nats an entry, less a constant, at the best multiple of the diagonal; and that multiple."""
    scaled = errors.flatten(1) / components.stddev
    known = ~scaled.isnan().all(0)  # the odd gap is filled with 0, which serves for choosing
    scaled, factor = scaled[:, known].nan_to_num(0), components.templates.T[known]
    multiple = 1.0
    for _ in range(2):
        solver = Woodbury(factor, multiple * components.unexplained[known])
        distance = float(solver.mahalanobis_squared(scaled, torch.zeros(len(factor))).mean()) / len(factor)
        distance = max(distance, 1e-6)
        multiple *= distance
    return float(solver.log_det) / len(factor) + math.log(distance), multiple


def _without(folds: Sequence[Tensor], number: int) -> Tensor:
    return torch.cat([*folds[:number], *folds[number + 1 :]])


class Method(NamedTuple):
    """How components are measured."""

    shift: float
    rank: int
    multiple: float
    """Of the diagonal."""
    seed: int

    def components(self, errors: Tensor) -> ErrorComponents:
        (found,) = principal_components(errors, [self.rank], self.shift, self.seed)
        return found._replace(unexplained=found.unexplained * self.multiple)


def best_method(
    errors: Tensor,
    folds: Sequence[Tensor],
    ranks: Sequence[int],
    seed: int,
    least_gain: float = 0.0,
    shifts: Sequence[float] = _SHIFTS,
) -> Method:
    """The one that held-out folds like best. A higher rank must gain `least_gain` nats an entry."""
    is_cheap = errors.numel() <= _MOST_ENTRIES // 16 and max(ranks) <= _USUAL_RANKS[-1]
    longest = max(errors.shape[2:])
    fits: dict[tuple[float, int], list[tuple[float, float]]] = defaultdict(list)
    for shift in (shift for shift in shifts if not shift or (max(ranks) and shift * longest >= 0.4)):
        for judge in range(len(folds) if is_cheap else 1):
            held = errors[folds[judge][:_FEWEST_ROWS]]
            for tried in principal_components(errors[_without(folds, judge)], ranks, shift, seed):
                fits[shift, len(tried.templates)].append(_held_out_fit(tried, held))
    means = {settings: torch.tensor(found).mean(0).tolist() for settings, found in fits.items()}
    shift, rank = min(means, key=lambda own: means[own][0] / 2 + least_gain * ranks.index(own[1]))
    return Method(shift, rank, means[shift, rank][1], seed)


def best_method_at_any_rank(errors: Tensor, folds: Sequence[Tensor], seed: int) -> Method:
    """Within a budget for the factor. High ranks are slow to try, so they wait until the usual ones gain.

    Measured components say nothing of the columns that follow the input, so 32 are kept if they fit.
    """
    size = errors[0].numel()
    usual, high = (
        [rank for rank in ranks if rank * size <= _MOST_CHOSEN_ENTRIES and rank < 2 * size]
        for ranks in (_USUAL_RANKS, _HIGH_RANKS)
    )
    usual = usual or [min(_USUAL_RANKS[0], columns_with_room(size))]
    method = best_method(errors, folds, usual, seed, _LEAST_GAIN)
    if method.rank == _USUAL_RANKS[-1] and high:
        shifts = _SHIFTS[_SHIFTS.index(method.shift) :]  # more components need no fewer new rows
        return best_method(errors, folds, [method.rank, *high], seed, _LEAST_GAIN, shifts)
    return method


def cross_fitted(
    errors: Tensor, folds: Sequence[Tensor], method: Method
) -> tuple[ErrorComponents, list[ErrorComponents]]:
    """The components of all the errors, and for each fold those of the others, turned to line up with them.

    Training each fold against components that never saw it teaches the head how large new errors are.
    """
    whole, by_fold = method.components(errors), []
    for number in range(len(folds)):
        own = method.components(errors[_without(folds, number)])
        left, _, right = torch.linalg.svd((whole.templates @ own.templates.T).double())  # Procrustes
        by_fold.append(own._replace(templates=(left @ right).float() @ own.templates))
    return whole, by_fold


def likeliest_components(errors: Tensor, folds: Sequence[Tensor], most: int) -> ErrorComponents:
    """For a head that no training will correct: at the best rank, and with each entry's own mean square."""
    most, unit = min(most, errors[0].numel()), errors.square().nanmean(0).sqrt()
    unit = unit.where((unit > 0) & ((~errors.isnan()).sum(0) > 1), 1)
    ranks = sorted({most >> halvings for halvings in range(most.bit_length() + 1)})
    found = best_method(errors / unit, folds, ranks, seed=0).components(errors / unit)
    variance = found.templates.square().sum(0) + found.unexplained
    return found._replace(stddev=unit.flatten() * found.stddev / variance.sqrt())
