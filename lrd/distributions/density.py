"""The Mahalanobis distance and the determinant that every density and loss needs, and their gradients.

With A = D^-½ P and z = D^-½ (y − μ), one float64 pass over P gives AᵀA, Aᵀz and ‖z‖². Then C = I + AᵀA,
w = C⁻¹Aᵀz, the squared distance is ‖z‖² − wᵀAᵀz, and log |Σ| = log |C| + log |D|. One more pass gives the
gradients. Where that would lose digits, or D has zeros, or R > S, `solvers.py` answers instead.

Both passes are custom operators, so `torch.compile` does not see that choice, and making it is the host's
only wait for the device. The operators take K values for each of N covariances: (K, N, S) values and means,
(N, S, R) factors, and (N, S) diagonals and masks.
"""

import math
from functools import partial
from typing import Any, NamedTuple

import torch
from torch import Tensor

from lrd.distributions import solvers
from lrd.distributions.blocks import where_float64_is
from lrd.distributions.checks import broadcast, transformed
from lrd.distributions.stacks import Block, Blocks, Gram
from lrd.distributions.woodbury import LARGEST_GRAM_ENTRY, identity_like

_GRAM_ROUNDING = 1e-14
_TOLERANCE = 1e-8


class Terms(NamedTuple):
    distance: Tensor
    """The squared Mahalanobis distance of each value, in float64."""
    log_det: Tensor
    """log |Σ| of each covariance, in float64."""
    gram: Tensor | None
    """AᵀA, for a later call with the same covariance. None if a solver answered, as for invalid input."""


def terms(
    value: Tensor,
    loc: Tensor,
    factor: Tensor,
    diag: Tensor,
    known: Tensor | None = None,
    gram: Tensor | None = None,
) -> Terms:
    """For (..., S) vectors and a (..., S, R) factor. Entries where `known` is false are marginalised out."""
    if transformed(value, loc, factor, diag):
        return Terms(*_by_solver(value, loc, factor, diag, known), None)
    value, loc, factor, diag = map(where_float64_is, (value, loc, factor, diag))
    size, rank = factor.shape[-2:]
    members = broadcast(factor.shape[:-2], *(part.shape[:-1] for part in (diag, known) if part is not None))
    batch = broadcast(members, value.shape[:-1], loc.shape[:-1])

    # The axes along which values share a covariance go first, and become K. The others become N.
    padded = (1,) * (len(batch) - len(members)) + tuple(members)
    shared = tuple(axis for axis, length in enumerate(padded) if length == 1)
    front = tuple(range(len(shared)))
    order = shared + tuple(axis for axis in range(len(batch)) if axis not in shared)
    count, values = math.prod(members), math.prod([batch[axis] for axis in shared])

    def for_each_value(vector: Tensor) -> Tensor:
        vector = _expanded(vector, *batch, size)
        return (vector if shared == front else vector.movedim(shared, front)).reshape(values, count, size)

    def for_each_member(tensor: Tensor, *sides: int) -> Tensor:
        tensor = _expanded(tensor, *members, *sides)
        return tensor if len(members) == 1 else tensor.reshape(count, *sides)

    distance, log_det, gram, _, _, by_solver = torch.ops.lrd.density(
        for_each_value(value),
        for_each_value(loc),
        for_each_member(factor, size, rank),
        for_each_member(diag, size),
        None if known is None else for_each_member(known.to(factor.device), size),
        gram,
    )
    distance = distance.reshape([batch[axis] for axis in order])
    distance = distance if shared == front else distance.movedim(front, shared)
    is_sound = not torch.compiler.is_compiling() and not by_solver
    return Terms(distance, log_det.reshape(members), gram if is_sound else None)


def _expanded(tensor: Tensor, *shape: int) -> Tensor:
    """Each view costs a step of autograd, and a small batch on a GPU costs little else."""
    return tensor if tensor.shape == shape else tensor.expand(shape)


def _by_solver(
    value: Tensor, loc: Tensor, factor: Tensor, diag: Tensor, known: Tensor | None
) -> tuple[Tensor, Tensor]:
    """The same terms in plain torch, which every transform can follow."""
    if known is not None:
        # An unknown entry becomes an independent N(0, 1) seen at 0, which adds nothing to either term.
        value, loc, diag = value.where(known, 0), loc.where(known, 0), diag.where(known, 1)
        factor = factor * known.unsqueeze(-1)
    solver = solvers.density(factor, diag)
    return solver.mahalanobis_squared(value, loc), solver.log_det


