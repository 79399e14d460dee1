"""(H, W) boolean masks, of a picture's hidden pixels or of its foreground: read, drawn and resized."""

import math
from collections.abc import Callable, Iterator, Sequence
from functools import reduce
from itertools import chain, islice
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np
import torch
from PIL import Image, ImageDraw
from torch import Tensor

from lrd.data.decoding import StoredPicture, decode
from lrd.data.pictures import srgb_pixels
from lrd.distributions import checks
from lrd.errors import LrdError
from lrd.nn.resizing import resize

UNKNOWN_LABEL = 255
_SHARE_THAT_HIDES = 0.1
_COMPRESSION_NOISE = 16
_MAX_PAINTED_SHADES = 32  # more make a photograph
_UNEVEN_IN_BLUR, _MAX_TEXTURED_SHARE = 0.7, 0.25
_MASKS_SAMPLED = 32
_HOLE_SHARES = (0.05, 0.25)


def read_mask(source: Path | str | bytes, name: str | None = None) -> Tensor:
    """The (H, W) boolean mask in a picture file: true where a viewer shows anything but black.

    `source` is a path or a file's content, and `name` stands for it in messages. Blurred and lossy masks are
    cut at half their brightest value. On a transparent layer the mask is what is painted, and in a photograph
    what is erased. Any other photograph is refused.
    """
    return torch.from_numpy(read_labels(source, name) != 0)


def read_labels(
    source: Path | str | bytes, name: str | None = None, among_marked: bool = False
) -> np.ndarray:
    """(H, W), and zero in the background: a mask's own numbers if it holds labels, and else booleans.

    `among_marked` says that its data set `marks_unknown`, so that it holds labels even if none of them is 0.
    """
    name = name or ("the mask" if isinstance(source, bytes) else str(source))
    picture = decode(source, name)
    levels = _levels(picture)
    low, high = levels.min(), levels.max()
    has_no_black = low > 0 and not among_marked
    is_cut = has_no_black or (picture.is_lossy and high > _COMPRESSION_NOISE) or _is_soft(levels, picture)
    labels = levels > high / 2 if is_cut else levels
    if erased(picture).any():
        return _mask_in_layer(labels, picture)
    if _is_a_photograph(levels):
        raise LrdError(f"{name}: is a photograph, not a mask; paint on black, or on a transparent layer")
    return labels


def read_label_map(source: bytes, name: str) -> np.ndarray:
    """(H, W): each pixel's class, which is its level of grey or its index in a palette of colours."""
    picture = decode(source, name)
    is_grey = (picture.colours == picture.colours[..., :1]).all()
    if picture.is_lossy or not (is_grey or picture.indices is not None):
        raise LrdError(f"{name}: a label map holds its classes' numbers, as in a grey or a palette PNG")
    return picture.colours[..., 0] if is_grey or picture.indices is None else picture.indices


def _levels(picture: StoredPicture) -> np.ndarray:
    """Each pixel's brightest channel, its strength of colour on white, or its index in a palette."""
    channels = np.moveaxis(picture.colours, -1, 0)
    if picture.colour_count == 4:
        channels = srgb_pixels(picture)[:3].numpy() * picture.full_scale
    brightness, whiteness = reduce(np.maximum, channels), reduce(np.minimum, channels)
    strength = brightness - whiteness
    is_on_white = brightness.all() and (whiteness > 0.9 * picture.full_scale).mean() > 0.5
    if is_on_white and strength.max() > picture.full_scale / 4:
        return strength
    if picture.indices is None or (brightness.any() and not strength.any()):
        return brightness
    # An encoder orders a palette as it likes, so its indices count only if the first is a dark background.
    first = brightness[picture.indices == 0]
    return picture.indices if first.size and first[0] / 2 <= brightness.min() else brightness


def _is_uneven(levels: np.ndarray) -> np.ndarray:
    """True where a pixel differs from its upper or left neighbour. Labels lie in flat areas."""
    padded = np.pad(levels, (1, 0), "edge")
    return (levels != padded[:-1, 1:]) | (levels != padded[1:, :-1])


