"""Draw the pictures that the landing page shows while the app starts, from the shipped model.

python tools/make_opening.py
"""

from collections.abc import Iterator
from pathlib import Path

from PIL import Image

import lrd
from lrd import exploring
from lrd.rendering import to_bytes
from uncertainty_lab.images import catalogue, opening

THUMBNAIL = (280, 280)


def pictures() -> Iterator[tuple[str, Image.Image]]:
    example = next(iter(lrd.shipped_examples(catalogue.LANDING).values()))
    u = lrd.load(catalogue.LANDING).predict(example.input, max_pixels=catalogue.PHOTO_PIXELS)
    yield "mean.jpg", Image.fromarray(to_bytes(u.full_size()))
    for before in range(opening.DIRECTIONS):
        for distance in (-opening.DISTANCE, opening.DISTANCE):
            moved = exploring.walk(u.joint, [0] * before + [distance])
            picture = Image.fromarray(to_bytes(u.full_size(moved)))
            picture.thumbnail(THUMBNAIL, Image.Resampling.LANCZOS)
            yield opening.file_name(before + 1, distance), picture


if __name__ == "__main__":
    folder = Path(__file__).parents[1] / "assets" / "opening"
    folder.mkdir(exist_ok=True)
    for name, picture in pictures():
        picture.save(folder / name, quality=85, optimize=True)
