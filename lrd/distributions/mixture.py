"""A mixture of LR+D Gaussians, or of Student's t distributions, as a torch distribution."""

from collections.abc import Callable, Sequence
from typing import Any, NamedTuple

import torch
from torch import Tensor
from torch.distributions import Categorical, MixtureSameFamily

from lrd.distributions import checks
from lrd.distributions.checks import Index, positions_of
from lrd.distributions.gaussian import LowRankGaussian, Missing, VectorDistribution
from lrd.distributions.student_t import LowRankStudentT
from lrd.errors import LrdError, require_count

Components = LowRankGaussian | LowRankStudentT
_BISECTIONS = 60


def _bisect(cdf: Callable[[Tensor], Tensor], levels: Tensor, low: Tensor, high: Tensor) -> Tensor:
    """A mixture's quantiles, which lie between its components' lowest and highest."""
    unbounded = torch.where(levels < 0.5, low, high)
    for _ in range(_BISECTIONS):
        middle = (low + high) / 2
        is_below = cdf(middle) < levels
        low, high = torch.where(is_below, middle, low), torch.where(is_below, high, middle)
    return torch.where(unbounded.isinf(), unbounded, high)


class ScalarMixture(MixtureSameFamily):
    """Adds the `icdf` that torch's class lacks."""

    def icdf(self, value: Tensor) -> Tensor:
        bounds = self.component_distribution.icdf(value.unsqueeze(-1)).aminmax(dim=-1)
        return _bisect(self.cdf, value, *bounds)


class Alternative(NamedTuple):
    """The components that share a label."""

    label: str
    weight: float
    mixture: "LowRankMixture"
    """The distribution given that this alternative is the true one."""


