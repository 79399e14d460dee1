"""A model's card: the JSON file that says what its weights are for, and how they were made."""

import json
from collections.abc import Mapping
from pathlib import Path
from typing import Any

from lrd.architecture import Architecture
from lrd.data import files
from lrd.errors import LrdError
from lrd.storage.folders import CARD, current
from lrd.tasks import Task

FORMAT, VERSION = "lrd-model", 1
# A card takes the lowest version that holds it, so that an older release opens what it can.
_WITH_TAILS, _WITH_CLASSES = 2, 3
_SECTIONS = ("task", "architecture", "training", "data", "files", "other_methods")


def read_card(folder: Path) -> dict[str, Any]:
    card = files.read_json(current(folder, CARD), "model card", FORMAT, _WITH_CLASSES)
    for section in _SECTIONS:
        if not isinstance(card.get(section, {}), dict):
            raise LrdError(f"{folder / CARD}: not a readable model card (its {section} is not a JSON object)")
    return card


def version_of(card: Mapping[str, Any]) -> int:
    keys = {
        key
        for name in ("task", "architecture", "calibration", "baseline_calibration")
        for key in card.get(name) or ()
    }
    if (
        keys & {"unknown_label", "stride", "class_biases", "noise", "noise_variance", "floors"}
        or "signature" in card
    ):
        return _WITH_CLASSES
    has_tails = any("df" in (card.get(name) or {}) for name in ("calibration", "baseline_calibration"))
    return _WITH_TAILS if has_tails else VERSION


def as_stored(sections: Mapping[str, Any]) -> dict[str, Any]:
    """Sections of a card as they read back from JSON, where tuples are lists."""
    return json.loads(json.dumps(sections))


def design_in(folder: Path, card: Mapping[str, Any]) -> tuple[Task, Architecture]:
    with files.reading(folder / CARD, "model card"):
        return Task.from_json(card["task"]), Architecture.from_json(card["architecture"])
