"""One mask, saved in the ways that people save masks."""

import io

import imagecodecs
import numpy as np
import pytest
import tifffile
from PIL import Image

import lrd
from lrd.data.masks import read_mask

MASK = np.zeros((32, 40), bool)
MASK[5:17, 9:21] = True
WHITE = MASK * np.uint8(255)
LABELS = MASK * (1 + np.arange(40, dtype=np.uint8) % 3)
PHOTOGRAPH = np.random.default_rng(0).integers(0, 256, (32, 40, 3), np.uint8)


def saved(values, kind="PNG", palette=None, **options):
    image, file = Image.fromarray(values), io.BytesIO()
    if palette:
        image.putpalette(palette)
    image.save(file, kind, **options)
    return file.getvalue()


def tiff(values):
    file = io.BytesIO()
    tifffile.imwrite(file, values)
    return file.getvalue()


def layer(colour, alpha):
    return saved(np.dstack([np.broadcast_to(np.uint8(colour), (32, 40, 3)), alpha]))


EXACT = {
    "white on black": saved(WHITE),
    "white on dark grey": saved(np.maximum(WHITE, 30)),
    "one bit": saved(MASK),
    "labels": saved(LABELS),
    "labels in lossless WebP": saved(LABELS, "WEBP", lossless=True),
    "labels in 16 bits": tiff(LABELS * np.uint16(300)),
    "labels in a palette with no black": saved(LABELS, palette=[68, 1, 84, 255, 0, 0, 0, 255, 0, 0, 0, 255]),
    "a palette with white first": saved(np.uint8(~MASK), palette=[255] * 3 + [0] * 3),
    "a GIF with white first": saved(np.uint8(~MASK), "GIF", palette=[255] * 3 + [0] * 3),
    "booleans by tifffile": tiff(MASK),
    "booleans by Pillow": saved(MASK, "TIFF"),
    "16-bit grey with alpha": imagecodecs.png_encode(np.dstack([MASK, MASK | True]) * np.uint16(65535)),
    "an opaque layer": layer(WHITE[..., None], np.full_like(WHITE, 255)),
    "a red stroke": layer((255, 0, 0), WHITE),
    "a black stroke": layer(0, WHITE),
    "a hole in a photograph": layer(PHOTOGRAPH, 255 - WHITE),
    "a hole in black": layer(0, 255 - WHITE),
}


@pytest.mark.parametrize("name", EXACT)
def test_a_lossless_mask_is_read_exactly(name):
    np.testing.assert_array_equal(read_mask(EXACT[name]), MASK)


@pytest.mark.parametrize("kind", ["JPEG", "WEBP", "HEIF", "AVIF", "TIFF"])
def test_a_lossy_masks_blur_is_cut_at_half(kind):
    options = {"compression": "jpeg"} if kind == "TIFF" else {}
    np.testing.assert_array_equal(read_mask(saved(WHITE, kind, quality=60, **options)), MASK)


def test_a_stroke_may_cover_most_of_its_layer():
    np.testing.assert_array_equal(read_mask(layer((255, 0, 0), 255 - WHITE)), ~MASK)


def test_a_missing_mask_is_named(tmp_path):
    with pytest.raises(lrd.LrdError, match=r"tear\.png: no such file"):
        read_mask(tmp_path / "tear.png")
