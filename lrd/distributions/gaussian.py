"""N(μ, D + PPᵀ) as a torch distribution."""

from collections.abc import Callable, Hashable, Iterator, Sequence
from typing import Any, ClassVar, Literal, NamedTuple

import torch
from torch import Tensor
from torch.distributions import Distribution, Normal, constraints

from lrd.distributions import blocks, checks, density, spectrum
from lrd.distributions.blocks import apply, widen
from lrd.distributions.checks import Index, anywhere, positions_of, split_index
from lrd.distributions.solvers import conditioned
from lrd.distributions.woodbury import LOG_2PI
from lrd.errors import LrdError, require_count

Missing = Literal["error", "marginalize"]


class DensityTerms(NamedTuple):
    """All that a Gaussian's or a Student's t density needs to know of a value, in float64."""

    distance: Tensor
    """The squared Mahalanobis distance."""
    log_det: Tensor
    size: Tensor
    """How many entries are not missing."""


class VectorDistribution(Distribution):
    """What the Gaussian, the Student's t and the mixture share."""

    arg_constraints: ClassVar[dict[str, constraints.Constraint]] = {}
    support = constraints.real_vector

    @property
    def size(self) -> int:
        """S, the number of entries."""
        return self.event_shape[0]

    def quantile(self, levels: Tensor | Sequence[float] | float) -> Tensor:
        """Each entry's quantile: (..., S) for one of `levels` in 0..1, and (K, ..., S) for K of them."""
        levels = checks.as_real("the levels", levels)
        return self.icdf(levels.reshape(*levels.shape, *(1,) * (len(self.batch_shape) + 1)))


