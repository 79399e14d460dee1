"""The builders of tables and claims that the parts share."""

import math
from collections.abc import Iterator, Mapping
from dataclasses import dataclass
from typing import Any, ClassVar, NamedTuple

Record = dict[str, Any]
LN_10 = math.log(10)
FORMS = {"diagonal": "D", "expected": "LR+D, E[W]", "joint": "LR+D, SVD", "alone": "D, its own network"}
FEW_EPISTEMIC = "Weight samples make up only 1 % of our small networks' variance."
_COVERAGE_COLUMNS = {
    "Pixels": ("pixels", "joint"),
    "Region sums": ("regions", "joint"),
    "Region sums, correlations dropped": ("regions", "independent"),
    "Region sums, diagonal head": ("regions", "diagonal"),
}


class TextTable(NamedTuple):
    title: str
    note: str
    rows: list[dict[str, str]]


@dataclass(frozen=True)
class Claim:
    """What the paper says, and what a record shows. It unpacks as its first three fields."""

    claim: str
    holds: bool
    evidence: str
    brief: str = ""
    """The evidence in a few words."""
    why: str = ""
    """Why our result may differ from the paper's."""
    is_testable: bool = True
    """False if it depends on training as large as the paper's, so that our failure would not refute it."""
    is_ours: ClassVar[bool] = False

    def __iter__(self) -> Iterator[Any]:
        return iter((self.claim, self.holds, self.evidence))

    @property
    def verdict(self) -> str:
        return "Holds" if self.holds else "Does not hold" if self.is_testable else "Not testable here"


class OurClaim(Claim):
    """One that the paper does not make."""

    is_ours = True


def whole(value: float | None) -> str:
    return "" if value is None else f"{round(value):,}".replace("-", "−")


def two_digits(value: float | None) -> str:
    """Two significant digits, with no exponent."""
    return "" if value is None else f"{float(f'{value:.2g}'):,f}".rstrip("0").rstrip(".")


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


def paper_cells(published: tuple[float, float] | None, nll: Record) -> dict[str, str]:
    """The paper's NLL beside ours, in the paper's form."""
    ours = as_published((nll["mean"], nll["sd"]), 1 / LN_10)
    return {"Paper, base 10": as_published(published), "Here, base 10": ours}


def nll_cells(nll: Record, gain: Record | None) -> dict[str, str]:
    """An NLL and its gain in nats. The baseline's row has no gain."""
    return {
        "Mean, nats": whole(nll["mean"]),
        "Median, nats": whole(nll["median"]),
        "Gain, nats": with_error(gain) or "baseline",
    }


def likelihood_cells(
    published: tuple[float, float] | None, nll: Record, gain: Record | None
) -> dict[str, str]:
    """A row in the form of the paper's Table 1."""
    median = {"Median gain": whole(gain["median"] if gain else None)}
    return paper_cells(published, nll) | nll_cells(nll, gain) | median


def percent(share: float) -> str:
    return f"{100 * share:.0f} %"


def is_significant(gain: Mapping[str, Any]) -> bool:
    """Whether a paired gain is positive by more than two standard errors."""
    return gain["mean"] > 2 * (gain["standard_error"] or 0.0)


def gains_claim(claim: str, gains: Mapping[str, Record], why: str = "", is_testable: bool = True) -> Claim:
    """It holds if each of the named gains is significant."""
    listed = "; ".join(f"{name} {with_error(gain)}" for name, gain in gains.items())
    least, most = (end(gains.values(), key=lambda gain: gain["mean"]) for end in (min, max))
    brief = f"Gains from {with_error(least)} to {whole(most['mean'])} nats"
    holds = all(map(is_significant, gains.values()))
    return Claim(claim, holds, f"Gains in nats: {listed}.", brief, why, is_testable)


def coverage_at_90(coverage: Record, kind: str = "regions", form: str = "joint") -> float:
    return coverage[kind][form][coverage["levels"].index(0.9)]


def coverage_table(title: str, heading: str, coverages: Mapping[str, Record]) -> TextTable:
    rows = [
        {heading: name}
        | {column: percent(coverage_at_90(coverage, *keys)) for column, keys in _COVERAGE_COLUMNS.items()}
        for name, coverage in coverages.items()
    ]
    note = (
        "How often a 90 % interval holds the truth. A region is a random box. Dropping the correlations "
        "changes no single pixel's interval."
    )
    return TextTable(title, note, rows)