def _gradients_by_solver(
    upstream: tuple[Tensor, Tensor], value: Tensor, loc: Tensor, factor: Tensor, diag: Tensor, known: Any
) -> tuple[Tensor, ...]:
    return torch.func.vjp(partial(_by_solver, known=known), value, loc, factor, diag)[1](upstream)


def _residuals(
    block: Block, value: Tensor, loc: Tensor, diag: Tensor, known: Tensor | None
) -> tuple[Tensor, ...]:
    """Writes y − μ into the spare columns. Gives those as (n, K, rows), D, and 1 / D or 0 if unknown."""
    place = block.members, block.run
    residual = block.rows[..., block.source.shape[-1] :].mT
    residual.copy_(value[:, *place].transpose(0, 1)).sub_(loc[:, *place].transpose(0, 1))
    variance = diag[place].double()
    if known is None:
        return residual, variance, variance.reciprocal()
    unknown = ~known[place]
    variance = variance.masked_fill(unknown, 1)
    return residual.masked_fill_(unknown[:, None], 0), variance, known[place] / variance


def _empty_results(value: Tensor, loc: Tensor, factor: Tensor, *_: Tensor | None) -> tuple[Tensor, ...]:
    count, size, rank = factor.shape
    rank = rank if rank <= size else 0
    shapes = (
        (len(value), count),
        (count,),
        (count, rank, rank),
        (count, rank, rank),
        (count, rank, len(value)),
    )
    wide = [factor.new_empty(shape, dtype=torch.float64) for shape in shapes]
    return *wide, torch.ones((), dtype=torch.bool, device="cpu")


def _density(
    value: Tensor, loc: Tensor, factor: Tensor, diag: Tensor, known: Tensor | None, gram: Tensor | None
) -> tuple[Tensor, ...]:
    """The distances, log |Σ|, AᵀA, W with WᵀW = C⁻¹, w, and whether a solver had to answer."""
    if factor.shape[-1] <= factor.shape[-2]:
        *results, is_accurate = _in_one_pass(value, loc, factor, diag, known, gram)
        if is_accurate:
            return *(result.contiguous() for result in results), torch.zeros(
                (), dtype=torch.bool, device="cpu"
            )
    distance, log_det = _by_solver(value, loc, factor, diag, known)
    return distance.contiguous(), log_det, *_empty_results(value, loc, factor)[2:]


def _in_one_pass(
    value: Tensor, loc: Tensor, factor: Tensor, diag: Tensor, known: Tensor | None, gram: Tensor | None
) -> tuple[Tensor, ...]:
    blocks = Blocks(factor, spare=len(value))
    products = Gram(blocks, gram)
    squares = factor.new_zeros(len(factor), len(value), dtype=torch.float64)
    log_det = squares.new_zeros(len(factor))
    for block in blocks:
        residual, variance, precision = _residuals(block, value, loc, diag, known)
        block.load(whiten := precision.sqrt_())
        residual.mul_(whiten.unsqueeze(1))
        products.add(block)
        squares[block.members].add_(residual.square().sum(-1))
        log_det[block.members].add_(variance.log().sum(-1))
    gram, projected = products.totals()

    identity = identity_like(gram)
    lower = torch.linalg.cholesky_ex(gram + identity).L
    log_det.add_(lower.diagonal(dim1=1, dim2=2).log().sum(-1), alpha=2)
    root = torch.linalg.solve_triangular(lower, identity, upper=False)
    explained = torch.bmm(root, projected)
    latent = torch.bmm(root.mT, explained)
    distance = squares - explained.square().sum(1)

    # The distance is a difference, so it inherits the rounding of wᵀAᵀAw. NaN fails each of these tests.
    lengths = gram.diagonal(dim1=1, dim2=2)
    rounding = torch.bmm(lengths.unsqueeze(1), latent.square()).squeeze(1)
    is_accurate = (rounding * (_GRAM_ROUNDING / _TOLERANCE) <= distance).all()
    is_accurate &= (lengths <= LARGEST_GRAM_ENTRY).all()
    is_accurate &= distance.sum() + log_det.sum() < math.inf
    return distance.T, log_det, gram, root, latent, is_accurate