class LowRankGaussian(VectorDistribution):
    """A Gaussian over S entries with covariance Σ = diag(cov_diag) + cov_factor · cov_factorᵀ.

    It takes the arguments of `torch.distributions.LowRankMultivariateNormal`: `loc` (..., S), `cov_factor`
    (..., S, R) and `cov_diag` (..., S). Densities are summed in float64, and half precision becomes float32.
    There is no `covariance_matrix`, which would be S×S. R may be 0 and `cov_diag` may hold zeros; if Σ is
    then singular, whatever needs a density raises `SingularCovarianceError`.

    Unless `validate_args` is false, invalid numbers are refused. On a GPU that happens when the parameters
    are first used, so that a training step makes the host wait only once.
    """

    arg_constraints: ClassVar[dict[str, constraints.Constraint]] = {
        "loc": constraints.real_vector,
        "cov_factor": constraints.independent(constraints.real, 2),
        "cov_diag": constraints.independent(constraints.nonnegative, 1),
    }
    has_rsample = True

    def __init__(
        self, loc: Tensor, cov_factor: Tensor, cov_diag: Tensor, validate_args: bool | None = None
    ) -> None:
        given = {"loc": loc, "cov_factor": cov_factor, "cov_diag": cov_diag}
        tensors = [checks.as_real(name, value) for name, value in given.items()]
        dtype = checks.common_dtype(*tensors)
        loc, factor, diag = (tensor.to(dtype) for tensor in tensors)
        batch_shape = checks.batch_shape_of(loc, factor, diag)
        # Kept unexpanded, so that a covariance shared by a batch is factorised once.
        self._given = loc, factor, diag
        self._grams: dict[Hashable, Tensor] = {}
        self._cache: dict[Hashable, Tensor] | None = None
        super().__init__(batch_shape, loc.shape[-1:], validate_args=False)
        # Torch's default is not followed, because `torch.compile` turns it off for the whole process.
        self._validate_args = self._is_unchecked = validate_args is None or validate_args
        if loc.device.type == "cpu":
            self._checked()

    def _checked(self) -> tuple[Tensor, Tensor, Tensor]:
        if self._is_unchecked:
            checks.require_parameters(*self._given)
            self._is_unchecked = False
        return self._given

    @property
    def loc(self) -> Tensor:
        """The (..., S) mean μ."""
        return self._checked()[0].expand(*self.batch_shape, -1)

    @property
    def _factor(self) -> Tensor:
        return self._checked()[1]

    @property
    def _diag(self) -> Tensor:
        return self._checked()[2]

    @property
    def cov_factor(self) -> Tensor:
        """The (..., S, R) factor P."""
        return self._factor.expand(*self.batch_shape, -1, -1)

    @property
    def cov_diag(self) -> Tensor:
        """The (..., S) variances on the diagonal of D."""
        return self._diag.expand(*self.batch_shape, -1)

    @property
    def device(self) -> torch.device:
        """Where its parameters are."""
        return self._given[0].device

    def __repr__(self) -> str:
        batch = f", batch_shape={tuple(self.batch_shape)}" if self.batch_shape else ""
        return f"LowRankGaussian(size={self.size}, rank={self.rank}{batch}, dtype={self._given[0].dtype})"

    def _like(self, loc: Tensor, factor: Tensor, diag: Tensor) -> "LowRankGaussian":
        """A distribution made from this one's parameters, which need no second check."""
        loc = loc.expand(torch.broadcast_shapes(loc.shape, diag.shape))
        result = LowRankGaussian(loc, factor, diag, validate_args=False)
        result._validate_args = self._validate_args
        return result

    def expand(self, batch_shape: Sequence[int], _instance: Any = None) -> "LowRankGaussian":
        """The same distribution with that `batch_shape`, without a copy. `_instance` is not used."""
        return self._like(self.loc.expand(*batch_shape, -1), self._factor, self._diag)

    def __getitem__(self, index: Any) -> "LowRankGaussian":
        """Indexed like `loc`: `g[0]` is a batch's first member, and `g[..., :10]` a marginal."""
        members, entries = split_index(index, len(self.batch_shape))
        factor = self._factor if self._factor.ndim == 2 else self.cov_factor[members]
        diag = self._diag if self._diag.ndim == 1 else self.cov_diag[members]
        chosen = self._like(self.loc[members], factor, diag)
        return chosen if entries is None else chosen.marginal(entries)

    def __iter__(self) -> Iterator["LowRankGaussian"]:
        if not self.batch_shape:
            raise TypeError("this distribution has no batch to iterate over")
        return (self[member] for member in range(self.batch_shape[0]))

    def to(self, *args: Any, **kwargs: Any) -> "LowRankGaussian":
        """On another device or in another type; `args` and `kwargs` are those of `Tensor.to`."""
        return self._like(*(tensor.to(*args, **kwargs) for tensor in (self.loc, self._factor, self._diag)))

    def detach(self) -> "LowRankGaussian":
        """The same distribution, with parameters that carry no gradient."""
        return self._like(self.loc.detach(), self._factor.detach(), self._diag.detach())

    @property
    def _versions(self) -> Hashable:
        """Changes when the covariance is changed in place, as by an optimiser's step."""
        return tuple(0 if tensor.is_inference() else tensor._version for tensor in self._given[1:])

    def cached(self) -> "LowRankGaussian":
        """The same distribution, computing its variances and PᵀP only once."""
        same = self._like(self.loc, self._factor, self._diag)
        same._cache = {} if self._cache is None else self._cache
        return same

    def _from_cache(self, name: str, compute: Callable[[], Tensor]) -> Tensor:
        if self._cache is None:
            return compute()
        if (key := (name, self._versions)) not in self._cache:
            self._cache[key] = compute()
        return self._cache[key]

    @property
    def _cached_gram(self) -> Tensor | None:
        """PᵀP, if this distribution caches it and it is no larger than P."""
        if self._cache is None or self.rank > self.size:
            return None
        return self._from_cache("gram", lambda: blocks.gram(self._factor))

    @property
    def rank(self) -> int:
        """R, the number of columns of the factor."""
        return self._given[1].shape[-1]

    @property
    def mean(self) -> Tensor:
        return self.loc

    @property
    def mode(self) -> Tensor:
        return self.loc

    @property
    def variance(self) -> Tensor:
        """The (..., S) diagonal of Σ."""

        def compute() -> Tensor:
            rows = blocks.row_blocks(self._factor, self._diag)
            variances = [(factor.square().sum(-1) + diag).to(self.loc) for factor, diag in rows]
            return torch.cat(variances, -1).expand_as(self.loc)

        return self._from_cache("variance", compute)

    def cdf(self, value: Tensor | float) -> Tensor:
        """For each entry alone, the probability that it is at most its `value`."""
        value, stddev = self._for_each_entry("the value", value), self.stddev
        score = (value - self.loc) / torch.where(stddev > 0, stddev, 1)
        # erfc keeps its digits in the lower tail, where 1 + erf has none.
        probability = 0.5 * torch.erfc(-score * 0.5**0.5)
        return torch.where((stddev > 0) | score.isnan(), probability, score >= 0).to(self.loc)

    def icdf(self, value: Tensor | float) -> Tensor:
        """The inverse of `cdf`: each entry's quantile at the probability `value`."""
        levels, stddev = self._for_each_entry("the probability", value), self.stddev
        checks.require_levels(levels)
        return self.loc + torch.where(stddev > 0, torch.special.ndtri(levels).to(stddev), 0) * stddev

    def _for_each_entry(self, name: str, value: Tensor | float) -> Tensor:
        tensor = torch.atleast_1d(checks.as_real(name, value, self.device))
        checks.require_vectors(name, tensor, 1 if tensor.shape[-1] == 1 else self.size, self.batch_shape)
        return tensor

    def rsample(self, sample_shape: Sequence[int] = (), generator: torch.Generator | None = None) -> Tensor:
        """(sample_shape, ..., S) draws with gradients. A `generator` leaves torch's global seed alone."""
        device = self.device if generator is None else generator.device
        shape = (*sample_shape, *self.batch_shape, self.rank + self.size)
        noise = torch.randn(shape, generator=generator, dtype=self.loc.dtype, device=device).to(self.loc)
        positive = self._diag > 0  # the root's gradient is infinite at zero
        scale = torch.where(positive, self._diag, 1).sqrt() * positive
        return self.loc + apply(self._factor, noise[..., : self.rank]) + scale * noise[..., self.rank :]

    def sample(self, sample_shape: Sequence[int] = (), generator: torch.Generator | None = None) -> Tensor:
        """As `rsample` for that `sample_shape` and `generator`, but without gradients."""
        with torch.no_grad():
            return self.rsample(sample_shape, generator)

    def _vectors(self, name: str, value: Tensor, size: int) -> Tensor:
        value = checks.as_real(name, value, self.device)
        checks.require_vectors(name, value, size, self.batch_shape)
        if self._validate_args:
            checks.require_finite(name, value)
        return value

    def _terms(self, value: Tensor, loc: Tensor, known: Tensor | None = None) -> density.Terms:
        """A later call reuses the first one's AᵀA, which is most of the work, unless Σ is being learned."""
        factor, diag = self._given[1:]
        if known is not None or factor.requires_grad or diag.requires_grad or torch.compiler.is_compiling():
            return density.terms(value, loc, factor, diag, known)
        found = density.terms(value, loc, factor, diag, gram=self._grams.get(self._versions))
        if found.gram is not None:
            self._grams = {self._versions: found.gram}
        return found

    def density_terms(self, value: Tensor, missing: Missing = "error") -> DensityTerms:
        """The squared distance, log det Σ and number of entries behind `log_prob(value, missing)`."""
        if missing not in ("error", "marginalize"):
            raise LrdError(f'missing must be "error" or "marginalize", not {missing!r}')
        marginalize = missing == "marginalize" or checks.is_masked(value)
        value = checks.as_real("the value", value, self.device)
        checks.require_vectors("the value", value, self.size, self.batch_shape)
        known = self._known(value) if marginalize else None
        distance, log_det, gram = self._terms(value, self._given[0], known)
        if gram is None and self._validate_args:  # a pass that went well has shown all numbers to be valid
            self._checked()
            advice = "" if marginalize else '; pass missing="marginalize" to leave NaN entries out'
            checks.require_finite("the value", value if known is None else value.where(known, 0), advice)
        size = distance.new_full((), self.size) if known is None else known.sum(-1).to(distance)
        return DensityTerms(distance, log_det, size)

    def _known(self, value: Tensor) -> Tensor | None:
        """Where there is no NaN. With no gaps, or the same in each value, a factorisation can be shared."""
        known = ~value.isnan()
        patterns, (_, factor, diag) = known.reshape(-1, self.size), self._given
        are_shared = len(patterns) > max(factor.shape[:-2].numel(), diag.shape[:-1].numel())
        is_worth_a_wait = are_shared or self.device.type == "cpu"
        if torch.compiler.is_compiling() or not is_worth_a_wait:
            return known
        if not anywhere(~known):
            return None
        return known if anywhere(patterns != patterns[0]) else patterns[0]

    def _as_result(self, log_density: Tensor, value: Any) -> Tensor:
        dtype = checks.common_dtype(self._given[0], *([value] if isinstance(value, Tensor) else []))
        return log_density.to(self.device, dtype)

    @property
    def _log_det(self) -> Tensor:
        zero = self.loc.new_zeros(self.size)
        return self._terms(zero, zero).log_det

    def log_prob(self, value: Tensor, missing: Missing = "error") -> Tensor:
        """The log density of a (..., S) `value` in nats (Eq. 11).

        A masked array's masked entries are left out, and with `missing="marginalize"` so are NaN entries.
        """
        distance, log_det, size = self.density_terms(value, missing)
        return self._as_result(-0.5 * (distance + log_det).add(size, alpha=LOG_2PI), value)

    def entropy(self) -> Tensor:
        """The differential entropy in nats."""
        entropy = 0.5 * (self.size * (1 + LOG_2PI) + self._log_det)
        return entropy.to(self.loc).expand(self.batch_shape)

    def mahalanobis(self, value: Tensor) -> Tensor:
        """The distance √((value − μ)ᵀ Σ⁻¹ (value − μ)) of a (..., S) `value`, and not its square."""
        return (
            self._terms(self._vectors("the value", value, self.size), self.loc).distance.sqrt().to(self.loc)
        )

    def independent(self) -> "LowRankGaussian":
        """The same means and variances with every correlation dropped."""
        return self._like(self.loc, self._factor[..., :0], self.variance)

    def scaled(self, scale: Tensor | float) -> "LowRankGaussian":
        """The same mean and correlations, with each entry's standard deviation multiplied by `scale`."""
        scale = self._for_each_entry("the scale", scale).to(self.loc)
        return self._like(self.loc, self._factor * scale.unsqueeze(-1), self._diag * scale.square())

    def with_noise(self, variance: Tensor) -> "LowRankGaussian":
        """With independent noise of that (..., S) `variance` added to the entries."""
        return self._like(self.loc, self._factor, self._diag + variance)

    def truncate(self, rank: int, update_diagonal: bool = True) -> "LowRankGaussian":
        """Keep the `rank` strongest directions of the factor (Eqs. 5, 6 and 10).

        The others' variance moves to the diagonal, so that no entry's variance changes. With
        `update_diagonal=False` it is lost instead.
        """
        require_count("rank", rank)
        if rank >= self.rank:
            return self
        if rank == 0 and update_diagonal:
            return self.independent()
        factor, dropped = spectrum.truncate(self._factor, rank)
        return self._like(self.loc, factor, self._diag + dropped if update_diagonal else self._diag)

    def directions(self, count: int = 10) -> spectrum.Directions:
        """The `count` leading eigenvectors of PPᵀ and their singular values: at most R of them."""
        require_count("count", count)
        vectors, values = spectrum.directions(self._factor, count, self._cached_gram)
        batch = self.batch_shape
        return spectrum.Directions(vectors.expand(*batch, -1, -1), values.expand(*batch, -1))

    def angle_bounds(self, count: int = 10) -> Tensor:
        """The most radians between each of `count` directions and Σ's own eigenvector (π/2: no bound)."""
        require_count("count", count)
        bounds = spectrum.angle_bounds(self._factor, self._diag, count, self._cached_gram)
        return bounds.expand(*self.batch_shape, -1)

    @torch.no_grad()
    def condition_number(self) -> Tensor:
        """The largest eigenvalue of Σ over its smallest, in float64; infinite if Σ is singular."""
        count = self.batch_shape.numel()
        factors = self.cov_factor.reshape(count, self.size, self.rank)
        numbers = map(spectrum.condition_number, factors, self.cov_diag.reshape(count, self.size))
        return torch.tensor(list(numbers), dtype=torch.float64).reshape(self.batch_shape)

    def marginal(self, index: Index) -> "LowRankGaussian":
        """The distribution of the entries at `index`, in its order: positions, a slice or a mask."""
        kept = positions_of(index, self.size, self.device)
        if not len(kept):
            raise LrdError("the index chooses no entry")
        return self._like(self.loc[..., kept], self._factor[..., kept, :], self._diag[..., kept])

    def condition(
        self, index: Index, values: Tensor, noise_variance: Tensor | float = 0.0, keep_observed: bool = False
    ) -> "LowRankGaussian":
        """The distribution given that the entries at `index` were measured as `values`.

        Each measurement has independent Gaussian noise of `noise_variance`. The result covers the remaining
        entries in their order, or all S with `keep_observed=True`. A masked value is no measurement.
        """
        device = self.device
        seen = positions_of(index, self.size, device)
        masked = checks.is_masked(values)
        values = torch.atleast_1d(checks.as_real("values", values, device))
        noise = checks.as_real("noise_variance", noise_variance, device)
        checks.require_variances("noise_variance", noise)
        if noise.numel() != 1:
            checks.require_vectors("noise_variance", noise, len(seen), self.batch_shape)
        if masked and values.shape == seen.shape:
            known = ~values.isnan()
            seen, values, noise = (
                seen[known],
                values[known],
                noise[..., known] if noise.numel() != 1 else noise,
            )
        values = self._vectors("values", values, len(seen))
        if len(seen) == self.size and not keep_observed:
            raise LrdError("every entry is observed, so none remains; pass keep_observed=True to keep them")
        prior = self.loc, self._factor, self._diag
        return self._like(*conditioned(prior, seen, values, noise, keep_observed))

    def covariance_row(self, entry: int) -> Tensor:
        """The (..., S) covariances of one `entry` with every entry."""
        position = positions_of(entry, self.size, self.device)
        if len(position) != 1:
            raise LrdError(f"a row belongs to one entry, but {len(position)} were given")
        shared = blocks.times(self._factor, widen(self._factor[..., position, :]).mT).squeeze(-1)
        return shared.expand_as(self.loc).index_add(-1, position, self.cov_diag[..., position])

    def correlation_row(self, entry: int) -> Tensor:
        """The (..., S) correlations of one `entry` with every entry; 0 where either has no variance."""
        row, variance = self.covariance_row(entry), self.variance
        stddev = torch.where(variance > 0, variance, 1).sqrt()
        return (row / stddev / stddev[..., int(entry), None]).clamp(-1, 1)

    def linear(self, weights: Tensor) -> Normal:
        """The `Normal` of `weights` · y. A mask of S gives a region's sum, and (K, S) weights give K."""
        weights = self._vectors("weights", weights, self.size)
        sums = (
            (apply(factor.mT, w), (w.square() * diag).sum(-1), (w * loc).sum(-1))
            for factor, diag, loc, w in blocks.row_blocks(self._factor, self._diag, self.loc, weights)
        )
        shared, independent, mean = (torch.stack(parts).sum(0) for parts in zip(*sums, strict=True))
        variance = shared.square().sum(-1) + independent
        # Unvalidated, because a standard deviation of zero is a fair answer.
        return Normal(mean.to(self.loc), variance.sqrt().to(self.loc), validate_args=False)
