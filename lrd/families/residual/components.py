"""The principal components of a network's errors, which `fit` starts from.

A few dozen examples cannot pin down directions over thousands of entries. Errors tend to look alike a little
way apart, so shifted copies join them, as far as held-out examples say that it helps.
"""

import itertools
import math
from collections.abc import Sequence

import torch
from torch import Tensor

from lrd.distributions.woodbury import Woodbury
from lrd.families.residual.head import ErrorComponents

_SHIFTS = (0, 1 / 128, 1 / 32, 1 / 8)  # standard deviations, as shares of each side
_MOST_ENTRIES, _MOST_ROWS, _FEWEST_ROWS = 1 << 24, 2048, 128
_SMALLEST_RELATIVE_STDDEV, _SMALLEST_UNEXPLAINED = 1e-3, 1e-3
_LOGISTIC_STDDEV, _SMOOTH_SHARE = 1.7, 0.4  # Φ(x / 1.7) is nearly the logistic function
_EXTRA_COLUMNS, _POWER_STEPS = 12, 3
_HEAVY_KURTOSIS = 20  # a Gaussian's is 3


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
    copies = []
    for row in range(rows):
        copy = errors[row % len(errors)]
        for axis, side in enumerate(errors.shape[2:], 1):
            offset = round(float(torch.randn((), generator=generator)) * share * side)
            places = (torch.arange(side) + offset) % (2 * side)
            copy = copy.index_select(axis, places.minimum(2 * side - 1 - places)) if offset else copy
        copies.append(copy)
    return torch.stack(copies)


def _leading_rows(matrix: Tensor, rank: int, generator: torch.Generator) -> Tensor:
    """ΨVᵀ of a truncated SVD, by subspace iteration (Halko et al., 2011), with zeros past its rank."""
    basis = torch.randn(len(matrix), min(rank + _EXTRA_COLUMNS, len(matrix)), generator=generator)
    for _ in range(_POWER_STEPS):
        basis = torch.linalg.qr(matrix @ (matrix.T @ basis)).Q
    sketch = basis.T @ matrix
    rotation = torch.linalg.eigh(sketch.double() @ sketch.double().T).eigenvectors.flip(1)[:, :rank]
    rows = rotation.T.float() @ sketch
    signs = (rows @ torch.randn(rows.shape[1], generator=generator)).sign()  # whichever LAPACK chose
    return torch.cat([rows * signs[:, None], rows.new_zeros(rank - len(rows), rows.shape[1])])


def principal_components(errors: Tensor, rank: int, shift: float, seed: int) -> ErrorComponents:
    """Of (n, C, *space) errors with NaN where they are missing. They are not centred: a bias is an error."""
    generator, size = torch.Generator().manual_seed(seed), errors[0].numel()
    stddev = _usual_error(errors)
    most_rows = min(max(_MOST_ENTRIES // size, _FEWEST_ROWS, 2 * rank), _MOST_ROWS)
    chosen = torch.linspace(0, len(errors) - 1, min(len(errors), most_rows)).long()
    rows = (errors[chosen] / stddev).nan_to_num_(0)
    rows = (_shifted(rows, shift, most_rows, generator) if shift else rows).flatten(1)
    rows /= torch.linalg.vector_norm(rows, dim=0).clamp_min(1e-12)  # rowsᵀ rows is a correlation matrix
    templates = _leading_rows(rows, rank, generator)
    unexplained = (1 - templates.square().sum(0)).clamp_min(0)
    # An entry that these examples happen to explain wholly will not be so lucky with the next.
    unexplained = torch.lerp(unexplained, unexplained.mean(), min(1, rank / len(errors)))
    return ErrorComponents(stddev.flatten(), templates, unexplained + _SMALLEST_UNEXPLAINED)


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


def cross_fitted(
    errors: Tensor, folds: Sequence[Tensor], rank: int, seed: int
) -> tuple[ErrorComponents, list[ErrorComponents]]:
    """The components of all the errors, and for each fold those of the others, turned to line up with them.

    Training each fold against components that never saw it teaches the head how large new errors are.
    """
    others = [torch.cat([*folds[:number], *folds[number + 1 :]]) for number in range(len(folds))]
    judges = range(len(folds) if errors.numel() <= _MOST_ENTRIES // 16 else 1)
    longest = max(errors.shape[2:])
    shifts = [shift for shift in _SHIFTS if not shift or (rank and shift * longest >= 0.4)]
    fits = {}
    for shift in shifts:
        tried = (principal_components(errors[others[k]], rank, shift, seed) for k in judges)
        held = (errors[folds[k][:_FEWEST_ROWS]] for k in judges)
        fits[shift] = torch.tensor(list(map(_held_out_fit, tried, held))).mean(0).tolist()
    shift = min(fits, key=lambda tried: fits[tried][0])

    def components_of(examples: Tensor) -> ErrorComponents:
        found = principal_components(examples, rank, shift, seed)
        return found._replace(unexplained=found.unexplained * fits[shift][1])

    whole, by_fold = components_of(errors), []
    for examples in others:
        own = components_of(errors[examples])
        left, _, right = torch.linalg.svd((whole.templates @ own.templates.T).double())  # Procrustes
        by_fold.append(own._replace(templates=(left @ right).float() @ own.templates))
    return whole, by_fold


def smooth_components(height: int, width: int, rank: int) -> ErrorComponents:
    """A start for logits, whose errors cannot be seen: the slowest cosines, the first of them constant."""
    frequencies = sorted(
        itertools.product(range(math.isqrt(rank) + 1), repeat=2), key=lambda k: math.hypot(*k)
    )
    rows, columns = (math.pi * (torch.arange(side) + 0.5) / side for side in (height, width))
    templates = torch.zeros(rank, height * width)
    for template, (down, across) in zip(templates, frequencies, strict=False):
        wave = torch.outer((down * rows).cos(), (across * columns).cos())
        template += _SMOOTH_SHARE * wave.flatten() / (1 + math.hypot(down, across))
    ones = torch.ones(height * width)
    return ErrorComponents(_LOGISTIC_STDDEV * ones, templates, ones)
