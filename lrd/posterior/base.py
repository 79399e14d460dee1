"""What every way to draw weights has in common."""

from collections.abc import Iterable, Iterator, Sequence
from typing import Any, ClassVar, NamedTuple, Protocol

import torch
from torch import Tensor

from lrd.errors import LrdError


class Draw(NamedTuple):
    """The Gaussians that n weight samples predict. For a single sample, the first axis may be left out."""

    loc: Tensor
    """(n, S)"""
    cov_factor: Tensor
    """(n, S, Rw)"""
    cov_diag: Tensor
    """(n, S)"""
    baseline_diag: Tensor | None = None
    """(n, S): the variances of a diagonal head about the same mean, if the network has one."""


AnyDraw = Draw | tuple[Tensor, Tensor, Tensor]


class RandomNetwork(Protocol):
    """What a posterior asks of a network."""

    def __call__(self, x: Tensor, generator: torch.Generator | None = None) -> Draw:
        """One weight sample for a batch of inputs, or the expected weights without a `generator`."""

    def sample(self, x: Tensor, count: int, generator: torch.Generator) -> Iterator[Draw]:
        """`count` dropout samples for one input, sharing the layers that come before the first dropout."""


_POSTERIORS: dict[str, type["Posterior"]] = {}


class Posterior:
    """A distribution over the weights of some trained networks.

    `class Mine(Posterior, method="mine")` makes that method known to recipes, cards and `lrd.load`.
    """

    method: ClassVar[str]
    has_members: ClassVar[bool] = False
    """Whether it takes several networks, each trained from its own seed."""
    has_expected_weights: ClassVar[bool] = True
    """Whether one pass with the mean of the weights can stand in for the samples' aleatoric part."""
    shares_covariance: ClassVar[bool] = False
    """Whether its samples differ only in their means, so that the expected weights' covariance is exact."""

    def __init_subclass__(cls, method: str | None = None, **keywords: Any) -> None:
        super().__init_subclass__(**keywords)
        cls.method = method or cls.__name__.lower()
        if method:
            _POSTERIORS[method] = cls

    def __init__(self, networks: Sequence[RandomNetwork]) -> None:
        self.networks = networks
        self.state: dict[str, Tensor] = {}
        """What `fit` found. It is stored, and moved between devices, with the weights."""

    def fit(self, batches: Iterable[tuple[Tensor, Tensor]]) -> None:
        """Fill `state` from (inputs, targets) batches, once the networks are trained."""

    def count(self, samples: int) -> int:
        """How many weight samples it gives when asked for `samples`."""
        return samples

    def draws(self, x: Tensor, count: int, generator: torch.Generator) -> Iterator[AnyDraw]:
        """The `Draw`s, or (mean, factor, diagonal), of `count` weight samples for one input."""
        raise NotImplementedError

    def expected(self, x: Tensor) -> Draw:
        """The prediction for one input under the expected weights, as a batch of one."""
        return self.networks[0](x[None])


def methods() -> tuple[str, ...]:
    return tuple(_POSTERIORS)


def posterior_named(method: str) -> type[Posterior]:
    if method not in _POSTERIORS:
        raise LrdError(f"unknown method {method!r}; choose from {', '.join(_POSTERIORS)}")
    return _POSTERIORS[method]
