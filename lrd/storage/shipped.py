"""Where the shipped models and their measured results are."""

from pathlib import Path
from typing import Any

from lrd.data import files
from lrd.posterior.base import methods
from lrd.scoring import evaluation
from lrd.storage.cards import CARD

_INSTALLED_ASSETS = Path(__file__).parents[1].with_name("uncertainty_lab_assets")
ASSETS = _INSTALLED_ASSETS if _INSTALLED_ASSETS.is_dir() else _INSTALLED_ASSETS.with_name("assets")
SHARED_WEIGHTS = {"none": "ensemble", "wide": "mixture"}
"""The methods that need no training of their own, and the method whose weights each reads."""


def shipped_models() -> dict[str, list[str]]:
    """The name of each shipped model, with the methods that it offers."""
    offered = {}
    for folder in sorted((ASSETS / "models").glob("*/")):
        trained = {card.parent.name for card in folder.glob(f"*/{CARD}")}
        trained |= {method for method, source in SHARED_WEIGHTS.items() if source in trained}
        offered[folder.name] = [method for method in methods() if method in trained]
    return offered


def shipped_folder(name: str, method: str = "dropout") -> Path:
    return ASSETS / "models" / name / SHARED_WEIGHTS.get(method, method)


def shipped_evaluation(name: str, result: str = "dropout") -> dict[str, Any] | None:
    """A shipped model's measured results, if any. `result` is a method, or like "dropout-fashion"."""
    path = ASSETS / "results" / name / f"{result}.json"
    return (
        files.read_json(path, "evaluation", evaluation.FORMAT, evaluation.VERSION) if path.is_file() else None
    )
