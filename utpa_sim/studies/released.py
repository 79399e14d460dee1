"""What released names need in order to go on giving the pages' words and ranges. Nothing else reads these."""

import tomllib
from functools import cache
from importlib.resources import files
from typing import Any


@cache
def page_wording(page: str) -> dict[str, Any]:
    """Empty where the library is installed without the app."""
    try:
        return tomllib.loads((files("uncertainty_lab") / page / "wording.toml").read_text("utf-8"))
    except ModuleNotFoundError:
        return {}


class FromPage:
    """A class attribute that is one table of the Gaussian process page's wording."""

    def __init__(self, table: str) -> None:
        self._table = table

    def __get__(self, instance: object, owner: type) -> dict[str, Any]:
        entries = page_wording("gp").get(self._table, {})
        return {name: tuple(value) if isinstance(value, list) else value for name, value in entries.items()}