class LowRankMixture(VectorDistribution):
    """p(y) = Σₖ wₖ N(y; μₖ, Dₖ + PₖPₖᵀ), or the same with Student's t in place of N.

    The last batch axis of `components` runs over the K components. Give their (..., K) `weights` or `logits`,
    which are normalised here; with neither, they weigh the same. `labels` names each for `alternatives`.
    """

    def __init__(
        self,
        components: Components,
        weights: Tensor | Sequence[float] | None = None,
        *,
        logits: Tensor | None = None,
        labels: Sequence[str] | None = None,
    ) -> None:
        if not (isinstance(components, Components) and components.batch_shape[-1:].numel()):
            raise LrdError(f"the components are a batch of at least one LowRankGaussian, not {components!r}")
        if not components.batch_shape:
            raise LrdError("the components need a batch axis: loc (K, S), cov_factor (K, S, R) and cov_diag")
        count = components.batch_shape[-1]
        log_weights = _log_weights(components, weights, logits)
        if labels is not None and len(labels) != count:
            raise LrdError(f"there are {len(labels)} labels for {count} components")
        shape = torch.broadcast_shapes(log_weights.shape, components.batch_shape)
        self.components = components if components.batch_shape == shape else components.expand(shape)
        self.log_weights = log_weights.expand(shape)
        self.labels = None if labels is None else tuple(labels)
        super().__init__(shape[:-1], components.event_shape, validate_args=False)

    def __repr__(self) -> str:
        batch = f", batch_shape={tuple(self.batch_shape)}" if self.batch_shape else ""
        return f"LowRankMixture(size={self.size}, count={self.count}, rank={self.components.rank}{batch})"

    def _with(self, components: Components) -> "LowRankMixture":
        return LowRankMixture(components, logits=self.log_weights, labels=self.labels)

    def expand(self, batch_shape: Sequence[int], _instance: Any = None) -> "LowRankMixture":
        """The same distribution with that `batch_shape`, without a copy. `_instance` is not used."""
        return self._with(self.components.expand((*batch_shape, self.count)))

    def to(self, *args: Any, **kwargs: Any) -> "LowRankMixture":
        """On another device or in another type; `args` and `kwargs` are those of `Tensor.to`."""
        return self._with(self.components.to(*args, **kwargs))

    @property
    def count(self) -> int:
        """K, the number of components."""
        return self.log_weights.shape[-1]

    @property
    def weights(self) -> Tensor:
        """The components' (..., K) weights, which sum to 1."""
        return self.log_weights.exp()

    @property
    def gaussians(self) -> LowRankGaussian:
        """The components, or the Gaussians that they are built on."""
        return self.components if isinstance(self.components, LowRankGaussian) else self.components.gaussian

    def _averaged(self, values: Tensor) -> Tensor:
        """The weighted mean of (..., K, S) values over the components."""
        return (self.weights.unsqueeze(-1) * values).sum(-2)

    @staticmethod
    def _per_component(vectors: Tensor) -> Tensor:
        return vectors.unsqueeze(-2) if vectors.ndim > 1 else vectors

    def _vectors(self, name: str, value: Any, size: int) -> Tensor:
        """A caller's (..., size) values, shaped to meet every component."""
        tensor = torch.atleast_1d(checks.as_real(name, value, self.log_weights.device))
        checks.require_vectors(name, tensor, size, self.batch_shape)
        return self._per_component(tensor)

    @property
    def mean(self) -> Tensor:
        return self._averaged(self.components.loc)

    @property
    def variance(self) -> Tensor:
        between = (self.components.loc - self.mean.unsqueeze(-2)).square()
        return self._averaged(self.components.variance + between)

    def moment_matched(self, rank: int | None = None) -> LowRankGaussian:
        """The Gaussian of the same mean and covariance, with K (R + 1) columns or truncated to `rank`."""
        parts, mean = self.components, self.mean
        parts = parts if isinstance(parts, LowRankGaussian) else parts.moment_matched()
        columns = torch.cat([parts.cov_factor, (parts.loc - mean.unsqueeze(-2)).unsqueeze(-1)], -1)
        factor = (columns * (self.log_weights / 2).exp()[..., None, None]).movedim(-3, -2).flatten(-2)
        matched = LowRankGaussian(mean, factor, self._averaged(parts.cov_diag))
        return matched if rank is None else matched.truncate(rank)

    def independent(self) -> LowRankGaussian:
        """The Gaussian of the same means and variances, with no correlations."""
        return LowRankGaussian(mean := self.mean, mean.new_zeros(self.size, 0), self.variance)

    def _log_joint(self, value: Tensor, missing: Missing) -> Tensor:
        """log wₖ + log pₖ(value)."""
        missing = "marginalize" if checks.is_masked(value) else missing
        return self.log_weights + self.components.log_prob(
            self._vectors("the value", value, self.size), missing
        )

    def log_prob(self, value: Tensor, missing: Missing = "error") -> Tensor:
        """The exact log density of `value` in nats, with `missing` as in `LowRankGaussian.log_prob`."""
        return self._log_joint(value, missing).logsumexp(-1)

    def responsibilities(self, value: Tensor, missing: Missing = "error") -> Tensor:
        """(..., K): the probability that each component gave `value`, with `missing` as in `log_prob`."""
        return self._log_joint(value, missing).softmax(-1)

    @torch.no_grad()
    def sample(self, sample_shape: Sequence[int] = (), generator: torch.Generator | None = None) -> Tensor:
        """(sample_shape, ..., S) draws. A `generator` leaves torch's global seed alone."""
        loc, draws = self.components.loc, torch.Size(sample_shape).numel()
        samples = loc.new_empty(draws, self.batch_shape.numel(), self.size)
        if draws:
            weights = self.weights.reshape(-1, self.count).to(
                loc.device if generator is None else generator.device
            )
            chosen = torch.multinomial(weights, draws, replacement=True, generator=generator).to(loc.device)
            # One component at a time, so that no factor is copied for each sample.
            for member, picks in enumerate(chosen):
                place = [int(i) for i in torch.unravel_index(torch.tensor(member), self.batch_shape)]
                for component in picks.unique().tolist():
                    rows = (picks == component).nonzero()[:, 0]
                    samples[rows, member] = self.components[(*place, component)].sample(
                        (len(rows),), generator
                    )
        return samples.reshape(*sample_shape, *self.batch_shape, self.size)

    def cdf(self, value: Tensor | float) -> Tensor:
        """For each entry alone, the probability that it is at most its `value`."""
        values = torch.atleast_1d(checks.as_real("the value", value))
        return self._averaged(self.components.cdf(self._per_component(values)))

    @torch.no_grad()
    def icdf(self, value: Tensor | float) -> Tensor:
        """The inverse of `cdf`: each entry's quantile at the probability `value`."""
        levels = torch.atleast_1d(checks.as_real("the probability", value, self.log_weights.device))
        # Entries are inverted one by one, so the correlations need not be carried along.
        wide = self._with(self.components.truncate(0)).to(torch.float64)
        bounds = wide.components.icdf(self._per_component(levels)).aminmax(dim=-2)
        return _bisect(wide.cdf, levels, *bounds).to(self.components.loc)

    def marginal(self, index: Index) -> "LowRankMixture":
        """The mixture over the entries at `index`, in its order: positions, a slice or a mask."""
        return self._with(self.components.marginal(index))

    def condition(
        self, index: Index, values: Tensor, noise_variance: Tensor | float = 0.0, keep_observed: bool = False
    ) -> "LowRankMixture":
        """The mixture given `values` at `index`, with each weight multiplied by its component's evidence.

        `noise_variance` and `keep_observed` are as in `LowRankGaussian.condition`.
        """
        seen = positions_of(index, self.size, self.log_weights.device)
        if not len(seen):
            return self
        measured = self._vectors("values", values, len(seen))
        noise = self._per_component(checks.as_real("noise_variance", noise_variance, seen.device))
        is_masked = checks.is_masked(values)
        given = self.components.condition(seen, values if is_masked else measured, noise, keep_observed)
        noisy = self.components.marginal(seen).with_noise(noise)
        evidence = noisy.log_prob(measured, "marginalize" if is_masked else "error")
        return LowRankMixture(given, logits=self.log_weights + evidence, labels=self.labels)

    def linear(self, weights: Tensor) -> ScalarMixture:
        """The distribution of weights · y. A boolean mask gives a region's sum; (M, S) weights give M."""
        sums = self.components.linear(self._vectors("weights", weights, self.size))
        shares = Categorical(logits=self.log_weights.expand(sums.batch_shape), validate_args=False)
        return ScalarMixture(shares, sums, validate_args=False)

    def _chosen(self, kept: Tensor) -> "LowRankMixture":
        labels = self.labels and [self.labels[component] for component in kept.tolist()]
        return LowRankMixture(self.components[kept], logits=self.log_weights[kept], labels=labels)

    def _require_single(self, name: str) -> None:
        if self.batch_shape:
            raise LrdError(f"{name} takes one mixture, not a batch of shape {tuple(self.batch_shape)}")

    def heaviest(self, count: int) -> "LowRankMixture":
        """The mixture of the `count` heaviest components alone, heaviest first."""
        self._require_single("heaviest")
        require_count("count", count, 1)
        return self._chosen(self.log_weights.topk(min(count, self.count)).indices)

    def alternatives(self) -> list[Alternative]:
        """The components grouped by label, heaviest first, as (label, weight, mixture given that label)."""
        self._require_single("alternatives")
        members: dict[str, list[int]] = {}
        for component in (self.log_weights > -torch.inf).nonzero()[:, 0].tolist():
            members.setdefault(self.labels[component] if self.labels else str(component), []).append(
                component
            )
        found = [
            Alternative(label, float(self.weights[kept].detach().sum()), self._chosen(torch.tensor(kept)))
            for label, kept in members.items()
        ]
        return sorted(found, key=lambda alternative: -alternative.weight)


def _log_weights(components: Components, weights: Any, logits: Any) -> Tensor:
    loc, count = components.loc, components.batch_shape[-1]
    if weights is not None and logits is not None:
        raise LrdError("give weights or logits, not both")
    if weights is not None:
        weights = checks.as_real("weights", weights, loc.device)
        if checks.violated(weights < 0):
            raise LrdError(f"weights cannot be negative, as {float(weights.min()):g} is")
        logits = weights.log()
    logits = loc.new_zeros(count) if logits is None else checks.as_real("logits", logits, loc.device)
    checks.require_vectors(
        "logits" if weights is None else "weights", logits, count, components.batch_shape[:-1]
    )
    if checks.violated(~logits.logsumexp(-1).isfinite()):
        raise LrdError("the weights must be finite, and at least one of them positive")
    return logits.log_softmax(-1).to(loc)
