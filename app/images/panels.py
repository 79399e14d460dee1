"""The page's browser components, and the pictures with titles and colour keys that they are sent."""

import base64
import io
import json
import math
from collections.abc import Callable, Iterable, Sequence
from functools import cache
from pathlib import Path
from typing import Any

import numpy as np
import streamlit as st
from PIL import Image
from plotly.colors import hex_to_rgb, sequential
from torch import Tensor

from lrd.rendering import FIELD_COLOURS, GAP_COLOUR, Renderer, flow_key, scale_limit, to_bytes
from lrd.screen import reduced
from uncertainty_lab.images import catalogue
from uncertainty_lab.images.scene import Scene
from uncertainty_lab.runtime import live
from uncertainty_lab.ui import messages, theme, url

_WEB = Path(__file__).with_name("web")
Panel = dict[str, Any]
SPREAD_COLOURS: list[str] = sequential.Viridis
_GREYS = ["#000000", "#FFFFFF"]
_CONTEXT_OPACITY = 70
_MAP_PIXELS = 320 * 240
_SCRIPTS_NEEDED = {"walk": ["mixer"], "alternatives": ["mixer", "brush"]}


@cache
def _component(name: str) -> Callable[..., Any]:
    files = ["common", *_SCRIPTS_NEEDED.get(name, ()), name]
    script = "".join((_WEB / f"{file}.js").read_text("utf-8") for file in files)
    style = "".join((_WEB / file).read_text("utf-8") for file in ("style.css", "alternatives.css"))
    return st.components.v2.component(f"explorer_{name}", js=live.SCRIPT + script, css=style)


def pack(data: dict[str, Any]) -> bytes:
    """A length, JSON, then the raw bytes of each array in it; `unpack` in common.js reads this."""
    blobs: list[bytes] = []

    def refer(array: np.ndarray) -> dict[str, Any]:
        reference = {"$array": array.dtype.name, "offset": sum(map(len, blobs)), "bytes": array.nbytes}
        blobs.append(array.tobytes())
        return reference

    header = json.dumps(data, default=refer).encode()
    return b"".join([len(header).to_bytes(4, "little"), header, *blobs])


def mount(name: str, key: str, data: dict[str, Any], on_send: Callable[[Any], None] | None = None) -> None:
    """Show web/`name`.js. `on_send` is called with whatever it sends.

    `on_send` lives as long as the tab. It must not hold a scene, or evicting its factor would free nothing.
    """
    delivered = messages.listen(key, on_send) if on_send else None
    packed = pack(data | {"key": key, "navigations": url.navigation_count(), "delivered": delivered})
    _component(name)(key=key, data=packed)


def signed_colours() -> list[str]:
    return [colour for _, colour in theme.diverging_scale()]


def lookup_table(colours: Sequence[str]) -> np.ndarray:
    """(255, 3) bytes along evenly spaced colours. An odd count has an exact middle."""
    stops, positions = np.array([hex_to_rgb(colour) for colour in colours]), np.linspace(0, 1, 255)
    table = [np.interp(positions, np.linspace(0, 1, len(stops)), channel) for channel in stops.T]
    return np.stack(table, 1).round().astype(np.uint8)


def coloured(values: np.ndarray, colours: Sequence[str], low: float, high: float) -> np.ndarray:
    positions = ((np.nan_to_num(values) - low) / (high - low)).clip(0, 1)
    return lookup_table(colours)[(positions * 254).round().astype(int)]


def rgba(picture: np.ndarray) -> np.ndarray:
    return (
        picture if picture.shape[2] == 4 else np.dstack([picture, np.full(picture.shape[:2], 255, np.uint8)])
    )


def data_url(pixels: np.ndarray, lossless: bool = False) -> str:
    """RGB or RGBA bytes as a compressed picture. Only large ones are compressed lossily."""
    options: dict[str, Any]
    if lossless or pixels.shape[0] * pixels.shape[1] <= catalogue.MAX_SMALL_PIXELS:
        options = {"format": "png", "compress_level": 1}
    elif pixels.shape[2] == 4:
        options = {"format": "webp", "quality": 90, "method": 0}
    else:
        options = {"format": "jpeg", "quality": 92, "subsampling": 0}
    content = io.BytesIO()
    Image.fromarray(pixels).save(content, **options)
    return f"data:image/{options['format']};base64,{base64.b64encode(content.getvalue()).decode()}"


def context(renderer: Renderer, stride: int = 1) -> np.ndarray:
    """RGBA: a faint copy of what the model was shown around the predicted pixels, and nothing on them."""
    mask = renderer.task.mask.numpy()[::stride, ::stride]
    if renderer.gaps is not None:
        land = np.array([round(255 * GAP_COLOUR)] * 3 + [255], np.uint8)
        return renderer.gaps.numpy()[::stride, ::stride, None] * land
    if not renderer.task.hidden or renderer.input is None:
        return np.zeros((*mask.shape, 4), np.uint8)
    seen = to_bytes(renderer.input[:, ::stride, ::stride])
    faint = rgba(seen)
    faint[..., 3] = _CONTEXT_OPACITY
    if renderer.kind == "grey":  # Only the ink is drawn, since a faint black background looks grey.
        faint[..., :3], faint[..., 3] = hex_to_rgb(theme.GREY), seen[..., 0] * 0.7
    faint[mask, 3] = 0
    return faint


