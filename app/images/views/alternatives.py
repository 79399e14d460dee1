"""The figure of the first screen: the mean, its spread and the leading directions, side by side."""

import math
from functools import partial
from typing import Any

from torch import Tensor

from lrd import exploring
from lrd.rendering import drawn_noise, scale_limit, to_bytes
from lrd.screen import chance_of_error, reduced
from uncertainty_lab.images import catalogue, panels, scores
from uncertainty_lab.images.scene import Scene
from uncertainty_lab.images.state import NEW_SHAPE, ImagesState, write_strokes
from uncertainty_lab.images.views import walk
from uncertainty_lab.ui import theme

_READING = {
    "grey": "Red pixels rise as blue ones fall.",
    "colour": "Each adds the colour shown, or its opposite.",
    "flow": "Each adds the motion shown, or its opposite.",
    "mask": "Orange pixels are gained as blue ones are lost.",
}
_STILL_PIXELS = 400 * 300


def _receive(state: ImagesState, message: object) -> None:
    """What the figure's own controls send: some of the URL's parameters."""
    if not isinstance(message, dict) or message.get("picture") != state.picture_id():
        return
    strokes = state.strokes
    for name in ("strokes", "brush", "more", "view", "choose"):
        if name in message:
            state.receive(name, message[name])
    if state.strokes != strokes:
        state.set(**NEW_SHAPE)


def _stills(scene: Scene) -> list[panels.Panel]:
    """What the model saw, and the truth."""
    photograph, x = scene.subject.photograph, scene.subject.input
    if photograph:
        x = photograph.input.nan_to_num(0.5)
        frames = list(x.split(len(x) // len(scene.task.frames)))
    else:
        frames = [] if x is None else scene.task.input_pictures(x)[:2]
    stills = [
        panels.picture(
            f"Frame {index + 1}" if len(frames) > 1 else "Input", to_bytes(reduced(frame, _STILL_PIXELS))
        )
        for index, frame in enumerate(frames)
    ]
    if scene.task.field:
        stills = [panels.picture("This month", scene.renderer.inputs()[0])]
    return (
        stills if scene.target is None else [*stills, panels.truth(scene, _STILL_PIXELS) | {"legend": None}]
    )


def _maps(scene: Scene) -> list[panels.Panel]:
    """The whole sd, or for a mask the chance of a wrong label, and then the diagonal's sd."""
    gaussian, renderer = scene.gaussian, scene.renderer
    title, noise = drawn_noise(gaussian)
    title = catalogue.DIAGONAL if title.startswith("Diagonal") else title
    if scene.task.likelihood.has_labels:
        chance = renderer.maps(chance_of_error(gaussian))[0]
        unsure = panels.mapped(catalogue.UNSURE, scene, chance, panels.SPREAD_COLOURS, 0, 0.5)
        return [unsure, panels.spread(title, scene, noise)]
    variance = scene.light_gaussian.variance  # made here, while the whole factor is at hand
    return [panels.spread(catalogue.UNSURE, scene, variance), panels.spread(title, scene, noise)]


def _difference(scene: Scene, index: int, step: Tensor) -> panels.Panel:
    title = f"Direction {index + 1}: the difference"
    if scene.task.likelihood.has_labels:
        return panels.picture(title, scene.screen.mask_change(step))
    return panels.direction(title, scene, step, scale_limit(step), keyed=True)


def _directions(scene: Scene, style: str, count: int) -> list[dict[str, Any]]:
    vectors, values = (part[:count] for part in scene.directions)
    shares = exploring.variance_shares(scene.gaussian, values).tolist()
    sizes = [f"{share:.0%}" if share >= 0.01 else "<1%" for share in shares]
    if scene.task.likelihood.has_labels:
        sizes = [f"{pixels * math.prod(scene.zoom):,.0f} pixels" for pixels in scene.label_directions[1]]
    return [
        {
            "label": f"Direction {index + 1}: {sizes[index]}",
            "help": f"{scores.direction_label(scene, index, values[index])} is the sd along it. "
            f"It holds {shares[index]:.1%} of the variance.",
            "difference": None if style == "pairs" else _difference(scene, index, step),
        }
        for index, step in enumerate(catalogue.DISTANCE * vectors * values[:, None])
    ]


def _content(scene: Scene) -> dict[str, Any]:
    text, is_mask = catalogue.TASKS[scene.state.task], scene.task.likelihood.has_labels
    style = "difference" if is_mask else text.directions
    leading = 4 if style == "difference" else 3
    count = catalogue.DIRECTIONS if scene.state.more else leading
    return {
        "reading": "" if style == "pairs" else _READING["mask" if is_mask else scene.renderer.kind],
        "stage": panels.prediction(text.mean, scene, scene.mean),
        "marks": panels.marks("revealed", scene.told),
        "stills": _stills(scene),
        "maps": _maps(scene),
        "holes": scene.task.box if scene.task.hidden else None,
        "style": style,
        "leading": leading,
        "directions": _directions(scene, style, count),
        "distance": catalogue.DISTANCE,
        "mix": walk.mixer_data(scene, count),
    }


def content(scene: Scene) -> dict[str, Any]:
    return scene.cached("alternatives", lambda: _content(scene), scene.state.more, theme.is_dark())


def _mount(state: ImagesState, data: dict[str, Any], can_paint: bool) -> None:
    brush = {
        "radius": state.brush,
        "radii": catalogue.BRUSHES,
        "strokes": write_strokes(state.strokes),
        "most": catalogue.MAX_STROKE_POINTS,
    }
    mean, spread, directions = catalogue.SECTIONS.values()
    if can_paint:
        mean = "its best guess. Paint over whatever it should repair."
    directions = scores.NO_DIRECTIONS if data.get("directions") == [] else f"{directions} {data['reading']}"
    data = data | {"sections": list(zip(catalogue.SECTIONS, (mean, spread, directions), strict=True))}
    data |= {"picture": state.picture_id(), "brush": brush if can_paint else None, "more": state.more}
    panels.mount("alternatives", "explorer_alternatives", data, partial(_receive, state))


def show(scene: Scene) -> None:
    is_photograph = scene.subject.photograph is not None
    can_paint = is_photograph and scene.task.takes_hidden_box
    can_hint = is_photograph and scene.task.style == "colour" and not can_paint
    data = content(scene) | {"scene": [scene.key, scene.state.more, theme.is_dark()], "hint": can_hint}
    _mount(scene.state, data, can_paint)


def show_unpainted(state: ImagesState, picture: Tensor) -> None:
    """A photograph that has no holes yet. It lies where its repair will, so nothing moves under the brush."""
    stage = panels.picture("Your picture", to_bytes(picture))
    _mount(state, {"stage": stage, "style": "difference", "reading": _READING["colour"]}, True)
