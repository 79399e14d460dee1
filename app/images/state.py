"""Everything that a visitor has chosen on the Images page."""

import base64
import re
import zlib
from collections.abc import Callable, Collection
from dataclasses import dataclass
from typing import Any

from lrd.scoring.forecasts import LEVELS
from uncertainty_lab.images import catalogue
from uncertainty_lab.ui import url

_DRAWING_BYTES = 28 * 28
Numbers = tuple[float, ...]
Strokes = tuple[tuple[int, ...], ...]
"""Each is a radius and then each point's x and y, in thousandths of the picture's longer side."""


def _parse_numbers(counts: Collection[int], limit: float) -> Callable[[str], Numbers]:
    def parse(text: str) -> Numbers:
        values = tuple(url.parse_number(part, -limit, limit) for part in text.split("_"))
        if len(values) not in counts:
            raise ValueError(f"it has {len(values)} numbers")
        return values

    return parse


def _write_numbers(values: Numbers) -> str:
    return "_".join(f"{value:.7g}" for value in values)  # A URL need not escape "_" or "~".


def _numbers(counts: Collection[int], limit: float) -> Numbers:
    return url.custom((), _parse_numbers(counts, limit), _write_numbers)


def _parse_revealed(text: str) -> tuple[Numbers, ...]:
    entries = text.split("~")[: catalogue.MAX_REVEALED]
    return tuple(map(_parse_numbers(range(2, 6), catalogue.MAX_VALUE), entries))


def _write_revealed(entries: tuple[Numbers, ...]) -> str:
    return "~".join(map(_write_numbers, entries))


def _parse_drawing(text: str) -> bytes:
    try:
        pixels = zlib.decompressobj().decompress(base64.urlsafe_b64decode(text + "=="), _DRAWING_BYTES + 1)
    except (ValueError, zlib.error):
        pixels = b""
    if len(pixels) != _DRAWING_BYTES:
        raise ValueError("it is not a whole drawing")
    return pixels


def _write_drawing(pixels: bytes) -> str:
    return base64.urlsafe_b64encode(zlib.compress(pixels, 9)).decode().rstrip("=")


def _parse_strokes(text: str) -> Strokes:
    if not re.fullmatch(r"[0-9_~]+", text) or text.count("_") > 2 * catalogue.MAX_STROKE_POINTS:
        raise ValueError(f"it must hold whole numbers, for at most {catalogue.MAX_STROKE_POINTS} points")
    parse = _parse_numbers(range(3, len(text), 2), 1000)
    strokes = tuple(tuple(map(int, parse(stroke))) for stroke in text.split("~"))
    if not all(0 < stroke[0] <= 200 for stroke in strokes):
        raise ValueError("a stroke's radius lies between 1 and 200")
    return strokes


def write_strokes(strokes: Strokes) -> str:
    return "~".join("_".join(map(str, stroke)) for stroke in strokes)


def _parse_colour(text: str) -> str:
    if not re.fullmatch("#[0-9a-fA-F]{6}", text):
        raise ValueError("write it as #3b6fe0")
    return text


@dataclass
class ImagesState(url.State):
    KEY_PREFIX = "explorer_"

    task: str = url.choice("mnist-inpainting", catalogue.TASKS)
    method: str = url.choice("dropout", catalogue.METHODS)
    source: str = url.choice("gallery", catalogue.SOURCES)
    image: str = url.text()
    drawing: bytes = url.custom(b"", _parse_drawing, _write_drawing)
    file: str = url.text()
    """The digest of the upload that `crop`, `reveal` and the like were chosen for."""
    crop: Numbers = _numbers([3], 1)
    white: int = url.integer(0, 0, 2**32)
    """The stored value of white in an uploaded picture, or 0 to go by its type."""
    strokes: Strokes = url.custom((), _parse_strokes, write_strokes)
    brush: int = url.choice(25, catalogue.BRUSHES)
    alone: int = url.integer(-1, -1, 10**6)
    """The one channel of an uploaded prediction to explore, or -1 for all together."""
    samples: int = url.choice(64, catalogue.SAMPLE_COUNTS)
    rank: int | str = url.choice(64, catalogue.RANKS)
    seed: int = url.integer(0, 0, catalogue.MAX_SEED)
    part: str = url.choice("joint", catalogue.PARTS)
    view: str = url.choice("overview", catalogue.VIEWS)
    channel: int = url.integer(0, 0, 2)
    walk: Numbers = _numbers(range(1, catalogue.DIRECTIONS + 1), 3)
    pixel: Numbers = _numbers([2], 1e6)
    reveal: tuple[Numbers, ...] = url.custom((), _parse_revealed, _write_revealed)
    """Row and column, then the value of each channel unless it is the truth."""
    refused: tuple[tuple[int, int], ...] = ()
    """The last clicks that revealed nothing."""
    choose: bool = url.flag(False)
    """Whether a click reveals `values` or `colour` in place of the truth."""
    values: Numbers = _numbers([1, 2], catalogue.MAX_VALUE)
    colour: str = url.custom("#3b6fe0", _parse_colour)
    draw: int = url.integer(0, 0, catalogue.MAX_SEED)
    noise: bool = url.flag(True)
    box: Numbers = _numbers([4], 1e6)
    level: float = url.choice(0.95, LEVELS)
    compare: str = url.choice("parts", catalogue.COMPARISONS)
    other_method: str = url.choice("", ["", *catalogue.METHODS])
    other_rank: int | str = url.choice(2, catalogue.RANKS)

    def use_file(self, digest: str, fresh: dict[str, Any]) -> None:
        """Reset the fields in `fresh` if the settings were chosen for another file."""
        if self.file not in ("", digest):
            self.set(**fresh)
        self.file = digest


# The fields that make sense only for one picture, one file and one task, with their defaults.
NEW_IMAGE: dict[str, Any] = {"walk": (), "reveal": ()}
NEW_SHAPE: dict[str, Any] = NEW_IMAGE | {"pixel": (), "box": (), "channel": 0, "values": ()}
NEW_TASK: dict[str, Any] = NEW_SHAPE | {
    "source": "gallery",
    "drawing": b"",
    "file": "",
    "crop": (),
    "white": 0,
    "strokes": (),
    "alone": -1,
}
