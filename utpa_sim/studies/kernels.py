"""Kernels as text, such as `se(lengthscale=2) + se * periodic(period=1)`: a sum of products of terms."""

import math
import operator
from collections.abc import Iterator, Mapping
from functools import reduce

import numpy as np
from numpy.typing import ArrayLike

from utpa_sim import gp
from utpa_sim.errors import TooLargeError, UncertaintyError
from utpa_sim.formula.syntax import parse_expression
from utpa_sim.formula.tokens import FormulaError, did_you_mean
from utpa_sim.formula.tree import Call, Expression, Items, Name, Number, Operation
from utpa_sim.formula.vocabulary import python_number
from utpa_sim.gp.kernels.base import FAMILIES, Setting, arguments_of, family_name
from utpa_sim.gp.kernels.families import Stationary
from utpa_sim.support import Floats

MOST_TERMS = 4
_MOST_EXPANDED = 64

Terms = list[tuple[str, gp.Kernel]]  # each with "+" if it starts a product, or "*" if it continues one


def starting_kernel(family: str, inputs: Floats) -> gp.Kernel:
    """A kernel on the data's own scales, for targets of about unit variance."""
    kind = FAMILIES[family].kind
    values: dict[str, ArrayLike] = {**FAMILIES[family].defaults, **kind.starting_settings(inputs)}
    for name in set(kind.per_input) & set(values):
        values[name] = np.broadcast_to(values[name], inputs.shape[1])
    return _rounded(family, values, 4)


def _rounded(family: str, values: Mapping[str, ArrayLike], digits: int) -> gp.Kernel:
    settings, bounds = {}, FAMILIES[family].kind.bounds
    for name, value in values.items():
        numbers = [float(f"{number:.{digits}g}") for number in np.ravel(value)]
        if name in bounds:
            numbers = np.clip(numbers, *bounds[name]).tolist()
        settings[name] = tuple(numbers) if len(numbers) > 1 else numbers[0]
    return FAMILIES[family].make(**settings)


def terms_of(kernel: gp.Kernel, digits: int = 17) -> Terms:
    """Any kernel, multiplied out. Fewer digits keep its text short."""
    return [
        ("*" if place else "+", _rounded(family_name(factor), arguments_of(factor), digits))
        for product in _products(kernel)
        for place, factor in enumerate(_without_constants(product))
    ]


def joined(terms: Terms) -> gp.Kernel:
    """The kernel whose `terms_of` these are. The first term's sign is ignored."""
    products: list[gp.Kernel] = []
    for sign, term in terms:
        products.append(products.pop() * term if sign == "*" and products else term)
    return reduce(operator.add, products)


def _without_constants(product: list[gp.Kernel]) -> list[gp.Kernel]:
    """Formulas have no constant. It joins a factor's variance, or is a line that has no slope."""
    size = math.prod(factor.variance for factor in product if isinstance(factor, gp.Constant))
    rest = [factor for factor in product if not isinstance(factor, gp.Constant)]
    if len(rest) == len(product):
        return product
    if rest and isinstance(first := rest[0], Stationary | gp.Periodic):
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


def format_kernel(kernel: gp.Kernel) -> str:
    """The `kernel` as text, which `Study.suited_to` and `utpa-sim gp --kernel` read back exactly."""

    def text(value: Setting) -> str:
        return f"[{','.join(map(text, value))}]" if isinstance(value, tuple) else python_number(value)

    parts = []
    for sign, term in terms_of(kernel):
        settings = ",".join(f"{name}={text(value)}" for name, value in arguments_of(term).items())
        parts.append(f"{sign}{family_name(term)}({settings})")
    return "".join(parts)[1:]


def parse_kernel(text: str, inputs: Floats) -> gp.Kernel:
    """Settings that the text leaves out are taken from the data's scales. Case and spaces do not count."""
    text = "".join(text.lower().split())
    if not text:
        raise FormulaError(f"Give a kernel: join {', '.join(FAMILIES)} with + and *.")
    terms: Terms = []
    for summand in _operands(parse_expression(text), "+"):
        for place, factor in enumerate(_operands(summand, "*")):
            if len(terms) == MOST_TERMS:
                raise UncertaintyError(f"A kernel can have at most {MOST_TERMS} terms.")
            terms.append(("*" if place else "+", _term(text, factor, inputs)))
    return joined(terms)


def _operands(node: Expression, sign: str) -> Iterator[Expression]:
    """Of a chain of one operator, from left to right."""
    waiting = [node]
    while waiting:
        node = waiting.pop()
        if isinstance(node, Operation) and node.operator == sign:
            waiting += reversed(node.operands)
        else:
            yield node


def _term(text: str, node: Expression, inputs: Floats) -> gp.Kernel:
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

    settings = arguments_of(starting_kernel(node.name, inputs))
    names = {name.lower(): name for name in settings}
    for label, value in node.arguments if isinstance(node, Call) else ():
        items = value.items if isinstance(value, Items) else (value,)
        numbers = tuple(item.value for item in items if isinstance(item, Number) and abs(item.value) < 1e100)
        if label is None or label.name not in names or len(numbers) < len(items):
            usage = ", ".join(f"{name}=NUMBER" for name in names)
            raise error(f"Write {node.name}({usage}).", label or value)
        name = names[label.name]
        count = np.size(settings[name])
        if len(numbers) not in (1, count):
            raise error(f"{node.name} takes {count} number(s) for {name}.", value)
        settings[name] = numbers * (count // len(numbers)) if count > 1 else numbers[0]
    return FAMILIES[node.name].make(**settings)
