"""Ways to draw weights: what they share, and the paper's four."""

import copy
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass
from typing import Any, ClassVar, Literal, Protocol, Self

import torch
from torch import Tensor, nn

from lrd.distributions.gaussian import LowRankGaussian
from lrd.errors import LrdError, require_count
from lrd.posterior.combining import AnyDraw, Draw, Heads, Parts, Rank, part_ranks
from lrd.posterior.folding import fold

RankOrAuto = Rank | Literal["auto"]


@dataclass(frozen=True)
class PredictOptions:
    """How weight samples are drawn and combined; `Model.predict` explains each."""

    samples: int = 64
    rank: Rank = 64
    seed: int = 0
    update_diagonal: bool = True
    expected_weights: bool = False
    exact: bool | None = None

    def __post_init__(self) -> None:
        require_count("samples", self.samples, 1)
        require_count("seed", self.seed)
        part_ranks(self.rank)

    def generator(self) -> torch.Generator:
        return torch.Generator().manual_seed(int(self.seed) % 2**63)


class RandomNetwork(Protocol):
    """What a posterior asks of a network."""

    task: Any

    @property
    def least_rank(self) -> int:
        """The columns that a prediction keeps by default, at the least."""

    def __call__(self, x: Tensor, generator: torch.Generator | None = None) -> Draw:
        """One weight sample for a batch of inputs, or the expected weights without a `generator`."""

    def sample(self, x: Tensor, count: int, generator: torch.Generator) -> Iterator[Draw]:
        """`count` dropout samples for one input, sharing the layers that come before the first dropout."""

    def differentiable(self) -> nn.Module:
        """A module with the same `forward`, whose weights can be varied."""


_POSTERIORS: dict[str, type["Posterior"]] = {}


class Posterior:
    """A way to draw the weights of some trained `networks`.

    A subclass writes `draws`, and perhaps `fit`. `class Mine(Posterior, method="mine")` makes that method
    known to recipes, cards and `load`.
    """

    method: ClassVar[str]
    has_members: ClassVar[bool] = False
    """Whether it takes several networks, each trained from its own seed."""
    has_expected_weights: ClassVar[bool] = True
    """Whether one pass with the mean of the weights can stand in for the samples' aleatoric part."""
    shares_covariance: ClassVar[bool] = False
    """Whether its samples differ only in their means, so that the expected weights' covariance is exact."""

    family: ClassVar[str | None] = None
    """The one family of networks that it works with, if it does not work with all."""
    reads_weights_of: ClassVar[str | None] = None
    """The method whose trained weights serve this one too."""
    max_samples: ClassVar[int | None] = 1024
    default_rank: ClassVar[Rank] = PredictOptions.rank

    def __init_subclass__(cls, method: str | None = None, **keywords: Any) -> None:
        super().__init_subclass__(**keywords)
        cls.method = method or vars(cls).get("method") or cls.__name__.lower()
        if method:
            _POSTERIORS[method] = cls

    def __init__(self, networks: Sequence[RandomNetwork]) -> None:
        self.networks = networks
        self.state: dict[str, Tensor] = {}
        """What `fit` found. It is stored, and moved between devices, with the weights."""

    def with_networks(self, networks: Sequence[RandomNetwork]) -> Self:
        """The same posterior over other `networks`, which are views of the same weights."""
        twin = copy.copy(self)
        twin.networks = networks
        return twin

    def fit(self, batches: Iterable[tuple[Tensor, Tensor]]) -> None:
        """Fill the dictionary of tensors `state` from (inputs, targets) `batches`, after training."""

    def chosen_rank(self, asked: RankOrAuto) -> Rank:
        """The rank that was `asked` for, or this method's own in place of "auto"."""
        if asked != "auto":
            return asked
        usual = self.default_rank
        return max(usual, self.networks[0].least_rank) if isinstance(usual, int) else usual

    def count(self, samples: int) -> int:
        """How many weight samples it gives when asked for `samples`."""
        return samples

    def draws(self, x: Tensor, count: int, generator: torch.Generator) -> Iterator[AnyDraw]:
        """Yield `count` weight samples' (S,) mean, (S, R) factor and (S,) diagonal for one input `x`.

        All randomness comes from the `generator`.
        """
        raise NotImplementedError

    def expected(self, x: Tensor) -> Draw:
        """The prediction for one input `x` under the mean weights, as a batch of one."""
        return self.networks[0](x[None])

    def expected_gaussians(self, x: Tensor) -> tuple[LowRankGaussian, LowRankGaussian]:
        """The LR+D head's Gaussian for `x` under the mean weights, and the diagonal head's."""
        drawn = self.expected(x)
        low_rank = LowRankGaussian(drawn.loc[0], drawn.cov_factor[0], drawn.cov_diag[0])
        if drawn.baseline_diag is None:
            return low_rank, low_rank.independent()
        return low_rank, LowRankGaussian(low_rank.loc, low_rank.cov_factor[:, :0], drawn.baseline_diag[0])

    def predict(self, x: Tensor, options: PredictOptions) -> Heads:
        """Draw and combine weight samples for one input `x`, by the `options` of `Model.predict`."""
        count = self.count(options.samples)
        draws = self.draws(x, count, options.generator())
        if not (options.expected_weights or self.shares_covariance):
            return fold(draws, count, options.rank, options.update_diagonal, options.exact)

        expected_low_rank, expected_diagonal = self.expected_gaussians(x)
        # Copies, since a view would keep the whole of the head's output alive.
        means = ((drawn[0].clone(), drawn[1][..., :0].clone(), drawn[2]) for drawn in draws)
        low_rank, diagonal = fold(means, count, options.rank, options.update_diagonal, options.exact)
        return Heads(low_rank.with_aleatoric(expected_low_rank), diagonal.with_aleatoric(expected_diagonal))


