"""Where uncertainty comes from. Each call makes a new value, independent of all others.

A location or a scale may be an array, which gives an array of independent values, or itself uncertain.
"""

import math
from collections.abc import Callable, Iterable, Mapping
from functools import partial
from typing import Any, Protocol, cast

import numpy as np
from numpy.typing import ArrayLike

from utpa_sim.arithmetic import terms, ufuncs
from utpa_sim.arithmetic.quantities import WithUnit, keeps_units, quantity
from utpa_sim.arithmetic.terms import Term
from utpa_sim.arithmetic.uncertain import Operand, Uncertain, check_same_labels, holds_uncertain, term_of
from utpa_sim.distributions import laws
from utpa_sim.distributions.distribution import Distribution, law_of
from utpa_sim.distributions.piecewise import Law
from utpa_sim.engine.graph import CURVED, LINEAR, MIXTURE, STEP, Node, Source, built_in, clone, marked
from utpa_sim.engine.program import values_at_scores
from utpa_sim.errors import UncertaintyError, whole_number
from utpa_sim.support import Floats, finite_array, real_array, shares

Size = int | tuple[int, ...] | None
_QUANTILE_COST = 1500.0  # nanoseconds a point, for one of SciPy's quantile functions
_NUMBERS = {float, int, np.float64}


def _placed(law: Law, loc: Term, scale: Term, names: str) -> Term:
    """loc + scale · X, for scalar terms."""
    if isinstance(loc, float) and not math.isfinite(loc):
        raise UncertaintyError(f"the parameters must be finite, not {loc}")
    if isinstance(scale, float):
        if not 0 <= scale < math.inf:
            raise UncertaintyError(f"{names} must be finite and not negative, but it is {scale}")
        if scale == 0:
            return loc
        if isinstance(loc, float):
            return Source(law, loc, scale)
        spread: Term = Source(law, 0.0, scale)
    else:
        valid = Node(_not_negative, (scale,), CURVED)
        spread = Node(np.multiply, (valid, Source(law)), LINEAR)
    return terms.elementwise(np.add, (loc, spread), LINEAR)


def _source(build: Callable[..., Term], parameters: tuple[Operand, ...], size: Size) -> Uncertain:
    if size is None and _NUMBERS.issuperset(map(type, parameters)):
        return Uncertain(build(*map(term_of, parameters)))
    scalars = tuple(map(term_of, parameters))
    shape = terms.broadcast_shape(scalars)
    if size is not None:
        shape = tuple(whole_number("size", n, 0, 2**62) for n in np.ravel(size))
        terms.check_size(shape)
        if terms.broadcast_shape((np.empty(shape), *scalars)) != shape:
            raise UncertaintyError(f"the parameters do not fit size {shape}")
    # An entry is missing where an array of parameters has NaN.
    is_missing = sum(
        (np.isnan(t) for t in scalars if terms.shape_of(t) and terms.is_constant(t)), np.zeros(shape)
    )
    built = terms.each(lambda gap, *rest: math.nan if gap else build(*rest), (is_missing, *scalars))
    return Uncertain(built, *parameters)


def _not_negative(scale: Floats) -> Floats:
    """Where an uncertain scale is negative there is no such distribution."""
    return np.where(scale < 0, np.nan, scale)


def _between(law: Law, low: Term, high: Term) -> Term:
    if isinstance(low, float) and isinstance(high, float):
        return _placed(law, low, high - low, "high − low")
    return _placed(law, low, terms.elementwise(np.subtract, (high, low), LINEAR), "high − low")


def _positive(name: str, value: Term) -> float:
    if not isinstance(value, float) or not value > 0:
        shown = value if isinstance(value, float) else "an uncertain value"
        raise UncertaintyError(f"{name} must be a plain positive number, not {shown}")
    return value


def normal(mean: Operand = 0.0, sd: Operand = 1.0, *, size: Size = None) -> Uncertain:
    """A normal with this `mean` and standard deviation `sd`. With an sd of 0 it is a constant.

    Array parameters, or a shape as `size`, give an array of independent values, in which a NaN parameter
    marks a missing entry. A parameter may itself be uncertain, or a Pint quantity. The other sources follow
    the same rules.
    """
    if size is None and type(mean) in _NUMBERS and type(sd) in _NUMBERS:
        return Uncertain(_placed(laws.normal(), term_of(mean), term_of(sd), "sd"))
    return _normal(mean, sd, size)


