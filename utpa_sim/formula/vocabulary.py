"""The operators, functions, constants and distributions that a formula may name."""

import math
import operator
from collections.abc import Callable, Collection, Mapping, Sequence
from dataclasses import dataclass, replace
from functools import cache
from typing import Any, NamedTuple

import numpy as np
from scipy import special

import utpa_sim as ut
from utpa_sim.arithmetic.measurements import checked_dof, coverage_factor
from utpa_sim.arithmetic.sources import log_moments
from utpa_sim.distributions.laws import LARGEST_SHAPE
from utpa_sim.formula.tokens import FormulaError

_SHARPEST_SHAPE = 0.05  # of the families that SciPy computes


class Function(NamedTuple):
    call: Callable[..., Any]  # Takes floats, arrays and Uncertains alike.
    python: str  # Its spelling in an exported script.
    arity: int = 1


CONSTANTS = {"pi": math.pi, "π": math.pi}

OPERATORS = {
    "+": Function(operator.add, "+", 2),
    "-": Function(operator.sub, "-", 2),
    "*": Function(operator.mul, "*", 2),
    "/": Function(operator.truediv, "/", 2),
    "^": Function(operator.pow, "**", 2),
    "<": Function(operator.lt, "<", 2),
    ">": Function(operator.gt, ">", 2),
    "<=": Function(operator.le, "<=", 2),
    ">=": Function(operator.ge, ">=", 2),
    "negative": Function(operator.neg, "-"),
}

# How tightly each binds, here as in Python. UNCERTAINTY is for ± and its kin.
COMPARISON, UNCERTAINTY, SUM, PRODUCT, SIGN, POWER, ATOM = range(1, 8)
PRECEDENCE = dict.fromkeys(["<", ">", "<=", ">="], COMPARISON)
PRECEDENCE |= {"+": SUM, "-": SUM, "*": PRODUCT, "/": PRODUCT, "negative": SIGN, "^": POWER}


def _numpy(name: str, arity: int = 1) -> Function:
    return Function(getattr(np, name), f"np.{name}", arity)


_TRIGONOMETRIC = ("sin", "cos", "tan", "sinh", "cosh", "tanh")
_PLAIN = ("sqrt", "cbrt", "exp", "expm1", "log", "log10", "log2", "log1p", "abs", "sign", "floor", "ceil")

FUNCTIONS = {
    **{name: _numpy(name) for name in (*_PLAIN, *_TRIGONOMETRIC, "degrees", "radians")},
    **{prefix + name: _numpy(f"arc{name}") for name in _TRIGONOMETRIC for prefix in ("a", "arc")},
    "ln": _numpy("log"),
    "round": _numpy("rint"),
    "atan2": _numpy("arctan2", 2),
    "hypot": _numpy("hypot", 2),
    "mod": _numpy("mod", 2),
    "min": _numpy("minimum", 2),
    "max": _numpy("maximum", 2),
    "clip": _numpy("clip", 3),
    "where": _numpy("where", 3),
    "erf": Function(special.erf, "special.erf"),
    "erfc": Function(special.erfc, "special.erfc"),
}


class Family(NamedTuple):
    name: str  # utpa_sim's function, or scipy.stats', unless `DistributionSpec.call` says otherwise.
    parameters: tuple[str, ...]  # Empty where their number varies.
    defaults: Mapping[str, float] = {}


_FAMILIES = (
    Family("normal", ("mean", "sd")),
    Family("uniform", ("low", "high")),
    Family("lognormal", ("mu", "sigma")),
    Family("laplace", ("loc", "scale")),
    Family("student_t", ("df", "loc", "scale"), {"loc": 0.0, "scale": 1.0}),
    Family("triangular", ("low", "mode", "high")),
    Family("exponential", ("scale",)),
    Family("arcsine", ("low", "high")),
    Family("gamma", ("shape", "scale")),
    Family("beta", ("a", "b")),
    Family("poisson", ("mean",)),
    Family("asymmetric", ("value", "plus", "minus")),
    Family("between", ("low", "high", "level"), {"level": 0.9}),
    Family("quantiles", ("low", "high", "p_low", "p_high"), {"p_low": 0.05, "p_high": 0.95}),
    Family("certificate", ("value", "expanded", "k"), {"k": 2.0}),
    Family("readings", ()),
    Family("paired", ()),
    Family("discrete", ()),
    Family("cdf", ()),
    Family("mixture", ()),
)
FAMILIES = {family.name: family for family in _FAMILIES}
# The families whose parameters may be uncertain, with SciPy's names for them and for those parameters.
IN_SCIPY = {
    "normal": ("norm", "loc", "scale"),
    "lognormal": ("norm", "loc", "scale"),
    "uniform": ("uniform", "loc", "high"),
    "arcsine": ("arcsine", "loc", "high"),
    "triangular": ("triang", "loc", "mode", "high"),
    "laplace": ("laplace", "loc", "scale"),
    "student_t": ("t", "df", "loc", "scale"),
    "exponential": ("expon", "scale"),
    "gamma": ("gamma", "a", "scale"),
    "beta": ("beta", "a", "b"),
    "poisson": ("poisson", "mu"),
}
_BY_MOMENTS = Family("lognormal", ("mean", "sd"))
# SciPy takes from many seconds to minutes to tabulate these.
_TOO_SLOW = ("levy_stable", "studentized_range")
_ALIASES = {"n": "normal", "gaussian": "normal", "u": "uniform", "rectangular": "uniform"}
FAMILIES |= {alias: FAMILIES[name] for alias, name in _ALIASES.items()}


