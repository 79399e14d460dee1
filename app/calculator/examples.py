"""The calculator's examples, which examples.toml lists."""

import tomllib
from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path


@dataclass(frozen=True)
class MeasurementModel:
    """The arguments of a `Calculation`, the page's words for it, and the coverage that its source uses."""

    title: str
    lesson: str
    formula: str
    inputs: dict[str, str]
    correlations: Sequence[tuple[str, str, float]] = ()
    level: float = 0.95

    @property
    def correlations_by_pair(self) -> dict[tuple[str, str], float]:
        return {(first, second): value for first, second, value in self.correlations}


_ENTRIES = tomllib.loads(Path(__file__).with_name("examples.toml").read_text("utf-8"))
MODELS = {name: MeasurementModel(**entry) for name, entry in _ENTRIES.items()}
