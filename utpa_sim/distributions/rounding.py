"""Results rounded as the GUM asks (7.2.6): the uncertainty to two digits, and the value to the same place."""

import math
import re
from decimal import ROUND_HALF_UP, Context, Decimal
from typing import NamedTuple

from utpa_sim.errors import UncertaintyError, whole_number

_EXACT = Context(prec=700, rounding=ROUND_HALF_UP)  # enough for any float at any float's place


class Rounded(NamedTuple):
    """Digits as text. `exponent`, such as "e-11", applies to both, and is empty for ordinary sizes."""

    value: str
    uncertainty: str
    exponent: str = ""

    def __str__(self) -> str:
        both = f"{self.value} ± {self.uncertainty}"
        return f"({both}){self.exponent}" if self.exponent else both

    @property
    def concise(self) -> str:
        """As in 9.812(23)."""
        digits = self.uncertainty if float(self.uncertainty) >= 1 else self.uncertainty.lstrip("0.") or "0"
        return f"{self.value}({digits}){self.exponent}"


def last_place(uncertainty: float, digits: int = 2) -> int:
    """The power of ten of the last digit kept. 0.0996 rounds to 0.10, whose last place is −2."""
    return (
        Context(prec=digits, rounding=ROUND_HALF_UP).create_decimal(repr(uncertainty)).adjusted() - digits + 1
    )


def rounded(value: float, uncertainty: float, digits: int = 2) -> Rounded:
    """The `uncertainty` to so many significant `digits`, and the `value` to the same place.

    The result prints as "9.812 ± 0.023", and its `concise` is "9.812(23)". Formulas read both back.
    """
    value, uncertainty, digits = float(value), float(uncertainty), whole_number("digits", digits, 1, 15)
    if not (math.isfinite(value) and 0 <= uncertainty < math.inf):
        raise UncertaintyError(
            f"only a finite value and uncertainty can be rounded, not {value} ± {uncertainty}"
        )
    if not uncertainty:
        return Rounded(f"{value:.15g}", "0")
    place = last_place(uncertainty, digits)
    numbers = [
        _EXACT.quantize(Decimal(repr(each)), Decimal(1).scaleb(place)) for each in (value, uncertainty)
    ]
    leading = max(number.adjusted() for number in numbers)
    # Long runs of zeros that are not significant are hard to count.
    power = leading if place > 2 or leading < -4 else 0
    shown = [f"{_EXACT.plus(_EXACT.scaleb(number, -power)):f}" for number in numbers]
    return Rounded(shown[0], shown[1], f"e{power}" if power else "")


def formatted(value: float, uncertainty: float, spec: str) -> str:
    """Both numbers in a float's format, or with a format such as ".1u", to that many uncertain digits."""
    if digits := re.fullmatch(r"\.(\d+)u", spec):
        if math.isfinite(value + uncertainty):
            return str(rounded(value, uncertainty, int(digits[1])))
        spec = f".{digits[1]}g"
    return f"{value:{spec}} ± {uncertainty:{spec.replace('+', '')}}"


def at_place_of(value: float, uncertainty: float, digits: int = 2) -> str:
    """One number to the place of the uncertainty's last digit; in words if it is not finite."""
    if not math.isfinite(value):
        return "undefined" if math.isnan(value) else "infinite"
    if not 0 < uncertainty < math.inf:
        return f"{value:.12g}"
    found = rounded(value, uncertainty, digits)
    return found.value + found.exponent if float(found.value) or not found.exponent else "0"
