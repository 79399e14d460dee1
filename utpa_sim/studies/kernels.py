"""Kernels as text, such as `se(lengthscale=2) + se * periodic(period=1)`: a sum of products of terms."""

import math
import operator
from collections.abc import Iterator
from dataclasses import dataclass, replace
from functools import reduce
from typing import ClassVar

import numpy as np
from numpy.typing import ArrayLike

from utpa_sim import gp
from utpa_sim.errors import TooLargeError, UncertaintyError
from utpa_sim.formula.syntax import Call, Expression, Items, Name, Number, Operation, parse_expression
from utpa_sim.formula.tokens import FormulaError, did_you_mean
from utpa_sim.formula.vocabulary import python_number
from utpa_sim.gp.kernels.base import FAMILIES, KernelFamily, Setting, family_name
from utpa_sim.support import Floats

_MOST_EXPANDED = 64


@dataclass(frozen=True)
class Term:
    """One kernel with its settings. It is added to the terms before it, or multiplies the last of them."""

    MAX_COUNT: ClassVar[int] = 4
    FAMILIES: ClassVar[dict[str, KernelFamily]] = FAMILIES

    family: str
    settings: tuple[tuple[str, Setting], ...]
    multiplies: bool = False

    @classmethod
    def suited_to(cls, family: str, inputs: Floats, multiplies: bool = False) -> "Term":
        """A term on the data's own scales, for targets of about unit variance."""
        kind = FAMILIES[family].kind
        values = {**FAMILIES[family].defaults, **kind.starting_settings(inputs)}
        for name in set(kind.per_input) & set(values):
            values[name] = np.broadcast_to(values[name], inputs.shape[1])
        return cls(
            family, tuple((name, _rounded(kind, name, values[name], 4)) for name in values), multiplies
        )

    def __getitem__(self, name: str) -> Setting:
        return dict(self.settings)[name]

    def with_settings(self, **changes: Setting) -> "Term":
        return replace(self, settings=tuple((name, changes.get(name, old)) for name, old in self.settings))

    def kernel(self) -> gp.Kernel:
        return FAMILIES[self.family].make(**dict(self.settings))


def _rounded(kind: type[gp.Kernel], name: str, value: ArrayLike, digits: int) -> Setting:
    numbers = [float(f"{number:.{digits}g}") for number in np.ravel(value)]
    if name in kind.bounds:
        numbers = np.clip(numbers, *kind.bounds[name]).tolist()
    return tuple(numbers) if len(numbers) > 1 else numbers[0]


def build_kernel(terms: tuple[Term, ...]) -> gp.Kernel:
    products: list[gp.Kernel] = []
    for term in terms:
        products.append(products.pop() * term.kernel() if term.multiplies and products else term.kernel())
    return reduce(operator.add, products)


def terms_of(kernel: gp.Kernel, digits: int = 17) -> tuple[Term, ...]:
    """Any kernel, multiplied out. Fewer digits keep its text short."""
    terms = []
    for product in _products(kernel):
        for place, factor in enumerate(_without_constants(product)):
            family = family_name(factor)
            names = FAMILIES[family].parameters
            settings = [(name, _rounded(type(factor), name, getattr(factor, name), digits)) for name in names]
            terms.append(Term(family, tuple(settings), place > 0))
    return tuple(terms)


def _without_constants(product: list[gp.Kernel]) -> list[gp.Kernel]:
    """Formulas have no constant. It joins a factor's variance, or is a line that has no slope."""
    size = math.prod(factor.variance for factor in product if isinstance(factor, gp.Constant))
    rest = [factor for factor in product if not isinstance(factor, gp.Constant)]
    if len(rest) == len(product):
        return product
    if rest and isinstance(first := rest[0], gp.Stationary | gp.Periodic):
        return [first.nearest(variance=size * first.variance), *rest[1:]]
    return [*rest, gp.Linear(1e-99 * size, bias=size)]


def _products(kernel: gp.Kernel) -> list[list[gp.Kernel]]:
    if isinstance(kernel, gp.Sum):
        return _products(kernel.left) + _products(kernel.right)
    if not isinstance(kernel, gp.Product):
        return [[kernel]]
    left, right = _products(kernel.left), _products(kernel.right)
    if len(left) * len(right) > _MOST_EXPANDED:
        raise TooLargeError(f"Multiplied out, the kernel is a sum of more than {_MOST_EXPANDED} parts.")
    return [first + second for first in left for second in right]


def format_kernel(terms: tuple[Term, ...]) -> str:
    """The text that `parse_kernel` reads back exactly."""

    def text(value: Setting) -> str:
        return f"[{','.join(map(text, value))}]" if isinstance(value, tuple) else python_number(value)

    parts = []
    for term in terms:
        settings = ",".join(f"{name}={text(value)}" for name, value in term.settings)
        parts.append(f"{'*' if term.multiplies else '+'}{term.family}({settings})")
    return "".join(parts)[1:]


def parse_kernel(text: str, inputs: Floats) -> tuple[Term, ...]:
    """Settings that the text leaves out are taken from the data's scales. Case and spaces do not count."""
    text = "".join(text.lower().split())
    if not text:
        raise FormulaError(f"Give a kernel: join {', '.join(FAMILIES)} with + and *.")
    terms: list[Term] = []
    for summand in _operands(parse_expression(text), "+"):
        for place, factor in enumerate(_operands(summand, "*")):
            if len(terms) == Term.MAX_COUNT:
                raise UncertaintyError(f"A kernel can have at most {Term.MAX_COUNT} terms.")
            terms.append(_term(text, factor, inputs, multiplies=place > 0))
            terms[-1].kernel()  # Raises for a setting out of range.
    return tuple(terms)


def _operands(node: Expression, sign: str) -> Iterator[Expression]:
    """Of a chain of one operator, from left to right."""
    waiting = [node]
    while waiting:
        node = waiting.pop()
        if isinstance(node, Operation) and node.operator == sign:
            waiting += reversed(node.operands)
        else:
            yield node


def _term(text: str, node: Expression, inputs: Floats, multiplies: bool) -> Term:
    def error(cause: str, where: Expression) -> FormulaError:
        return FormulaError(cause, text, where.start, where.end)

    if isinstance(node, Operation) and node.operator == "+":
        raise error("Multiply the brackets out: a kernel is written as a sum of products.", node)
    if not isinstance(node, Name | Call) or node.name not in FAMILIES:
        hint = did_you_mean(node.name, FAMILIES) if isinstance(node, Name | Call) else ""
        found = text[node.start : node.end][:20]
        raise error(
            f"Cannot read the kernel at {found!r}: join {', '.join(FAMILIES)} with + and *.{hint}", node
        )

    term = Term.suited_to(node.name, inputs, multiplies)
    names = {name.lower(): name for name, _ in term.settings}
    for label, value in node.arguments if isinstance(node, Call) else ():
        items = value.items if isinstance(value, Items) else (value,)
        numbers = tuple(item.value for item in items if isinstance(item, Number) and abs(item.value) < 1e100)
        if label is None or label.name not in names or len(numbers) < len(items):
            usage = ", ".join(f"{name}=NUMBER" for name in names)
            raise error(f"Write {term.family}({usage}).", label or value)
        name = names[label.name]
        count = np.size(term[name])
        if len(numbers) not in (1, count):
            raise error(f"{term.family} takes {count} number(s) for {name}.", value)
        term = term.with_settings(**{name: numbers * (count // len(numbers)) if count > 1 else numbers[0]})
    return term
