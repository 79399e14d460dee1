"""A model's card: the JSON file that says what its weights are for, and how they were made."""

import json
from collections.abc import Mapping
from pathlib import Path
from typing import Any

from lrd.architecture import Architecture
from lrd.data import files
from lrd.storage.checkpoints import checkpoint_path, run_in
from lrd.tasks import Task

FORMAT, VERSION = "lrd-model", 1
CARD = "card.json"


def read_card(folder: Path) -> dict[str, Any]:
    return files.read_json(folder / CARD, "model card", FORMAT, VERSION)


def as_stored(sections: Mapping[str, Any]) -> dict[str, Any]:
    """Sections of a card as they read back from JSON, where tuples are lists."""
    return json.loads(json.dumps(sections))


def unstandardised_run(folder: Path) -> dict[str, Any] | None:
    """The run in `folder`, if it was begun on arrays as they were. It must go on in that way."""
    checkpoint = checkpoint_path(folder, 0)
    run = (
        read_card(folder) if (folder / CARD).exists() else run_in(checkpoint) if checkpoint.exists() else None
    )
    return None if run is None or run.get("data", {}).get("standardised") else run


def design_in(folder: Path, card: Mapping[str, Any]) -> tuple[Task, Architecture]:
    with files.reading(folder / CARD, "model card"):
        return Task.from_json(card["task"]), Architecture.from_json(card["architecture"])


def card_bytes(content: Mapping[str, Any]) -> bytes:
    card = {"format": FORMAT, "format_version": VERSION, **content}
    # A file's name may hold bytes that are not text.
    return (json.dumps(card, indent=2, ensure_ascii=False) + "\n").encode(errors="replace")
