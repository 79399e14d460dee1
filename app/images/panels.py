"""Pictures with their titles and colour keys, for the browser's canvases."""

from collections.abc import Callable, Sequence
from typing import Any

import numpy as np
from plotly.colors import hex_to_rgb, sequential
from torch import Tensor

from lrd.rendering import Renderer, flow_key
from uncertainty_lab.images import browser
from uncertainty_lab.shared import theme

Panel = dict[str, Any]
SPREAD_COLOURS: list[str] = sequential.Viridis
_CONTEXT_OPACITY = 70


def signed_colours() -> list[str]:
    return [colour for _, colour in theme.diverging_scale()]


def lookup_table(colours: Sequence[str]) -> np.ndarray:
    """(255, 3) bytes along evenly spaced colours. An odd count has an exact middle."""
    stops, positions = np.array([hex_to_rgb(colour) for colour in colours]), np.linspace(0, 1, 255)
    table = [np.interp(positions, np.linspace(0, 1, len(stops)), channel) for channel in stops.T]
    return np.stack(table, 1).round().astype(np.uint8)


def rgba(picture: np.ndarray) -> np.ndarray:
    return (
        picture if picture.shape[2] == 4 else np.dstack([picture, np.full(picture.shape[:2], 255, np.uint8)])
    )


def context(renderer: Renderer) -> np.ndarray:
    """RGBA: a faint copy of what the model was shown around the predicted box, and nothing within it."""
    seen = renderer.inputs()[0] if renderer.task.hidden and renderer.input is not None else None
    faint = rgba(np.zeros((*renderer.task.mask.shape, 3), np.uint8) if seen is None else seen)
    faint[..., 3] = _CONTEXT_OPACITY
    if seen is not None and renderer.kind == "grey":  # ink alone, since a black ground would be a grey slab
        faint[..., :3], faint[..., 3] = hex_to_rgb(theme.GREY), seen[..., 0] * 0.7
    faint[renderer.task.mask.numpy(), 3] = 0
    return faint


def in_context(renderer: Renderer, picture: np.ndarray) -> np.ndarray:
    return np.where(renderer.task.mask.numpy()[..., None], rgba(picture), context(renderer))


def number(value: float) -> str:
    return f"{value:.3g}".replace("-", "−") if abs(value) < 999.5 else f"{value:,.0f}".replace("-", "−")


def legend(colours: Sequence[str], low: float, high: float) -> dict[str, Any]:
    return {"colours": list(colours), "low": number(low), "high": number(high)}


def picture(title: str, pixels: np.ndarray, key: dict[str, Any] | None = None) -> Panel:
    height, width = pixels.shape[:2]
    return {"title": title, "width": width, "height": height, "pixels": rgba(pixels), "legend": key}


def _mapped(
    title: str, renderer: Renderer, values: np.ndarray, colours: Sequence[str], low: float, high: float
) -> Panel:
    positions = ((np.nan_to_num(values) - low) / (high - low)).clip(0, 1)
    pixels = lookup_table(colours)[(positions * 254).round().astype(int)]
    return picture(title, in_context(renderer, pixels), legend(colours, low, high))


def _wheel(rim: str) -> dict[str, Any]:
    return {"wheel": picture("", flow_key(32)), "text": rim}


def prediction(title: str, renderer: Renderer, values: Tensor, keyed: bool = True) -> Panel:
    """Predicted values, with a key unless they are an ordinary picture."""
    key = None
    if keyed and renderer.kind == "flow":
        key = _wheel(f"rim: {number(renderer.high)} px")
    elif keyed and not renderer.task.output_is_picture:
        key = legend(["#000000", "#FFFFFF"], renderer.low, renderer.high)
    return picture(title, renderer.prediction(values), key)


def spread(title: str, renderer: Renderer, variances: Tensor, limit: float) -> Panel:
    return _mapped(title, renderer, renderer.spread(variances), SPREAD_COLOURS, 0, limit)


def direction(title: str, renderer: Renderer, vector: Tensor, limit: float) -> Panel:
    if renderer.kind == "grey":
        panel = _mapped(title, renderer, renderer.maps(vector)[0], signed_colours(), -limit, limit)
        return panel | {"legend": None}
    return picture(title, in_context(renderer, renderer.change(vector, limit)))


def board(
    key: str,
    panels: Sequence[Panel],
    columns: int,
    on_send: Callable[[Any], None] | None = None,
    **interaction: Any,
) -> None:
    """A grid of panels. web/board.js lists what `interaction` can hold."""
    browser.mount("board", key, {"panels": list(panels), "columns": columns, **interaction}, on_send)
