"""(H, W) boolean masks, of a picture's hidden pixels or of its foreground: read, drawn and resized."""

import math
from collections.abc import Sequence
from pathlib import Path
from typing import NamedTuple

import numpy as np
import torch
from PIL import ExifTags, Image, ImageDraw
from torch import Tensor

from lrd.data.files import reading
from lrd.data.high_bit_depth import Samples, upright
from lrd.data.pictures import open_picture
from lrd.distributions import checks
from lrd.errors import LrdError
from lrd.nn.resizing import resize

_SHARE_THAT_HIDES = 0.1
_COMPRESSION_NOISE = 16
_MAX_PAINTED_SHADES = 32  # more make a photograph
_HOLE_SHARES = (0.05, 0.25)


def read_mask(source: Path | str | bytes, name: str | None = None) -> Tensor:
    """True where a picture is not zero; docs/your-files.md gives the rules for blur and transparency."""
    name = name or ("the mask" if isinstance(source, bytes) else str(source))
    with reading(name, "picture"):
        content = source if isinstance(source, bytes) else Path(source).read_bytes()
    with open_picture(content, name) as image:
        samples = image if isinstance(image, Samples) else _stored_labels(image)
        is_lossy = not isinstance(image, Samples) and _is_lossy(image, content)
    colours, alpha = np.split(samples.values, [3 if samples.values.shape[2] >= 3 else 1], -1)
    brightness = colours.max(-1)
    if is_lossy:
        mask = brightness > max(brightness.max() / 2, _COMPRESSION_NOISE)
    elif brightness.min() > 0:  # the background is not quite black
        mask = brightness > brightness.max() / 2
    else:
        mask = colours.any(-1)
    if alpha.size and (transparent := alpha[..., 0] < alpha.max() / 2).any():
        mask = _mask_in_layer(mask, colours, transparent)
    return upright(torch.from_numpy(mask)[None], samples.orientation)[0]


def _stored_labels(image: Image.Image) -> Samples:
    """Grey or RGB values that are zero in the background, and then any alpha."""
    palette = np.reshape(image.getpalette() or [], (-1, 3))
    # A palette's indices are labels, unless the encoder gave black another index than 0.
    is_reordered = palette[:1].any() and not np.asarray(image.convert("RGB")).any(-1).all()
    if image.mode in ("P", "PA") and not is_reordered:
        values = np.atleast_3d(np.asarray(image))[..., :1]
    else:
        values = np.atleast_3d(np.asarray(image.convert("L" if image.mode in ("1", "L", "LA") else "RGB")))
    if getattr(image, "tag_v2", {}).get(ExifTags.Base.PhotometricInterpretation) == 0:
        values = 255 - values  # Pillow inverts a WhiteIsZero TIFF, which is how booleans are often saved
    if image.has_transparency_data:
        values = np.dstack([values, np.asarray(image.convert("RGBA").getchannel("A"))])
    return Samples(values, 8)


def _is_lossy(image: Image.Image, content: bytes) -> bool:
    if image.format == "WEBP":
        return b"VP8 " in content  # the chunk of lossy data
    return image.format in ("JPEG", "MPO", "HEIF", "AVIF") or "jpeg" in str(image.info.get("compression"))


def _mask_in_layer(nonzero: np.ndarray, colours: np.ndarray, transparent: np.ndarray) -> np.ndarray:
    """What is painted on a transparent layer, or the hole that was erased from a picture."""
    if transparent.mean() > 0.5:
        return ~transparent
    painted = nonzero & ~transparent
    is_photograph = len(np.unique(colours[painted].sum(-1))) > _MAX_PAINTED_SHADES
    return transparent if is_photograph or not painted.any() else painted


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
