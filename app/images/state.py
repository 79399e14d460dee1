"""Everything that a visitor has chosen on the Images page."""

import base64
import re
import zlib
from collections.abc import Callable, Collection
from dataclasses import dataclass
from typing import Any

from lrd.scoring.forecasts import LEVELS
from uncertainty_lab.images import catalogue
from uncertainty_lab.ui import uploads, url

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
    pad_fault: str = ""
    """Why what is on the pad gives no `drawing`."""
    file: str = url.text()
    """The digest of the upload that `crop`, `reveal` and the like were chosen for."""
    crop: Numbers = _numbers([3], 1)
    white: int = url.integer(0, 0, 2**32)
    """The stored value of white in an uploaded picture, or 0 to go by its type."""
    strokes: Strokes = url.custom((), _parse_strokes, write_strokes)
    brush: int = url.choice(25, catalogue.BRUSHES)
    alone: int = url.integer(-1, -2, 10**6)
    """The layer of an uploaded prediction to explore; -2 for all together, and -1 for the page's choice."""
    label: int = url.integer(0, 0, 10**6)
    samples: int = url.choice(64, catalogue.SAMPLE_COUNTS)
    rank: int | str = url.choice(64, catalogue.RANKS)
    seed: int = url.integer(0, 0, catalogue.MAX_SEED)
    part: str = url.choice("joint", catalogue.PARTS)
    view: str = url.choice("overview", catalogue.VIEWS)
    more: bool = url.flag(False)
    """Whether the overview shows all its directions."""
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
    pixel_size: float = url.number(0.0, 0, 1e12)
    """The side of one of the picture's own pixels in `unit`, or 0 if it is not known."""
    pixel_sd: float = url.number(0.0, 0, 1e12)
    unit: str = url.choice("µm", catalogue.UNITS)
    wants_calculator: bool = False
    """Set by a press, and acted on once the page has answered all that came before it."""
    compare: str = url.choice("parts", catalogue.COMPARISONS)
    other_method: str = url.choice("", ["", *catalogue.METHODS])
    other_rank: int | str = url.choice(2, catalogue.RANKS)

    uploaded_file: str = ""
    """The last `file` that was here, and not only named by the address."""
    edited: str = ""
    """The `picture_id` that `uploads.tie` last saw."""

    def parameters(self) -> dict[str, str]:
        """A drawing stays with the tab while another task is shown, but not in that task's links."""
        unused = () if self.task in catalogue.DIGIT_TASKS else ("drawing",)
        return {name: text for name, text in super().parameters().items() if name not in unused}

    def picture_id(self) -> str:
        """Which picture the `EDITS` were made on."""
        return f"{self.task}/{self.file or ('drawn' if self.source == 'draw' else self.image)}"

    def has_edits(self) -> bool:
        return any(getattr(self, name) != blank for name, blank in EDITS.items())

    def turn_to(self, **picture: Any) -> None:
        """Set fields that choose the picture. The old one keeps its edits, and the new one's come back."""
        self.edited = self.picture_id()
        self.set(**picture)
        uploads.tie(self, "edited", self.picture_id(), EDITS)

    def use_file(self, digest: str) -> None:
        # Edits that name no file go to the first, unless they can be those of the gallery's picture.
        names = EDITS if self.task == catalogue.OWN else ("crop", "white")
        named = {name: getattr(self, name) for name in names if not self.file}
        self.turn_to(file=digest, uploaded_file=digest)
        self.set(**{name: value for name, value in named.items() if value != EDITS[name]})


# The fields that make sense only for one crop, and only for one set of holes, with their defaults.
NEW_IMAGE: dict[str, Any] = {"walk": (), "reveal": ()}
NEW_SHAPE: dict[str, Any] = NEW_IMAGE | {"pixel": (), "box": ()}
EDITS: dict[str, Any] = NEW_SHAPE | {"strokes": (), "crop": (), "white": 0, "alone": -1, "label": 0}
NEW_TASK: dict[str, Any] = {"source": "gallery", "file": "", "choose": False, "channel": 0, "values": ()}
