"""The loss for masks and label maps under an LR+D Gaussian over logits, as in Monteiro et al. (2020).

A pixel is foreground where its logit μ + Pz + √D ε is positive. Given z, pixels are therefore independent,
each with the probability Φ((μ + Pz) / √D). Among several classes, the true one's margin over each rival is
such a logit (one against each; Titsias, 2016).
"""

import math

import torch
from torch import Tensor
from torch.nn import functional

from lrd.distributions.classes import Logits

_NEWTON_STEPS, _MOST_RIVALS = 4, 4
_AREA_WEIGHT = 0.002
_BLOCKS_PER_SIDE = (1, 4)  # areas are scored over the whole picture, and over quarters of each side
_UNKNOWN = 0.5  # as a label it has no sign, so its likelihood is a constant
_LARGEST_SCORE = 12.0  # in standard deviations; float32 cannot tell the density's ratios beyond it


def _normal_density(score: Tensor) -> Tensor:
    return (-0.5 * score.square()).exp() / math.sqrt(2 * math.pi)


def _log_normal_cdf(score: Tensor) -> Tensor:
    """log Φ, continued linearly in the far lower tail. It is several times quicker than `log_ndtr`."""
    near = score.clamp(-_LARGEST_SCORE, _LARGEST_SCORE / 2)
    beyond = (score + _LARGEST_SCORE).clamp_max(0)
    return (0.5 * torch.erfc(-near / math.sqrt(2))).log() + _LARGEST_SCORE * beyond


def marginal_label_nll(loc: Tensor, variance: Tensor, labels: Tensor) -> Tensor:
    """Nats a pixel, when each pixel's label is scored alone."""
    return -_log_normal_cdf((2 * labels - 1) * loc * variance.rsqrt()).mean()


@torch.no_grad()
def _latent_posterior(offset: Tensor, columns: Tensor) -> tuple[Tensor, Tensor]:
    """Laplace's approximation to p(z | labels) ∝ N(z) ∏ Φ(offset + z · columns), by Newton's method.

    Returns the (B, 1, R) mode, and the Cholesky factor of the precision.
    """
    identity = torch.eye(columns.shape[1], dtype=columns.dtype, device=columns.device)
    mode = columns.new_zeros(len(columns), 1, columns.shape[1])
    for _ in range(_NEWTON_STEPS):
        score = (offset + mode @ columns).clamp(-_LARGEST_SCORE, _LARGEST_SCORE / 2)
        slope = _normal_density(score) / (0.5 * torch.erfc(-score / math.sqrt(2)))
        curvature = (slope * (slope + score)).clamp(0, 1)
        lower = torch.linalg.cholesky_ex(identity + (columns * curvature) @ columns.mT).L
        mode = mode + torch.cholesky_solve((slope @ columns.mT - mode).mT, lower).mT
    return mode, lower


def joint_label_nll(loc: Tensor, factor: Tensor, diag: Tensor, labels: Tensor) -> Tensor:
    """Nats a pixel of whole masks, by Laplace's approximation to the integral over z.

    Averaging over draws of z from its prior, as Monteiro et al. do, sees only the best draw once there are
    thousands of pixels. The gradient is Fisher's: that of log p(labels | z), averaged over z's posterior.
    """
    scale = ((2 * labels - 1) * diag.rsqrt())[:, None]
    offset, columns = loc[:, None] * scale, factor.mT * scale
    mode, lower = _latent_posterior(offset, columns)
    score = offset + mode @ columns
    with torch.no_grad():
        near = score.clamp(-_LARGEST_SCORE, _LARGEST_SCORE / 2)
        slope = _normal_density(near) / (0.5 * torch.erfc(-near / math.sqrt(2)))
        curvature = (slope * (slope + near)).clamp(0, 1)
        # The gradient of ½ log det(precision) with respect to the columns, at a fixed curvature.
        by_columns = torch.cholesky_inverse(lower) @ (columns * curvature)
    log_det = (by_columns * (columns - columns.detach())).sum() + lower.diagonal(dim1=1, dim2=2).log().sum()
    return (0.5 * mode.square().sum() - _log_normal_cdf(score).sum() + log_det) / labels.numel()


