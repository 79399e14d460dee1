"""What a record is turned into for readers."""

import math
from collections.abc import Mapping
from typing import Any, NamedTuple

Record = dict[str, Any]
LN_10 = math.log(10)


class TextTable(NamedTuple):
    title: str
    note: str
    rows: list[dict[str, str]]


class Claim(NamedTuple):
    claim: str
    holds: bool
    evidence: str


def whole(value: float | None) -> str:
    return "" if value is None else f"{round(value):,}".replace("-", "−")


def with_error(found: Mapping[str, Any] | None) -> str:
    """A `summary`'s mean ± its standard error."""
    if found is None:
        return ""
    error = found["standard_error"] or 0.0
    places = 1 if 0 < error < 1.95 else 0
    return f"{found['mean']:,.{places}f} ± {error:,.{places}f}".replace("-", "−")


def as_published(cell: tuple[float, float] | None, unit: float = 1) -> str:
    """The paper's mean ± standard deviation."""
    return "" if cell is None else f"{whole(cell[0] * unit)} ± {whole(cell[1] * unit)}"


def in_base_10(nll: Mapping[str, Any]) -> str:
    """An NLL in the paper's form."""
    return as_published((nll["mean"], nll["sd"]), 1 / LN_10)


def percent(share: float) -> str:
    return f"{100 * share:.0f} %"


def is_clear(gain: Mapping[str, Any]) -> bool:
    """Whether a paired gain is positive by more than two standard errors."""
    return gain["mean"] > 2 * (gain["standard_error"] or 0.0)