def method_names() -> tuple[str, ...]:
    return tuple(_POSTERIORS)


def posterior_named(method: str) -> type[Posterior]:
    if method not in _POSTERIORS:
        raise LrdError(f"unknown method {method!r}; choose from {', '.join(_POSTERIORS)}")
    return _POSTERIORS[method]


class Dropout(Posterior, method="dropout"):
    """Dropout stays on at test time (Gal and Ghahramani, 2016)."""

    def draws(self, x: Tensor, count: int, generator: torch.Generator) -> Iterator[Draw]:
        return self.networks[0].sample(x, count, generator)


class Variational(Posterior, method="svi"):
    """Every pass draws the weights of the network's variational layers."""

    def draws(self, x: Tensor, count: int, generator: torch.Generator) -> Iterator[Draw]:
        return (self.networks[0](x[None], generator) for _ in range(count))


class Ensemble(Posterior, method="ensemble"):
    """Each network is one weight sample (Lakshminarayanan et al., 2017)."""

    has_members = True
    has_expected_weights = False

    def count(self, samples: int) -> int:
        return min(samples, len(self.networks))

    def draws(self, x: Tensor, count: int, generator: torch.Generator) -> Iterator[Draw]:
        return (network(x[None]) for network in self.networks[:count])

    def expected(self, x: Tensor) -> Draw:
        raise LrdError(
            "an ensemble has no expected weights: its members sit in different minima, so the average "
            "of their weights is not a working network"
        )


class PointEstimate(Posterior, method="none"):
    """One network, taken as certain."""

    has_expected_weights = False  # they are its one sample
    reads_weights_of = "ensemble"
    default_rank = None  # one sample has no more columns than its head

    def count(self, samples: int) -> int:
        return 1

    def draws(self, x: Tensor, count: int, generator: torch.Generator) -> Iterator[Draw]:
        yield self.expected(x)

    def predict(self, x: Tensor, options: PredictOptions) -> Heads:
        """There is nothing to combine, so a large factor is not copied."""
        return Heads(*map(Parts.of, self.expected_gaussians(x)))
