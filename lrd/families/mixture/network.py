"""A mixture's network, its two ways to predict, and the settings that rebuild it."""

import math
from collections.abc import Iterator, Sequence
from dataclasses import dataclass

import torch
from torch import Tensor

from lrd.architecture import Architecture
from lrd.distributions.gaussian import LowRankGaussian
from lrd.distributions.mixture import LowRankMixture
from lrd.distributions.upsampling import stack_gaussians
from lrd.errors import LrdError, require_count, require_dropout_rate
from lrd.families.mixture.layers import DenseTrunk, MixtureHead
from lrd.families.mixture.wide import WideCovariance
from lrd.network import BaseNetwork
from lrd.posterior.combining import Draw, Heads, Parts
from lrd.posterior.methods import Posterior, PredictOptions
from lrd.tasks import Task

_MOST_INPUTS, _MOST_ENTRIES, _MOST_COMPONENTS = 16_384, 2048, 1024
WIDE_RANK, _WIDE_SAMPLES = 256, 64


class Mixture(Posterior, method="mixture"):
    """MC dropout draws the components' weights. The components themselves come from the expected weights."""

    family = "mixture"
    has_expected_weights = False  # they would give the same components
    networks: Sequence["MixtureNetwork"]

    def predict(self, x: Tensor, options: PredictOptions) -> Heads:
        mixture, drawn_weights = self.networks[0].averaged_mixture(x, options.samples, options.generator())
        aleatoric, epistemic = _split_covariance(mixture, drawn_weights)
        diagonal = Parts(aleatoric.independent(), epistemic.independent())
        return Heads(Parts(aleatoric, epistemic, mixture=mixture), diagonal)


def _split_covariance(mixture: LowRankMixture, drawn: Tensor) -> tuple[LowRankGaussian, LowRankGaussian]:
    """The mean of the T samples' covariances and the covariance of their means, which sum to the mixture's.

    With M the components' centred means, a sample's covariance between components is Mᵀ(diag w − wwᵀ)M.
    """
    parts, mean, count = mixture.gaussians, mixture.mean, len(drawn)
    centred, wide = parts.loc - mean, drawn.double()
    values, vectors = torch.linalg.eigh(wide.mean(0).diag() - wide.T @ wide / count)
    between = centred.T @ (vectors * values.clamp_min(0).sqrt()).to(centred)
    within = (parts.cov_factor * mixture.weights.sqrt()[:, None, None]).movedim(0, 1).flatten(1)
    aleatoric = LowRankGaussian(mean, torch.cat([within, between], 1), mixture.weights @ parts.cov_diag)
    epistemic = LowRankGaussian(mean, centred.T @ drawn.T / math.sqrt(count), torch.zeros_like(mean))
    return aleatoric, epistemic


class Wide(Posterior, method="wide"):
    """One Gaussian of rank 256 from a mixture's network, with its epistemic part left inside it."""

    family = reads_weights_of = "mixture"
    default_rank = WIDE_RANK
    has_expected_weights = False
    networks: Sequence["MixtureNetwork"]

    def count(self, samples: int) -> int:
        return 1

    def draws(self, x: Tensor, count: int, generator: torch.Generator) -> Iterator[Draw]:
        mixture, _ = self.networks[0].averaged_mixture(x, _WIDE_SAMPLES, generator)
        (gaussian,) = self.networks[0].wide.gaussians(mixture, [WIDE_RANK])
        yield Draw(gaussian.loc, gaussian.cov_factor, gaussian.cov_diag)


@dataclass(frozen=True, kw_only=True)
class MixtureArchitecture(Architecture, family="mixture"):
    """A dense network that predicts a mixture, for aligned pictures with at most 2,048 predicted entries.

    It has `components` Gaussians of `rank` columns each, up to 64. Given the `labels` of an idx data set, it
    has that many for each label. `width` is its layers' and `dropout` their rate. `method` is "mixture", or
    "wide" for one Gaussian from the same network. `members` and `reference_variance` are not used.
    """

    method: str = Mixture.method
    components: int = 32
    labels: tuple[int, ...] = ()
    width: int = 384
    dropout: float = 0.15

    def __post_init__(self) -> None:
        super().__post_init__()
        if self.method not in (Mixture.method, Wide.method):
            raise LrdError(f"a mixture's network serves the methods mixture and wide, not {self.method}")
        require_count("components", self.components, 1, _MOST_COMPONENTS // self.groups)
        require_count("a component's rank", self.rank, 0, 64)
        require_count("width", self.width, 1, 4096)
        require_dropout_rate(self.dropout)

    @property
    def groups(self) -> int:
        """How many sets of `components` it has: one for each label, or else one."""
        return len(self.labels) or 1

    def build(self, task: Task) -> "MixtureNetwork":
        if not (task.input_is_picture and task.output_is_picture):
            raise LrdError(
                f"a mixture's network predicts a picture from a picture, which {task.kind} does not"
            )
        if task.size > _MOST_ENTRIES or _input_count(task) > _MOST_INPUTS:
            raise LrdError(
                f"a mixture's network predicts at most {_MOST_ENTRIES:,} entries from {_MOST_INPUTS:,}, "
                f"not {task.size:,} from {_input_count(task):,}"
            )
        return MixtureNetwork(task, self)


def _input_count(task: Task) -> int:
    channels, height, width = task.input_shape
    return channels * height * width - (task.size if task.hidden else 0)


class MixtureNetwork(BaseNetwork):
    """visible pixels → dense trunk → weighted components. Called, it gives their moment match."""

    def __init__(self, task: Task, architecture: MixtureArchitecture) -> None:
        super().__init__(task)
        count = architecture.groups * architecture.components
        self.labels = [str(label) for label in architecture.labels for _ in range(architecture.components)]
        self.body = DenseTrunk(_input_count(task), architecture.width, architecture.dropout)
        self.mixture_head = MixtureHead(architecture.width, task.size, count, architecture.rank)
        self.wide = WideCovariance(architecture.groups, task.size)

    def visible_pixels(self, x: Tensor) -> Tensor:
        """(..., C, H, W) inputs as the vectors that the trunk reads."""
        return x[..., ~self.task.mask.to(x.device)].flatten(-2) if self.task.hidden else x.flatten(-3)

    def mixture(self, x: Tensor) -> LowRankMixture:
        """The prediction for one (C, H, W) input under the expected weights."""
        head, features = self.mixture_head, self.body(self.visible_pixels(x)[None])
        logit, factor, diag = head.components(features, torch.arange(len(head.logits), device=x.device))
        components = LowRankGaussian(logit.sigmoid(), factor, diag)
        return LowRankMixture(components, logits=head.log_weights(features)[0], labels=self.labels or None)

    def averaged_mixture(
        self, x: Tensor, count: int, generator: torch.Generator
    ) -> tuple[LowRankMixture, Tensor]:
        """The mixture over T dropout samples, and the (T, K) weights that they give."""
        expected, features = self.mixture(x), self.body(self.visible_pixels(x).expand(count, -1), generator)
        drawn = self.mixture_head.log_weights(features)
        averaged = LowRankMixture(expected.components, logits=drawn.logsumexp(0), labels=expected.labels)
        return averaged, drawn.exp()

    def forward(self, x: Tensor, generator: torch.Generator | None = None) -> Draw:
        mixtures = (
            self.mixture(one) if generator is None else self.averaged_mixture(one, 1, generator)[0]
            for one in x
        )
        matched = stack_gaussians([mixture.moment_matched() for mixture in mixtures])
        return Draw(matched.loc, matched.cov_factor, matched.cov_diag)
