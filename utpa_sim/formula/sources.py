"""The distributions that a formula may name."""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass
from typing import NamedTuple

import utpa_sim as ut
from utpa_sim.formula.tokens import FormulaError


class Family(NamedTuple):
    name: str  # utpa_sim's function, or scipy.stats'.
    parameters: tuple[str, ...]  # Empty where their number varies.
    defaults: Mapping[str, float] = {}
    scipy_keywords: tuple[str, ...] = ()


_FAMILIES = (
    Family("normal", ("mean", "sd")),
    Family("uniform", ("low", "high")),
    Family("lognormal", ("mu", "sigma")),
    Family("laplace", ("loc", "scale")),
    Family("student_t", ("df", "loc", "scale"), {"loc": 0.0, "scale": 1.0}),
    Family("triangular", ("low", "mode", "high")),
    Family("exponential", ("scale",)),
    Family("arcsine", ("low", "high")),
    Family("gamma", ("shape", "scale"), scipy_keywords=("a", "scale")),
    Family("beta", ("a", "b"), scipy_keywords=("a", "b")),
    Family("poisson", ("mean",), scipy_keywords=("mu",)),
    Family("discrete", ()),
    Family("mixture", ()),
)
FAMILIES = {family.name: family for family in _FAMILIES}
_ALIASES = {"n": "normal", "gaussian": "normal", "u": "uniform", "rectangular": "uniform"}
FAMILIES |= {alias: FAMILIES[name] for alias, name in _ALIASES.items()}


def python_number(value: float) -> str:
    return repr(float(value)).removesuffix(".0")


@dataclass(frozen=True)
class Source:
    """A distribution with its parameters. A mixture's are its weights."""

    family: str
    parameters: tuple[float, ...]
    parts: tuple["Source", ...] = ()

    def uncertain(self) -> ut.Uncertain:
        """A new value, independent of every other."""
        if self.parts:
            return ut.mixture([part.uncertain() for part in self.parts], self.parameters or None)
        if self.family == "discrete":
            return ut.discrete(self.parameters)
        if keywords := self.scipy_keywords():
            from scipy import stats

            return ut.from_scipy(getattr(stats, self.family)(**keywords))
        make: Callable[..., ut.Uncertain] = getattr(ut, self.family)
        return make(*self.parameters)

    def python(self) -> str:
        numbers = ", ".join(map(python_number, self.parameters))
        if self.parts:
            parts = ", ".join(part.python() for part in self.parts)
            return f"ut.mixture([{parts}], [{numbers}])" if numbers else f"ut.mixture([{parts}])"
        if self.family == "discrete":
            return f"ut.discrete([{numbers}])"
        if keywords := self.scipy_keywords():
            arguments = ", ".join(f"{name}={python_number(value)}" for name, value in keywords.items())
            return f"ut.from_scipy(stats.{self.family}({arguments}))"
        return f"ut.{self.family}({numbers})"

    def scipy_keywords(self) -> dict[str, float]:
        return dict(zip(FAMILIES[self.family].scipy_keywords, self.parameters, strict=False))


def _mixture(args: Sequence[float | Source]) -> Source:
    parts = tuple(arg for arg in args if isinstance(arg, Source))
    weights = tuple(arg for arg in args if not isinstance(arg, Source))
    if not parts or (weights and (tuple(args[::2]), len(weights)) != (parts, len(parts))):
        raise FormulaError("Write mixture(A, B) for equal weights, or mixture(A, 0.3, B, 0.7).")
    return Source("mixture", weights, parts)


def make_source(name: str, args: Sequence[float | Source], named: Mapping[str, float]) -> Source:
    family = FAMILIES[name]
    numbers = tuple(arg for arg in args if not isinstance(arg, Source))
    if family.parameters:
        given = dict(zip(family.parameters, numbers, strict=False))
        values = {**family.defaults, **given, **named}
        if len(given) < len(args) or given.keys() & named.keys() or values.keys() != set(family.parameters):
            raise FormulaError(f"Write {name}({', '.join(family.parameters)}).")
        source = Source(family.name, tuple(values[parameter] for parameter in family.parameters))
    elif named:
        raise FormulaError(f"{name} takes no named parameters.")
    else:
        source = _mixture(args) if name == "mixture" else Source(name, numbers)
    if family.scipy_keywords and not all(0 < value <= 1e9 for value in source.parameters):
        raise FormulaError(f"The parameters of {name} must be positive, and at most 1e9.")
    if min(source.scipy_keywords().get(shape, 1) for shape in "ab") < 0.05:
        raise FormulaError(f"A shape of {name} below 0.05 is too sharp to be computed.")
    try:
        source.uncertain()
    except ut.UncertaintyError as error:
        raise FormulaError(str(error)) from None
    return source
