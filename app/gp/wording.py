"""The page's words for each example and input family, and the ranges of the shapes' sliders."""

import tomllib
from pathlib import Path

_WORDING = tomllib.loads(Path(__file__).with_name("wording.toml").read_text("utf-8"))

STUDY_TITLES: dict[str, str] = {name: words["title"] for name, words in _WORDING["studies"].items()}
LESSONS: dict[str, str] = {name: words["lesson"] for name, words in _WORDING["studies"].items()}
SERIES_TITLES: dict[str, str] = {name: words["title"] for name, words in _WORDING["series"].items()}
INPUT_FAMILIES: dict[str, str] = _WORDING["input_families"]
SHAPE_RANGES: dict[str, tuple[float, float]] = _WORDING["shape_ranges"]
