"""The LR+D paper's tables and figures, measured on our models and set beside the published ones.

Each part is a module with `NEEDS` (its data sets), `measure(lab)`, which gives the numbers of its record, and
`tables(record)` and `claims(record)`, which put them into words.
"""

from importlib import import_module
from pathlib import Path
from types import ModuleType

from lrd.data import files
from lrd.errors import LrdError
from lrd.reproduction.lab import Lab
from lrd.reproduction.text import Claim, Record, TextTable
from lrd.scoring.evaluation import hardware
from lrd.storage.shipped import ASSETS

__all__ = ["claims", "read", "tables"]

_FORMAT, _VERSION = "lrd-reproduction", 1
PARTS = (
    "methods",
    "tasks",
    "photos",
    "novelty",
    "truncation",
    "heads",
    "precision",
    "scaling",
    "sources",
    "mixtures",
    "detection",
    "unfamiliar",
)


def _require_part(part: str) -> None:
    if part not in PARTS:
        raise LrdError(f"unknown part {part!r}; choose from {', '.join(PARTS)}")


def _module(part: str) -> ModuleType:
    _require_part(part)
    return import_module(f"{__name__}.{part}")


def needs(part: str) -> tuple[str, ...]:
    return _module(part).NEEDS


def record_path(folder: Path, part: str) -> Path:
    return folder / "reproductions" / f"lrd-{part}.json"


def measure(part: str, lab: Lab) -> Record:
    """Run one part, and write its record into the lab's folder."""
    header = {"format": _FORMAT, "format_version": _VERSION, "part": part, "command": lab.command}
    record = header | {"hardware": hardware(lab.device), "seed": lab.seed} | _module(part).measure(lab)
    files.write_atomically(record_path(lab.out, part), files.json_lines(record).encode())
    return record


def read(part: str, folder: Path | str | None = None) -> Record:
    """The record of one `part`, such as "methods", in a `folder` that `lrd reproduce` wrote.

    By default it is the shipped one.
    """
    _require_part(part)
    return files.read_json(record_path(Path(folder or ASSETS), part), "reproduction", _FORMAT, _VERSION)


def tables(record: Record) -> list[TextTable]:
    """The tables of a `record`, each with a `title`, a `note` and `rows` of text."""
    return _module(record["part"]).tables(record)


def claims(record: Record) -> list[Claim]:
    """Each claim that a `record` tests, with whether it `holds` there and the `evidence`."""
    return _module(record["part"]).claims(record)