def _empty_gradients(
    by_distance: Tensor, by_log_det: Tensor, value: Tensor, loc: Tensor, factor: Tensor, diag: Tensor, *_: Any
) -> tuple[Tensor, ...]:
    by_value = value.new_empty(value.shape, dtype=torch.promote_types(value.dtype, loc.dtype))
    return by_value, torch.empty_like(factor), diag.new_empty(diag.shape)


def _gradients(
    by_distance: Tensor,
    by_log_det: Tensor,
    value: Tensor,
    loc: Tensor,
    factor: Tensor,
    diag: Tensor,
    known: Tensor | None,
    root: Tensor,
    latent: Tensor,
    by_solver: Tensor,
) -> tuple[Tensor, ...]:
    """The gradients of Σₖ aₖ distanceₖ + b log |Σ| for y, P and D, where a and b are the first arguments.

    With α = Σ⁻¹(y − μ) = D⁻¹(y − μ − Pw), they are ∂y = 2aα and ∂P = 2b D⁻¹PC⁻¹ − Σₖ ∂yₖ wₖᵀ. Scaling a row
    of y − μ and of P by s, and its D by s², adds only log s² to log |Σ|. So D ∂D = b − ½ ((y − μ) ∂y + P·∂P).
    """
    by_value, by_factor, by_diag = _empty_gradients(by_distance, by_log_det, value, loc, factor, diag)
    if by_solver:
        found = _gradients_by_solver((by_distance, by_log_det), value, loc, factor, diag, known)
        return by_value.copy_(found[0]), by_factor.copy_(found[2]), by_diag.copy_(found[3])

    b, twice_a = by_log_det.unsqueeze(-1), 2 * by_distance.T.unsqueeze(-1)
    mixing = torch.cat([torch.bmm(root.mT, root).mul_(2 * b.unsqueeze(-1)), -latent.mT], 1)
    blocks = Blocks(factor, spare=len(value))
    for block in blocks:
        members, run = block.members, block.run
        spare, _, precision = _residuals(block, value, loc, diag, known)
        rows = block.load(precision)
        spare.mul_(precision.unsqueeze(1))
        of_value = torch.baddbmm(spare, latent[members].mT, rows.mT, alpha=-1).mul_(twice_a[members])
        along = spare.mul_(of_value).sum(1)
        spare.copy_(of_value)
        of_factor = blocks.times(block.rows, mixing[members])  # [D⁻¹P ∂y] [2b C⁻¹; −wᵀ]
        along += rows.mul_(of_factor).sum(-1)
        by_value[:, members, run] = of_value.transpose(0, 1)
        by_factor[members, run] = of_factor
        by_diag[members, run] = precision.mul_(b[members]).sub_(along, alpha=0.5)
    return by_value, by_factor, by_diag


def _save(ctx: Any, inputs: tuple[Tensor, ...], output: tuple[Tensor, ...]) -> None:
    ctx.mark_non_differentiable(*output[2:])
    ctx.save_for_backward(*inputs[:5], *output[3:])


def _backward(ctx: Any, by_distance: Tensor, by_log_det: Tensor, *_: Tensor) -> tuple[Tensor | None, ...]:
    saved = ctx.saved_tensors
    if torch.is_grad_enabled() or transformed(by_distance, by_log_det):  # the gradient has a derivative too
        return *_gradients_by_solver((by_distance, by_log_det), *saved[:5]), None, None
    by_value, by_factor, by_diag = torch.ops.lrd.density_gradients(by_distance, by_log_det, *saved)
    return by_value, -by_value if ctx.needs_input_grad[1] else None, by_factor, by_diag, None, None


# `torch.library.custom_op` would import the compiler at the first call, which takes seconds.
_INPUTS = "Tensor value, Tensor loc, Tensor factor, Tensor diag, Tensor? known"
torch.library.define(
    "lrd::density", f"({_INPUTS}, Tensor? gram) -> (Tensor, Tensor, Tensor, Tensor, Tensor, Tensor)"
)
torch.library.impl("lrd::density", "default", _density)
torch.library.register_fake("lrd::density", _empty_results)
torch.library.register_autograd("lrd::density", _backward, setup_context=_save)
torch.library.define(
    "lrd::density_gradients",
    f"(Tensor by_distance, Tensor by_log_det, {_INPUTS}, Tensor root, Tensor latent, Tensor by_solver)"
    " -> (Tensor, Tensor, Tensor)",
)
torch.library.impl("lrd::density_gradients", "default", _gradients)
torch.library.register_fake("lrd::density_gradients", _empty_gradients)