def _is_soft(levels: np.ndarray, picture: StoredPicture) -> bool:
    """Whether the levels below white are the blur of an edge."""
    white = picture.full_scale
    between = (levels > 0) & (levels < white)
    if levels is picture.indices or levels.max() != white or not (levels[between] >= white // 2).any():
        return False
    return bool(_is_uneven(levels)[between].mean() > _UNEVEN_IN_BLUR)


def _is_a_photograph(levels: np.ndarray) -> bool:
    """Whether much of it is textured, in shades that are neither its ground nor its brightest."""
    high, ground = float(levels.max()), float(np.median(levels[::4, ::4]))
    shades = levels / np.float32(high or 1)
    is_other = (shades > 0.1) & (shades < 0.9) & (np.abs(shades - ground / (high or 1)) > 0.1)
    is_textured = (is_other & _is_uneven(levels)).mean() > _MAX_TEXTURED_SHARE
    return is_textured and len(np.unique(levels)) > _MAX_PAINTED_SHADES


def _mask_in_layer(labels: np.ndarray, picture: StoredPicture) -> np.ndarray:
    """What is painted on a transparent layer, or the hole that was erased from a picture."""
    alpha = picture.alpha[..., 0]
    opaque = alpha > alpha.max() / 2
    if opaque.mean() < 0.5:
        return opaque
    has_many_shades = len(np.unique(picture.colours[opaque].sum(-1))) > _MAX_PAINTED_SHADES
    return erased(picture) if has_many_shades or not labels[opaque].any() else labels * opaque


def erased(picture: StoredPicture) -> np.ndarray:
    """(H, W), true where a picture is even partly transparent."""
    opaque = picture.full_scale - _COMPRESSION_NOISE * picture.is_lossy
    return np.asarray((picture.alpha < opaque).any(-1))


def marks_unknown(labels: np.ndarray) -> bool:
    """Whether 255 stands beside small labels, as data sets mark the pixels that nobody labelled."""
    is_marked = labels == UNKNOWN_LABEL
    return bool(is_marked.any() and 1 <= np.nanmax(np.where(is_marked, 0, labels)) < UNKNOWN_LABEL // 2)


def any_marks_unknown(read: Callable[[int], np.ndarray], count: int) -> bool:
    """The same for a data set's masks, of which one with no foreground cannot tell by itself."""
    return any(marks_unknown(read(index)) for index in range(0, count, 1 + count // _MASKS_SAMPLED))


def as_labels(mask: Any, among_marked: bool = False, unknown_label: int | None = None) -> Tensor:
    """0, 1 and NaN. Any positive value is foreground, but 255 is unknown beside other labels."""
    mask = _without(checks.as_real("the mask", mask), unknown_label)
    if (mask < 0).any():
        raise LrdError("a mask is 0 in the background and positive in the foreground; NaN is unknown")
    is_marked = among_marked or marks_unknown(mask.detach().float().numpy(force=True))
    mask = _without(mask, UNKNOWN_LABEL if is_marked else None)
    return mask.masked_fill(mask > 0, 1)


def _without(labels: Tensor, label: int | None) -> Tensor:
    return labels if label is None else labels.masked_fill(labels == label, math.nan)


def as_classes(labels: Any, classes: int, unknown_label: int | None = None) -> Tensor:
    """A label map's whole numbers below `classes`, with NaN for 255 and for `unknown_label`."""
    labels = _without(checks.as_real("the labels", labels), unknown_label)
    labels = _without(labels, UNKNOWN_LABEL if classes <= UNKNOWN_LABEL else None)
    if (stray := (labels < 0) | (labels >= classes) | (labels % 1 > 0)).any():
        raise LrdError(
            f"{classes} classes have the labels 0 to {classes - 1}, but one is {labels[stray][0]:g}. "
            "If it marks unlabelled pixels, state it as the unknown label"
        )
    return labels


def as_indicators(labels: Any, classes: int, unknown_label: int | None = None, axis: int = 0) -> Tensor:
    """A label map with a new `axis` of classes: 1 at the true class, 0 at the others, and NaN if unknown."""
    if classes == 1:
        return as_labels(labels, unknown_label=unknown_label).unsqueeze(axis)
    labels = as_classes(labels, classes, unknown_label)
    indicators = labels[..., None] == torch.arange(classes).to(labels)
    return indicators.float().masked_fill_(labels.isnan()[..., None], math.nan).movedim(-1, axis)


def with_labels(examples: Iterator[tuple[Tensor, Tensor]]) -> Iterator[tuple[Tensor, Tensor]]:
    """Inputs and masks, with NaN for 255 if the first few show that it means unknown."""
    first = list(islice(examples, _MASKS_SAMPLED))
    marked = any(marks_unknown(mask.float().numpy(force=True)) for _, mask in first)
    return ((x, _without(y.float(), UNKNOWN_LABEL if marked else None)) for x, y in chain(first, examples))


def checked_mask(mask: Tensor, size: tuple[int, int]) -> Tensor:
    """A caller's mask as booleans. It may be of 0 and 1, or of 0 and 255."""
    values = checks.as_real("mask", mask).detach().cpu()
    values = values[0] if values.shape == (1, *size) else values
    if values.shape != size:
        raise LrdError(f"the mask has shape {tuple(values.shape)}; wanted the picture's (H, W) = {size}")
    hidden = values != 0
    if not hidden.any():
        raise LrdError("the mask hides no pixel, so there is nothing to fill in")
    if not any(bool((values[hidden] == one).all()) for one in (1, 255)):
        raise LrdError(
            "the mask has values between hidden and visible; wanted booleans, as from `mask > 0.5`"
        )
    if hidden.all():
        raise LrdError("the mask hides every pixel; it should be true only where the picture is unknown")
    return hidden


def stretched_mask(mask: Tensor, size: tuple[int, int]) -> Tensor:
    """A mask at another size, with something hidden and something visible.

    A pixel that is only partly hidden counts as hidden, so that a thin scratch does not vanish. But speckle
    would then hide everything, so the mask may not grow past half the picture.
    """
    if mask.shape == size:
        return mask
    shares = resize(mask[None].float(), size).flatten()
    room = min(round(max(0.5, float(shares.mean())) * len(shares)), len(shares) - 1)
    count = max(1, min(int((shares > _SHARE_THAT_HIDES).sum()), room))
    most_hidden = shares.argsort(descending=True, stable=True)[:count]
    return torch.zeros_like(shares, dtype=torch.bool).index_fill(0, most_hidden, True).view(size)


def runs_of(mask: Tensor) -> tuple[int, ...]:
    """The row-major positions at which a mask turns on and off: a compact form that JSON can hold."""
    return tuple(np.flatnonzero(np.diff(mask.flatten().numpy(), prepend=False, append=False)).tolist())


def mask_from_runs(runs: Sequence[int], size: tuple[int, int]) -> Tensor:
    lengths = np.diff([0, *runs, size[0] * size[1]])
    if len(runs) % 2 or lengths.dtype.kind != "i" or (lengths < 0).any():
        raise LrdError(f"the mask's runs are not pairs of rising positions within {size[0]}×{size[1]} pixels")
    return torch.from_numpy(np.repeat(np.arange(len(lengths)) % 2 == 1, lengths)).view(size)


class Stroke(NamedTuple):
    """Lengths are shares of the picture's longer side, so that a stroke fits the picture at any size."""

    radius: float
    points: tuple[tuple[float, float], ...]
    """(x, y) from the top left corner."""


def painted(strokes: Sequence[Stroke], height: int, width: int) -> Tensor:
    """(H, W): true under the strokes."""
    canvas, side = Image.new("1", (width, height)), max(height, width)
    brush = ImageDraw.Draw(canvas)
    for radius, points in strokes:
        path = [(x * side, y * side) for x, y in points]
        brush.line(path, 1, max(1, round(2 * radius * side)))
        for centre in path:
            brush.circle(centre, radius * side, 1)
    return torch.from_numpy(np.array(canvas))


def random_holes(height: int, width: int, rng: np.random.Generator) -> Tensor:
    """(H, W), true on 5 to 25 % of the pixels: brush strokes, one box, or several boxes and ellipses."""
    share, kind = rng.uniform(*_HOLE_SHARES), rng.choice(["strokes", "box", "several"])
    size = np.array([width, height])
    brush = max(1, round(math.sqrt(height * width) * math.exp(rng.uniform(math.log(0.012), math.log(0.1)))))
    canvas = Image.new("1", (width, height))
    # A shape that would overshoot is drawn again; a tiny picture may have no room for any.
    for _ in range(1000):
        trial = canvas.copy()
        pen = ImageDraw.Draw(trial)
        if kind == "strokes":
            points = size * (rng.random(2) + rng.normal(0, 0.12, (rng.integers(2, 6), 2)).cumsum(0))
            pen.line(points.flatten().tolist(), 1, brush, "curve")
        else:
            area = share * (1 if kind == "box" else rng.uniform(0.08, 0.4))
            sides = size * math.sqrt(area) * np.exp(rng.uniform(-0.5, 0.5) * np.array([1, -1]))
            corner = (size - sides) * rng.random(2)
            draw = pen.ellipse if kind == "several" and rng.random() < 0.5 else pen.rectangle
            draw([*corner, *(corner + sides)], 1)
        if (covered := np.asarray(trial).mean()) <= _HOLE_SHARES[1]:
            canvas = trial
            if covered >= max(0.9 * share, _HOLE_SHARES[0]):
                break
    return torch.from_numpy(np.asarray(canvas) != 0)
