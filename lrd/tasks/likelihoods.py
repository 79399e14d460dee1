"""How a task's targets depend on the predicted Gaussian: they are its values, or the labels of its logits.

`loss` trains the mean, the covariance and the diagonal head together. `covariance_loss` trains the covariance
alone, for a (B, C, ...) target. NaN marks an unknown target.
"""

from torch import Tensor

from lrd.nn.label_loss import covariance_label_loss, label_loss
from lrd.nn.likelihood import diagonal_nll, low_rank_nll
from lrd.nn.loss import loss_weights, marginal_loss, scheduled_loss
from lrd.posterior.combining import Draw

_BASELINE_WEIGHT, _LABEL_BASELINE_WEIGHT = 0.3, 0.1
_LABEL_GAIN = 20  # only the few pixels near an outline can gain anything


def _known(target: Tensor) -> Tensor | None:
    return ~target.isnan() if target.isnan().any() else None


class GaussianLikelihood:
    has_labels = False

    def loss(self, output: Draw, target: Tensor, progress: float, schedule: str, variance: float) -> Tensor:
        loc, factor, diag, baseline_diag = output
        weights = loss_weights(progress, schedule)
        loss = scheduled_loss((loc, factor, diag), target, weights, variance)
        if not factor.shape[-1]:
            return loss
        residual, known = target - loc.detach(), _known(target)
        marginal = marginal_loss(residual, factor, diag, known)
        baseline = 0.0 if baseline_diag is None else diagonal_nll(residual, baseline_diag, known)
        return loss + weights.joint * (marginal + _BASELINE_WEIGHT * baseline) + weights.diagonal * baseline

    def covariance_loss(self, loc: Tensor, factor: Tensor, diag: Tensor, target: Tensor) -> Tensor:
        residual = target.flatten(1) - loc
        known = _known(residual)
        return low_rank_nll(residual, factor, diag, known) + marginal_loss(residual, factor, diag, known)


class CategoricalLikelihood:
    """A pixel takes the class with the largest logit. Targets are (B, C, *space), and 1 at the true class."""

    has_labels = True

    def loss(self, output: Draw, target: Tensor, progress: float, schedule: str, variance: float) -> Tensor:
        loc, factor, diag, baseline_diag = output
        loss = label_loss((loc, factor, diag), target, progress)
        if baseline_diag is None:
            return loss
        baseline = covariance_label_loss(loc.detach(), factor[..., :0], baseline_diag, target)
        return loss + _LABEL_BASELINE_WEIGHT * baseline

    def covariance_loss(self, loc: Tensor, factor: Tensor, diag: Tensor, target: Tensor) -> Tensor:
        return _LABEL_GAIN * covariance_label_loss(loc, factor, diag, target)


Likelihood = GaussianLikelihood | CategoricalLikelihood
