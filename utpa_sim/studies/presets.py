"""Released names: each of `examples` and `measurements` together with what its page says of it."""

from collections.abc import Callable
from dataclasses import dataclass, field
from typing import NamedTuple

from utpa_sim.gp.observations import Observations
from utpa_sim.studies import examples, measurements
from utpa_sim.studies.released import page_wording
from utpa_sim.studies.study import Study

__all__ = ["MODELS", "SERIES", "STUDIES", "MeasurementModel", "SeriesPreset", "StudyPreset"]


class StudyPreset(NamedTuple):
    title: str
    lesson: str
    study: Callable[[], Study]


class SeriesPreset(NamedTuple):
    title: str
    load: Callable[[], Observations]


@dataclass(frozen=True)
class MeasurementModel:
    title: str
    lesson: str
    formula: str
    inputs: dict[str, str]
    correlations: dict[tuple[str, str], float] = field(default_factory=dict)
    level: float = 0.95


def _words(page: str, table: str, name: str) -> tuple[str, str]:
    found = page_wording(page).get(table, {}).get(name, {})
    return found.get("title", name), found.get("lesson", "")


STUDIES = {name: StudyPreset(*_words("gp", "studies", name), make) for name, make in examples.STUDIES.items()}
SERIES = {name: SeriesPreset(_words("gp", "series", name)[0], load) for name, load in examples.SERIES.items()}
MODELS = {
    name: MeasurementModel(*_words("calculator", "models", name), **vars(model))
    for name, model in measurements.MODELS.items()
}
