"""Kernels as text, such as `se(lengthscale=2) + se * periodic(period=1)`: a sum of products of terms."""

import math
import operator
import re
from collections.abc import Callable, Iterator
from dataclasses import dataclass, replace
from functools import partial, reduce
from typing import Any, ClassVar, NamedTuple

import numpy as np
from numpy.typing import NDArray

from utpa_sim import gp
from utpa_sim.errors import UncertaintyError

Setting = float | tuple[float, ...]


class KernelFamily(NamedTuple):
    title: str
    make: Callable[..., Any]
    parameters: tuple[str, ...] = ("variance", "lengthscale")


@dataclass(frozen=True)
class Term:
    """One kernel with its settings. It is added to the terms before it, or multiplies the last of them."""

    MAX_COUNT: ClassVar[int] = 4
    FAMILIES: ClassVar[dict[str, KernelFamily]] = {
        "se": KernelFamily("Squared exponential", gp.SquaredExponential),
        "matern12": KernelFamily("Matérn 1/2", partial(gp.Matern, nu=0.5)),
        "matern32": KernelFamily("Matérn 3/2", partial(gp.Matern, nu=1.5)),
        "matern52": KernelFamily("Matérn 5/2", partial(gp.Matern, nu=2.5)),
        "rq": KernelFamily("Rational quadratic", gp.RationalQuadratic, ("variance", "lengthscale", "alpha")),
        "periodic": KernelFamily("Periodic", gp.Periodic, ("variance", "lengthscale", "period")),
        "linear": KernelFamily("Linear", gp.Linear, ("variance", "offset", "bias")),
    }

    family: str
    settings: tuple[tuple[str, Setting], ...]
    multiplies: bool = False

    @classmethod
    def suited_to(cls, family: str, inputs: NDArray, multiplies: bool = False) -> "Term":
        """A term on the data's own scales, for targets of about unit variance."""
        spreads = np.where(np.ptp(inputs, axis=0) > 0, inputs.std(axis=0), 1.0)
        scales = spreads * np.sqrt(len(spreads)) / 2
        values: dict[str, Any] = {"variance": 1.0, "lengthscale": scales, "alpha": 1.0, "bias": 1.0}
        if family == "periodic":
            values |= {"lengthscale": 1.0, "period": spreads[0]}
        if family == "linear":
            values |= {"offset": inputs.mean(), "variance": 1 / (inputs.var() * len(spreads) or 1.0)}
        settings = tuple((name, _setting(values[name], 4)) for name in cls.FAMILIES[family].parameters)
        return cls(family, settings, multiplies)

    def __getitem__(self, name: str) -> Setting:
        return dict(self.settings)[name]

    def with_settings(self, **changes: Setting) -> "Term":
        return replace(self, settings=tuple((name, changes.get(name, old)) for name, old in self.settings))

    def kernel(self) -> Any:
        return self.FAMILIES[self.family].make(**dict(self.settings))


def _setting(value: Any, digits: int) -> Setting:
    numbers = tuple(float(f"{number:.{digits}g}") for number in np.ravel(value))
    return numbers if len(numbers) > 1 else numbers[0]


def build_kernel(terms: tuple[Term, ...]) -> Any:
    products: list[Any] = []
    for term in terms:
        products.append(products.pop() * term.kernel() if term.multiplies and products else term.kernel())
    return reduce(operator.add, products)


def _leaves(kernel: Any) -> Iterator[Any]:
    if isinstance(kernel, gp.Sum | gp.Product):
        yield from _leaves(kernel.left)
        yield from _leaves(kernel.right)
    else:
        yield kernel


def settings_from(terms: tuple[Term, ...], kernel: Any) -> tuple[Term, ...]:
    """The same terms with the settings of `kernel`, rounded so that they stay short in a URL."""
    return tuple(
        term.with_settings(**{name: _setting(getattr(leaf, name), 6) for name, _ in term.settings})
        for term, leaf in zip(terms, _leaves(kernel), strict=True)
    )


def format_kernel(terms: tuple[Term, ...]) -> str:
    """The text that `parse_kernel` reads back exactly."""

    def text(value: Setting) -> str:
        return (
            f"[{','.join(map(text, value))}]" if isinstance(value, tuple) else repr(value).removesuffix(".0")
        )

    parts = []
    for term in terms:
        settings = ",".join(f"{name}={text(value)}" for name, value in term.settings)
        parts.append(f"{'*' if term.multiplies else '+'}{term.family}({settings})")
    return "".join(parts)[1:]


_TERM = re.compile(r"(?P<join>[+*])(?P<family>\w+)(?:\((?P<settings>[^()]*)\))?")
_SETTING = re.compile(r"(?P<name>\w+)=(?:\[(?P<list>[^\]]*)\]|(?P<number>[^,]*))(?:,|$)")


def _parse_settings(text: str, term: Term, dimension: int) -> dict[str, Setting]:
    names = [name for name, _ in term.settings]
    usage = UncertaintyError(f"Write {term.family}({', '.join(f'{name}=NUMBER' for name in names)}).")
    settings: dict[str, Setting] = {}
    at = 0
    while at < len(text):
        match = _SETTING.match(text, at)
        if match is None or match["name"] not in names:
            raise usage
        try:
            numbers = tuple(map(float, (match["list"] or match["number"] or "").split(",")))
        except ValueError:
            raise usage from None
        if not all(math.isfinite(number) and abs(number) < 1e100 for number in numbers):
            raise usage
        if match["name"] == "lengthscale" and isinstance(term["lengthscale"], tuple) and len(numbers) == 1:
            numbers *= dimension
        if len(numbers) != np.size(term[match["name"]]):
            raise UncertaintyError(
                f"{term.family} takes {np.size(term[match['name']])} number(s) for {match['name']}."
            )
        settings[match["name"]], at = numbers if len(numbers) > 1 else numbers[0], match.end()
    return settings


def parse_kernel(text: str, inputs: NDArray) -> tuple[Term, ...]:
    """Settings that the text leaves out are taken from the data's scales."""
    text = "+" + "".join(text.lower().split())
    terms: list[Term] = []
    at = 0
    while at < len(text):
        match = _TERM.match(text, at)
        if match is None or match["family"] not in Term.FAMILIES:
            raise UncertaintyError(
                f"Cannot read the kernel at {text[at + (at == 0) :][:20]!r}: "
                f"join {', '.join(Term.FAMILIES)} with + and *."
            )
        if len(terms) == Term.MAX_COUNT:
            raise UncertaintyError(f"A kernel can have at most {Term.MAX_COUNT} terms.")
        term = Term.suited_to(match["family"], inputs, match["join"] == "*")
        terms.append(term.with_settings(**_parse_settings(match["settings"] or "", term, inputs.shape[1])))
        terms[-1].kernel()  # Raises for a setting out of range.
        at = match.end()
    return tuple(terms)
