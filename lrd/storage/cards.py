"""A model's card: the JSON file that says what its weights are for, and how they were made."""

import json
from collections.abc import Mapping
from pathlib import Path
from typing import Any

from lrd.architecture import Architecture
from lrd.data import files
from lrd.tasks import Task

FORMAT, VERSION = "lrd-model", 1
CARD = "card.json"


def read_card(folder: Path) -> dict[str, Any]:
    return files.read_json(folder / CARD, "model card", FORMAT, VERSION)


def as_stored(sections: Mapping[str, Any]) -> dict[str, Any]:
    """Sections of a card as they read back from JSON, where tuples are lists."""
    return json.loads(json.dumps(sections))


def design_in(folder: Path, card: Mapping[str, Any]) -> tuple[Task, Architecture]:
    with files.reading(folder / CARD, "model card"):
        return Task.from_json(card["task"]), Architecture.from_json(card["architecture"])


def card_bytes(content: Mapping[str, Any]) -> bytes:
    card = {"format": FORMAT, "format_version": VERSION, **content}
    # A file's name may hold bytes that are not text.
    return (json.dumps(card, indent=2, ensure_ascii=False) + "\n").encode(errors="replace")
