"""Draw the pictures that the landing page shows while the app starts, from the shipped model.

python tools/make_opening.py
"""

from collections.abc import Iterator
from pathlib import Path

import numpy as np
from PIL import Image

import lrd
from lrd import exploring
from lrd.rendering import Renderer, scale_limit, to_bytes
from uncertainty_lab.images import catalogue, opening, panels

THUMBNAIL = (280, 280)


def thumbnail(pixels: np.ndarray) -> Image.Image:
    picture = Image.fromarray(pixels)
    picture.thumbnail(THUMBNAIL, Image.Resampling.LANCZOS)
    return picture


def pictures() -> Iterator[tuple[str, Image.Image]]:
    example = next(iter(lrd.shipped_examples(catalogue.LANDING).values()))
    u = lrd.load(catalogue.LANDING).predict(example.input, max_pixels=catalogue.PHOTO_PIXELS)
    yield "mean.jpg", Image.fromarray(to_bytes(u.full_size()))
    for name, variances in (("unsure.jpg", u.joint.variance), ("diagonal.jpg", u.joint.cov_diag)):
        spread = Renderer(u.task, None, 0, 1).spread(variances)
        yield name, thumbnail(panels.coloured(spread, panels.SPREAD_COLOURS, 0, scale_limit(spread)))
    for before in range(opening.DIRECTIONS):
        for distance in (-catalogue.DISTANCE, catalogue.DISTANCE):
            moved = exploring.walk(u.joint, [0] * before + [distance])
            yield opening.file_name(before + 1, distance), thumbnail(to_bytes(u.full_size(moved)))


if __name__ == "__main__":
    folder = Path(__file__).parents[1] / "assets" / "opening"
    folder.mkdir(exist_ok=True)
    for name, picture in pictures():
        picture.save(folder / name, quality=85, optimize=True)