@keeps_units
def _normal(mean: Operand, sd: Operand, size: Size) -> Uncertain:
    return _source(lambda m, s: _placed(laws.normal(), m, s, "sd"), (mean, sd), size)


@keeps_units
def uniform(low: Operand = 0.0, high: Operand = 1.0, *, size: Size = None) -> Uncertain:
    """A value spread evenly from `low` to `high`. `size` is as for `normal`."""
    return _source(lambda a, b: _between(laws.uniform(), a, b), (low, high), size)


@keeps_units
def arcsine(low: Operand = 0.0, high: Operand = 1.0, *, size: Size = None) -> Uncertain:
    """The U shape of a sinusoid from `low` to `high` at a random phase. `size` is as for `normal`."""
    return _source(lambda a, b: _between(laws.arcsine(), a, b), (low, high), size)


@keeps_units
def laplace(loc: Operand = 0.0, scale: Operand = 1.0, *, size: Size = None) -> Uncertain:
    """A double exponential about `loc`, whose sd is √2 times `scale`. `size` is as for `normal`."""
    return _source(lambda m, s: _placed(laws.laplace(), m, s, "scale"), (loc, scale), size)


@keeps_units
def exponential(scale: Operand = 1.0, *, size: Size = None) -> Uncertain:
    """An exponential whose mean is `scale`, or one over the rate. `size` is as for `normal`."""
    return _source(lambda s: _placed(laws.exponential(), 0.0, s, "scale"), (scale,), size)


@keeps_units
def student_t(df: Operand, loc: Operand = 0.0, scale: Operand = 1.0, *, size: Size = None) -> Uncertain:
    """`loc` plus `scale` times Student's t, whose sd is larger than `scale`.

    `df` is the degrees of freedom: a plain number, at least 0.2. `size` is as for `normal`.
    """

    def build(df: Term, loc: Term, scale: Term) -> Term:
        df = _positive("df", df)
        if df < 0.2:
            raise UncertaintyError(f"df must be at least 0.2, or the tails overflow; it is {df}")
        return _placed(laws.normal() if df > 1e9 else laws.student_t(df), loc, scale, "scale")

    return _source(build, (df, loc, scale), size)


@keeps_units
def lognormal(
    mu: Operand | None = None,
    sigma: Operand | None = None,
    *,
    mean: Operand | None = None,
    sd: Operand | None = None,
    size: Size = None,
) -> Uncertain:
    """The exponential of a normal with mean `mu` and sd `sigma`, which are 0 and 1 by default.

    Alternatively, give the `mean` and `sd` of the value itself. `size` is as for `normal`.
    """
    if mean is not None or sd is not None:
        if mean is None or sd is None or mu is not None or sigma is not None:
            raise UncertaintyError("give a log-normal either its mean and sd, or mu and sigma")
        mu, sigma = log_moments(mean, sd)
    mu, sigma = 0.0 if mu is None else mu, 1.0 if sigma is None else sigma
    is_column = math.prod(terms.shape_of(term_of(sigma))) > 100  # too many to tabulate a law for each

    def build(mu: Any, sigma: Any) -> Term:
        is_plain = isinstance(mu, float) and isinstance(sigma, float)
        if is_plain and not is_column and 0 < sigma < 15 and abs(mu) < 300:
            return Source(laws.lognormal(sigma), 0.0, math.exp(mu))
        return ufuncs.builder(np.exp)(_placed(laws.normal(), mu, sigma, "sigma"))

    return _source(build, (mu, sigma), size)


def log_moments(mean: Any, sd: Any) -> tuple[Any, Any]:
    """The `mu` and `sigma` of the log-normal with this mean and sd, which may be uncertain."""
    plain_mean, plain_sd = (1.0 if isinstance(x, Uncertain) else real_array("moments", x) for x in (mean, sd))
    if np.any(plain_mean <= 0) or np.any(plain_sd < 0):
        raise UncertaintyError("a log-normal's mean must be positive, and its sd must not be negative")
    ratio = np.divide(sd, mean)
    variance = np.log1p(ratio * ratio)
    return np.log(mean) - variance / 2, np.sqrt(variance) * np.sign(ratio)


@keeps_units
def triangular(low: Operand, mode: Operand, high: Operand, *, size: Size = None) -> Uncertain:
    """A triangle from `low` to `high` with its peak at `mode`, all plain. `size` is as for `normal`."""

    def build(low: Term, mode: Term, high: Term) -> Term:
        ends = [end for end in (low, mode, high) if isinstance(end, float) and math.isfinite(end)]
        if len(ends) < 3:
            raise UncertaintyError("a triangular distribution needs three plain, finite numbers")
        low, mode, high = ends
        if not low <= mode <= high:
            raise UncertaintyError(f"expected low ≤ mode ≤ high, got {low}, {mode} and {high}")
        return low if low == high else _between(laws.triangular((mode - low) / (high - low)), low, high)

    return _source(build, (low, mode, high), size)