def area_nll(leads: Logits, labels: Tensor) -> Tensor:
    """How well each class's area in blocks of (B, C, *space) `labels` is predicted, to first order in z.

    The errors are scored as Laplace's, scaled to agree on Gaussian ones, so that no single picture rules.
    """
    std, space, labels = leads.stddev, labels.shape[2:], labels.flatten(2)
    score = (leads.loc / std).clamp(-_LARGEST_SCORE / 2, _LARGEST_SCORE / 2)
    probability, known = torch.special.ndtr(score).detach(), labels != _UNKNOWN
    slopes = (_normal_density(score) / std * known)[:, :, None]
    fixed = torch.stack([labels - probability, probability * (1 - probability)], -1) * known[..., None]
    total = std.new_zeros(())
    for blocks in _BLOCKS_PER_SIDE:
        block_of = torch.zeros((), dtype=torch.long, device=std.device)
        for side in space:
            block_of = block_of[..., None] * blocks + torch.arange(side, device=std.device) * blocks // side
        members = functional.one_hot(block_of.flatten()).T.to(std)
        error, independent = (members @ fixed).unbind(-1)
        area_std = (1 + independent + ((members * slopes) @ leads.factor).square().sum(-1)).sqrt()
        total = total + (math.sqrt(math.pi / 2) * error.abs() / area_std + area_std.log()).mean()
    return total


def _binary_choices(logits: Logits, labels: Tensor) -> tuple[Logits, Tensor]:
    """Logits that should be positive where their labels are 1, for (B, C, N) `labels`."""
    if labels.shape[1] == 1:
        return logits, labels
    is_known, true = labels.max(1, keepdim=True)
    others = logits.loc.detach().scatter(1, true, -math.inf)
    rivals = others.topk(min(labels.shape[1] - 1, _MOST_RIVALS), 1).indices
    return logits.chosen(true).less(logits.chosen(rivals)), is_known.expand_as(rivals)


def covariance_label_loss(loc: Tensor, factor: Tensor, diag: Tensor, labels: Tensor) -> Tensor:
    """The terms that train P and D, for (B, C, *space) `labels` of 0 and 1, and NaN where unknown."""
    labels, logits = labels.nan_to_num(_UNKNOWN), Logits.of(loc, factor, diag, labels.shape[1])
    choices, signs = _binary_choices(logits, labels.flatten(2))
    loc, factor, diag, flat = (part.flatten(1, 2) for part in (*choices, signs))
    loss = marginal_label_nll(loc, diag + factor.square().sum(-1), flat) * signs.shape[1]
    if not factor.shape[-1]:
        return loss
    joint = joint_label_nll(loc, factor, diag, flat) * signs.shape[1]
    return loss + joint + _AREA_WEIGHT * labels.shape[1] * area_nll(logits.leads(), labels)


def label_loss(output: tuple[Tensor, Tensor, Tensor], labels: Tensor, progress: float = 1.0) -> Tensor:
    """The training loss for a head's `output` over logits, and `labels` as above.

    As in the loss for real values, only the first term trains the mean. The covariance's terms come in over
    the first fifth of `progress`, once the mean's errors are worth describing.
    """
    loc, factor, diag = output
    entropy = functional.cross_entropy if labels.shape[1] > 1 else functional.binary_cross_entropy_with_logits
    each = entropy(loc.view_as(labels), labels.nan_to_num(), reduction="none").flatten(1)
    covariance = covariance_label_loss(loc.detach(), factor, diag, labels)
    return (each * ~labels[:, 0].flatten(1).isnan()).mean() + 0.5 * min(1, 5 * progress) * covariance
