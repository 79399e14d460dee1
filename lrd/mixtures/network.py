"""A mixture model's network, and the settings that rebuild it."""

from collections.abc import Iterator
from dataclasses import dataclass

import torch
from torch import Tensor, nn

from lrd.architecture import Architecture
from lrd.distributions.gaussian import LowRankGaussian
from lrd.distributions.mixture import LowRankMixture
from lrd.errors import LrdError, require_count
from lrd.mixtures.wide import WideCovariance
from lrd.network import Network
from lrd.nn.dense import DenseTrunk
from lrd.nn.mixture_head import MixtureHead
from lrd.posterior import Draw, Posterior
from lrd.tasks import Task

_MOST_INPUTS, _MOST_ENTRIES, _MOST_COMPONENTS = 16_384, 2048, 1024
WIDE_RANK, _WIDE_SAMPLES = 256, 64


class Mixture(Posterior, method="mixture"):
    """MC dropout draws the components' weights. The components themselves come from the expected weights."""

    has_expected_weights = False  # they would give the same components

    def draws(self, x: Tensor, count: int, generator: torch.Generator) -> Iterator[Draw]:
        return self.networks[0].sample(x, count, generator)


class Wide(Posterior, method="wide"):
    """One Gaussian of rank 256 from a mixture's network, with its epistemic part left inside it."""

    has_expected_weights = False

    def count(self, samples: int) -> int:
        return 1

    def draws(self, x: Tensor, count: int, generator: torch.Generator) -> Iterator[Draw]:
        (network,) = self.networks
        assert isinstance(network, MixtureNetwork)
        mixture, _ = network.averaged_mixture(x, _WIDE_SAMPLES, generator)
        (gaussian,) = network.wide.gaussians(mixture, [WIDE_RANK])
        yield Draw(gaussian.loc[None], gaussian.cov_factor[None], gaussian.cov_diag[None])


@dataclass(frozen=True, kw_only=True)
class MixtureArchitecture(Architecture, family="mixture"):
    """A dense trunk with a `MixtureHead`. `rank` counts the columns of each component."""

    method: str = Mixture.method
    components: int = 32
    """For each of the `labels`, or in all if there are none."""
    labels: tuple[int, ...] = ()
    """The classes of an idx data set that get components of their own, and give them their names."""
    width: int = 384
    dropout: float = 0.15

    def __post_init__(self) -> None:
        super().__post_init__()
        if self.method not in (Mixture.method, Wide.method):
            raise LrdError(f"a mixture's network serves the methods mixture and wide, not {self.method}")
        require_count("components", self.components, 1, _MOST_COMPONENTS // self.groups)
        require_count("a component's rank", self.rank, 0, 64)
        require_count("width", self.width, 1, 4096)
        if not 0 < self.dropout < 1:
            raise LrdError(f"the dropout rate lies between 0 and 1, not {self.dropout}")

    @property
    def groups(self) -> int:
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


class MixtureNetwork(Network):
    """visible pixels → dense trunk → weighted components. Called, it gives their moment match."""

    def __init__(self, task: Task, architecture: MixtureArchitecture) -> None:
        nn.Module.__init__(self)
        self.task, count = task, architecture.groups * architecture.components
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

    def drawn_log_weights(self, x: Tensor, count: int, generator: torch.Generator) -> Tensor:
        """(T, K): the components' log weights under each of `count` dropout samples."""
        return self.mixture_head.log_weights(self.body(self.visible_pixels(x).expand(count, -1), generator))

    def averaged_mixture(
        self, x: Tensor, count: int, generator: torch.Generator
    ) -> tuple[LowRankMixture, Tensor]:
        """The mixture over T dropout samples, and the (T, K) weights that they give."""
        expected, drawn = self.mixture(x), self.drawn_log_weights(x, count, generator)
        averaged = LowRankMixture(expected.components, logits=drawn.logsumexp(0), labels=expected.labels)
        return averaged, drawn.exp()

    def sample(self, x: Tensor, count: int, generator: torch.Generator) -> Iterator[Draw]:
        components = self.mixture(x).components
        for logits in self.drawn_log_weights(x, count, generator):
            matched = LowRankMixture(components, logits=logits).moment_matched()
            yield Draw(matched.loc[None], matched.cov_factor[None], matched.cov_diag[None])

    def forward(self, x: Tensor, generator: torch.Generator | None = None) -> Draw:
        if generator is not None:
            draws = [next(self.sample(one, 1, generator))[:3] for one in x]
            return Draw(*map(torch.cat, zip(*draws, strict=True)))
        matched = [self.mixture(one).moment_matched() for one in x]
        return Draw(
            *map(torch.stack, zip(*((g.loc, g.cov_factor, g.cov_diag) for g in matched), strict=True))
        )