@keeps_units
def constant(value: ArrayLike) -> Uncertain:
    """A number or an array, `value`, as an uncertain value with no spread."""
    return Uncertain(term_of(finite_array("a constant", value)), value)


@keeps_units
def discrete(values: ArrayLike | Mapping[float, float], weights: ArrayLike | None = None) -> Uncertain:
    """One of the `values`, with optional `weights` that need not sum to 1. A dict gives both."""
    if isinstance(values, Mapping):
        return from_samples(list(values), list(values.values()))
    return from_samples(values, weights)


@keeps_units
def from_samples(values: ArrayLike, weights: ArrayLike | None = None) -> Uncertain:
    """One of the samples in `values`, drawn with optional `weights` that need not sum to 1."""
    check_same_labels(values, weights)
    return from_distribution(Distribution.from_samples(values, weights))


def from_distribution(distribution: Distribution) -> Uncertain:
    """An earlier result, `distribution`, as a new source that is independent of its old inputs."""
    if isinstance(distribution, WithUnit):
        return quantity(from_distribution(distribution.magnitude), distribution.units)
    if not isinstance(distribution, Distribution):
        raise UncertaintyError(f"expected a Distribution, not {type(distribution).__name__}")
    return Uncertain(Source(law_of(distribution)))


def from_ux(text: str) -> Uncertain:
    """A new source with the atoms of `text`, a Signaloid Ux string."""
    return from_distribution(Distribution.from_ux(text))


class SciPyDistribution(Protocol):
    """SciPy's two generations of distributions have no public base class in common."""

    def cdf(self, x: ArrayLike, /) -> ArrayLike: ...


def from_scipy(frozen: Any, *args: Operand, score: Operand | None = None, **kwargs: Operand) -> Uncertain:
    """Any `frozen` SciPy distribution of one variable, such as `stats.gamma(2)` or `stats.Normal()`.

    A family may instead come with its parameters as `args` and `kwargs`, which may be uncertain:
    `from_scipy(stats.gamma, k, scale=s)`. `score` is then the standard normal value that picks the quantile,
    by default a new one.
    """
    if args or kwargs or score is not None:
        return _of_family(frozen, args, kwargs, normal() if score is None else score)
    if holds_uncertain([*getattr(frozen, "args", ()), *getattr(frozen, "kwds", {}).values()]):
        return _of_family(frozen.dist, frozen.args, frozen.kwds, normal())
    kind = type(frozen).__name__
    if kind == "multivariate_normal_frozen":
        return multivariate_normal(frozen.mean, frozen.cov)
    if kind == "Normal" or type(getattr(frozen, "dist", None)).__name__ == "norm_gen":
        # Kept recognisable, for closed-form moment matching.
        sd = frozen.std() if hasattr(frozen, "std") else frozen.standard_deviation()
        return normal(finite_array("the normal's parameters", frozen.mean()), sd)
    return Uncertain(Source(laws.of_scipy(frozen)))


def _of_family(
    family: Any, args: tuple[Operand, ...], kwargs: dict[str, Operand], score: Operand
) -> Uncertain:
    """loc + scale · X, where X is the family's quantile at the score, for its shape parameters."""
    if not hasattr(family, "shapes"):
        raise UncertaintyError("parameters go with one of SciPy's families, as in from_scipy(stats.gamma, k)")
    is_discrete, shapes = hasattr(family, "pmf"), (family.shapes or "").replace(",", " ").split()
    names = [*shapes, "loc"] if is_discrete else [*shapes, "loc", "scale"]
    given = dict(zip(names, args, strict=False)) | kwargs
    if len(given) < len(args) + len(kwargs) or not set(shapes) <= given.keys() <= set(names):
        raise UncertaintyError(f"the parameters of {family.name} are {', '.join(names)}")
    values = {name: term_of(value) for name, value in given.items()}
    if any(map(terms.shape_of, values.values())):
        raise UncertaintyError("the SciPy distribution has array parameters: make one source for each")
    arguments, kind = [values[name] for name in shapes], STEP if is_discrete else CURVED
    if family.name == "norm":
        standard = term_of(score)
    elif all(map(terms.is_constant, arguments)):
        source = Source(laws.of_scipy(family(*arguments)))
        standard = terms.elementwise(
            built_in(partial(values_at_scores, source)), (term_of(score),), kind, 80.0
        )
    else:
        standard = Node(
            laws.quantile_function(family), (term_of(score), *arguments), kind, cost=_QUANTILE_COST
        )
    scale = terms.elementwise(_not_negative, (values.get("scale", 1.0),), CURVED)
    return Uncertain(standard) * Uncertain(scale) + Uncertain(values.get("loc", 0.0))