def in_context(renderer: Renderer, picture: np.ndarray, stride: int = 1) -> np.ndarray:
    """Put `context` around the predicted pixels of a picture of every `stride`-th row and column."""
    if not renderer.task.hidden and renderer.gaps is None:
        return picture
    mask = (renderer.task.mask if renderer.gaps is None else ~renderer.gaps).numpy()[::stride, ::stride, None]
    return np.where(mask, rgba(picture), context(renderer, stride))


def map_stride(renderer: Renderer) -> int:
    """Maps are drawn small, so those of a large prediction skip rows and columns."""
    return math.ceil(math.sqrt(renderer.task.mask.numel() / _MAP_PIXELS))


def number(value: float) -> str:
    return f"{value:.3g}".replace("-", "−") if abs(value) < 999.5 else f"{value:,.0f}".replace("-", "−")


def legend(colours: Sequence[str], low: float, high: float, units: str = "") -> dict[str, Any]:
    return {"colours": list(colours), "low": number(low), "high": f"{number(high)} {units}".strip()}


def picture(title: str, pixels: np.ndarray, key: dict[str, Any] | None = None) -> Panel:
    height, width = pixels.shape[:2]
    return {"title": title, "width": width, "height": height, "url": data_url(pixels), "legend": key}


def _on_grid(renderer: Renderer, panel: Panel) -> Panel:
    """Make the panel report pointer positions in the prediction's pixels, whatever the picture's size."""
    return panel | {"grid": tuple(renderer.task.mask.shape)}


def mapped(
    title: str, scene: Scene, values: np.ndarray, colours: Sequence[str], low: float, high: float
) -> Panel:
    renderer = scene.renderer
    stride, key = map_stride(renderer), legend(colours, low * scene.unit(), high * scene.unit(), scene.units)
    pixels = coloured(values[::stride, ::stride], colours, low, high)
    return _on_grid(renderer, picture(title, in_context(renderer, pixels, stride), key))


def _wheel(scene: Scene, rim: float) -> dict[str, Any]:
    return {"wheel": picture("", flow_key(32)), "text": f"rim: {number(rim * scene.unit())} px"}


def _output_key(scene: Scene) -> dict[str, Any] | None:
    """The colour key for the output, or None for an ordinary picture."""
    renderer = scene.renderer
    if renderer.kind == "flow":
        return _wheel(scene, renderer.high)
    if renderer.task.output_is_picture or renderer.task.likelihood.has_labels:
        return None
    return legend(FIELD_COLOURS if renderer.is_field else _GREYS, renderer.low, renderer.high, scene.units)


def prediction(
    title: str,
    scene: Scene,
    values: Tensor,
    pixels: int = catalogue.SCREEN_PIXELS,
    keyed: bool = True,
    outlined: bool = False,
) -> Panel:
    """With `outlined`, any holes are marked."""
    screen = scene.screen_within(pixels)
    drawn = screen.prediction(values)
    if outlined and scene.task.hidden:
        drawn = screen.outlined(drawn)
    return _on_grid(scene.renderer, picture(title, drawn, _output_key(scene) if keyed else None))


def truth(scene: Scene, pixels: int = catalogue.SCREEN_PIXELS) -> Panel:
    """The whole true output in about `pixels`. It is transparent where it is unknown."""
    photograph, whole = scene.subject.photograph, scene.subject.truth
    if photograph and scene.task.output_is_picture:
        whole = photograph.truth
    assert whole is not None
    drawn = scene.renderer.partly_known(reduced(whole.float(), pixels))
    return _on_grid(scene.renderer, picture("Truth", drawn, _output_key(scene)))


def spread(title: str, scene: Scene, variances: Tensor, limit: float | None = None) -> Panel:
    values = scene.renderer.spread(variances)
    return mapped(title, scene, values, SPREAD_COLOURS, 0, limit or scale_limit(values))


def direction(title: str, scene: Scene, vector: Tensor, limit: float, keyed: bool = False) -> Panel:
    renderer, stride = scene.renderer, map_stride(scene.renderer)
    if renderer.kind == "grey":
        panel = mapped(title, scene, renderer.maps(vector)[0], signed_colours(), -limit, limit)
    else:
        change = np.ascontiguousarray(renderer.change(vector, limit)[::stride, ::stride])
        key = _wheel(scene, limit) if renderer.kind == "flow" else legend(_GREYS, -limit, limit)
        panel = picture(title, in_context(renderer, change, stride), key)
    return panel if keyed else panel | {"legend": None}


def marks(name: str, pixels: Iterable[tuple[int, int]]) -> list[Any]:
    return [(name, (row, row + 1, column, column + 1)) for row, column in pixels]


def board(
    key: str,
    panels: Sequence[Panel],
    columns: int,
    on_send: Callable[[Any], None] | None = None,
    **interaction: Any,
) -> None:
    """A grid of panels. web/board.js lists what `interaction` can hold."""
    mount("board", key, {"panels": list(panels), "columns": columns, **interaction}, on_send)