@cache
def scipy_families() -> dict[str, Any]:
    from scipy import stats  # slow to import

    return {
        k: each
        for k, each in vars(stats).items()
        if isinstance(each, stats.rv_continuous | stats.rv_discrete)
    }


def family_of(name: str, keywords: Collection[str] = ()) -> Family | None:
    """The family that a call with these keywords names: one of those above, or else one of SciPy's."""
    if family := FAMILIES.get(name.lower()):
        return _BY_MOMENTS if family.name == "lognormal" and {"mean", "sd"} & set(keywords) else family
    if (found := scipy_families().get(name)) is None:
        return None
    defaults = {"loc": 0.0} if hasattr(found, "pmf") else {"loc": 0.0, "scale": 1.0}
    return Family(name, (*(found.shapes or "").replace(",", " ").split(), *defaults), defaults)


def python_number(value: float) -> str:
    return repr(float(value)).removesuffix(".0")


def python_value(value: object) -> str:
    if isinstance(value, list | tuple):
        return f"[{', '.join(map(python_value, value))}]"
    if isinstance(value, DistributionSpec):
        return value.python()
    return python_number(value) if isinstance(value, float | int) else f'"{value}"'


@dataclass(frozen=True)
class DistributionSpec:
    """A distribution with its parameters. A mixture's are its weights, and a paired set's its rows.

    `dof` is the degrees of freedom stated for a budget. Readings or discrete values with the same `set` were
    taken together, row by row.
    """

    family: str
    parameters: tuple[Any, ...]
    parts: tuple["DistributionSpec", ...] = ()
    dof: float = math.inf
    set: float | None = None

    def call(self) -> tuple[str, Sequence[object], Mapping[str, float]]:
        """The function of utpa_sim that makes it, with its arguments and keywords."""
        numbers = self.parameters
        if self.family == "mixture":
            return "mixture", [self.parts, numbers] if numbers else [self.parts], {}
        if self.family in ("discrete", "readings", "rows"):
            return "discrete" if self.family == "discrete" else f"from_{self.family}", [numbers], {}
        if self.family == "cdf":
            return "from_cdf", [numbers[: len(numbers) // 2], numbers[len(numbers) // 2 :]], {}
        if self.family == "certificate":
            return "from_certificate", numbers, {"dof": self.dof} if self.dof < math.inf else {}
        if self.family == "quantiles":
            return "from_quantiles", [*numbers[:2], numbers[2:]], {}
        if self.family == "between":
            low, high, level = numbers
            tail = round((1 - level) / 2, 15)
            return "from_quantiles", [low, high, (tail, 1 - tail), "lognormal" if low > 0 else "normal"], {}
        return self.family, numbers, {}

    def uncertain(self) -> ut.Uncertain:
        """A new value, independent of every other."""
        if self.parts:
            return ut.mixture([part.uncertain() for part in self.parts], self.parameters or None)
        if shapes := self.scipy_keywords():
            from scipy import stats

            return ut.from_scipy(getattr(stats, self.family)(**shapes))
        function, arguments, keywords = self.call()
        make: Callable[..., ut.Uncertain] = getattr(ut, function)
        return make(*arguments, **keywords)

    def python(self) -> str:
        if shapes := self.scipy_keywords():
            return f"ut.from_scipy(stats.{self.family}({_python_arguments([], shapes)}))"
        function, arguments, keywords = self.call()
        return f"ut.{function}({_python_arguments(arguments, keywords)})"

    def scipy_keywords(self) -> dict[str, float]:
        """Empty for a family that the library has itself."""
        if self.family in ("gamma", "beta", "poisson"):
            return dict(zip(IN_SCIPY[self.family][1:], self.parameters, strict=True))
        family = None if self.family in (*FAMILIES, "rows") else family_of(self.family)
        return dict(zip(family.parameters, self.parameters, strict=True)) if family else {}


def _python_arguments(arguments: Sequence[object], keywords: Mapping[str, float]) -> str:
    named = [f"{name}={python_number(value)}" for name, value in keywords.items()]
    return ", ".join([*map(python_value, arguments), *named])


def make_spec(
    family: Family, args: Sequence[float | DistributionSpec], named: Mapping[str, float]
) -> DistributionSpec:
    """The distribution that a call names, checked by building it once."""
    name, options = family.name, dict(named)
    numbers = tuple(arg for arg in args if not isinstance(arg, DistributionSpec))
    try:
        dof = math.inf
        if "dof" in options and family.name not in ("readings", "paired"):
            dof = checked_dof(options.pop("dof"))
        if name == "certificate" and "level" in options and "k" not in options and len(numbers) == 2:
            options["k"] = coverage_factor(options.pop("level"), dof)
        if family is _BY_MOMENTS:
            source = DistributionSpec(name, tuple(map(float, log_moments(*bound(family, numbers, options)))))
        elif family.parameters:
            source = DistributionSpec(name, bound(family, numbers, options))
        else:
            source = _mixture(args, options) if name == "mixture" else _values(name, numbers, options)
        if source.family == "normal" and dof < math.inf:  # An sd that is an estimate makes it Student's t.
            source = DistributionSpec("certificate", (*source.parameters, 1.0))
        source = replace(source, dof=dof)
        _check_shapes(source)
        source.uncertain()
    except ut.UncertaintyError as error:
        raise FormulaError(str(error)) from None
    return source


def bound(family: Family, numbers: Sequence[Any], named: Mapping[str, Any]) -> tuple[Any, ...]:
    """The family's parameters in order, from those given by position, by name and by default."""
    given = dict(zip(family.parameters, numbers, strict=False))
    values = {**family.defaults, **given, **named}
    if len(given) < len(numbers) or given.keys() & named.keys() or values.keys() != set(family.parameters):
        raise FormulaError(f"Write {family.name}({', '.join(family.parameters)}).")
    return tuple(values[parameter] for parameter in family.parameters)


def _values(name: str, numbers: tuple[float, ...], named: Mapping[str, float]) -> DistributionSpec:
    if name == "cdf" and named:
        raise FormulaError("Write cdf([1, 2, 5], [0, 0.5, 1]): the values, then their probabilities.")
    if name == "discrete" and not numbers:
        raise FormulaError("Give the values, as in discrete(1, 2, 3).")
    if named.keys() - {"set"}:
        raise FormulaError(f"{name} takes no named parameters but set.")
    if name == "paired":
        return DistributionSpec("readings", numbers, set=named.get("set", 1.0))
    return DistributionSpec(name, numbers, set=named.get("set"))


def _mixture(args: Sequence[float | DistributionSpec], named: Mapping[str, float]) -> DistributionSpec:
    parts = tuple(arg for arg in args if isinstance(arg, DistributionSpec))
    weights = tuple(arg for arg in args if not isinstance(arg, DistributionSpec))
    alternates = tuple(args[::2]) == parts and len(weights) == len(parts)
    if named or not parts or (weights and not alternates):
        raise FormulaError("Write mixture(A, B) for equal weights, or mixture(A, 0.3, B, 0.7).")
    if any(part.set is not None for part in parts):
        raise FormulaError("Paired values cannot be part of a mixture.")
    return DistributionSpec("mixture", weights, parts)


def _check_shapes(source: DistributionSpec) -> None:
    shapes = source.scipy_keywords()
    if source.family not in FAMILIES:
        largest = max((abs(shapes[name]) for name in shapes.keys() - {"loc", "scale"}), default=0)
        if source.family in _TOO_SLOW or largest > LARGEST_SHAPE:
            raise FormulaError(f"This {source.family} is too slow to compute here: use from_scipy in Python.")
    elif not all(0 < value <= LARGEST_SHAPE for value in shapes.values()):
        raise FormulaError(f"The parameters of {source.family} must be positive, and at most 1e9.")
    elif any(shapes.get(shape, 1) < _SHARPEST_SHAPE for shape in ("a", "b")):
        raise FormulaError(f"A shape of {source.family} below {_SHARPEST_SHAPE} is too sharp to be computed.")
    if source.family == "between" and not 0 < source.parameters[2] < 1:
        raise FormulaError("The level of a range lies between 0 and 1, as in 1 to 10 (95%).")