def as_operand(value: Operand | SciPyDistribution) -> Operand:
    """A SciPy distribution as a new source; anything else as it is."""
    return from_scipy(cast(SciPyDistribution, value)) if laws.is_scipy(value) else cast(Operand, value)


@marked(passes_on=slice(1, None))
def _pick(choice: Floats, *parts: Floats) -> Floats:
    result = parts[0]
    for k, part in enumerate(parts[1:], 1):
        result = np.where(choice == k, part, result)
    return result


@keeps_units
def mixture(parts: Iterable[Operand | SciPyDistribution], weights: ArrayLike | None = None) -> Uncertain:
    """One of the `parts`, picked with optional `weights`. It stays correlated with each of them."""
    operands = [*map(as_operand, parts)]
    values = [*map(term_of, operands)]
    if not values:
        raise UncertaintyError("a mixture needs at least one part")
    chances = shares(weights, len(values))
    values = [value for value, chance in zip(values, chances, strict=True) if chance > 0]
    choice = Source(Law.of_points(np.arange(len(values), dtype=float), chances[chances > 0]))

    as_part = terms.as_entry if any(map(terms.shape_of, values)) else terms.as_node

    def build(*scalars: Term) -> Term:
        return Node(_pick, (choice, *map(as_part, scalars)), MIXTURE, cost=4.0 * len(scalars))

    return Uncertain(values[0] if len(values) == 1 else terms.each(build, tuple(values)), *operands)


def multivariate_normal(mean: ArrayLike, cov: ArrayLike) -> Uncertain:
    """Up to 400 correlated normals, as an array to index or unpack.

    `mean` has shape (d,), and the covariance `cov` (d, d). It may be singular.
    """
    check_same_labels(mean, cov, getattr(cov, "T", None))
    centre, matrix = np.atleast_1d(finite_array("mean", mean)), np.atleast_2d(finite_array("cov", cov))
    if centre.ndim != 1 or matrix.shape != centre.shape * 2:
        raise UncertaintyError(f"expected shapes (d,) and (d, d), got {centre.shape} and {matrix.shape}")
    whole_number("the number of correlated normals", len(centre), 1, 400)
    factor = covariance_factor(matrix)
    units = [Uncertain(Source(laws.normal())) for _ in centre]
    errors = [sum(w * unit for w, unit in zip(row, units, strict=True) if w) for row in factor.tolist()]
    return Uncertain(term_of([error + m for error, m in zip(errors, centre.tolist(), strict=True)]), mean)


def covariance_factor(matrix: Floats) -> Floats:
    """A lower-triangular L with L Lᵀ = matrix, which need only be positive semi-definite."""
    if np.diag(matrix).min() < 0:
        raise UncertaintyError("cov has a negative variance on its diagonal")
    sd = np.sqrt(np.diag(matrix))
    unit = np.where(sd > 0, sd, 1.0)
    rest = matrix / np.outer(unit, unit)
    if not np.allclose(rest, rest.T, rtol=0, atol=1e-8):
        raise UncertaintyError("cov must be symmetric")
    if np.linalg.eigvalsh(rest)[0] < -1e-8:
        raise UncertaintyError("cov is not positive semi-definite: no variables have these correlations")
    factor = np.zeros_like(rest)
    for k in range(len(rest)):
        if rest[k, k] > 1e-12:
            factor[k:, k] = rest[k:, k] / math.sqrt(rest[k, k])
            rest = rest - np.outer(factor[:, k], factor[:, k])
    return factor * sd[:, None]


@keeps_units
def independent_copy(value: Operand) -> Uncertain:
    """A value with the same distribution as `value` that shares no source with it."""
    term = term_of(value)
    if not terms.is_split(term):
        return Uncertain(clone([term])[0] if isinstance(term, Node) else term, value)
    copies = iter(clone([entry for entry in terms.entries(term).flat if isinstance(entry, Node)]))
    copied = terms.each(lambda entry: next(copies) if isinstance(entry, Node) else entry, (term,))
    return Uncertain(copied, value)
