"""One mask, saved in the ways that people save masks."""

import io
import math

import imagecodecs
import numpy as np
import pytest
import tifffile
import torch
from PIL import Image

import lrd
from lrd.data.masks import Stroke, painted, read_mask
from lrd.tasks.opening import open_data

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


def tiff(values, **options):
    file = io.BytesIO()
    tifffile.imwrite(file, values, **options)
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
    "a scanner's bits, with white as zero": tiff(~MASK, software="scanner"),
    "bytes with white as zero": tiff(255 - WHITE, photometric="miniswhite"),
    "a palette of white and dark grey": saved(np.uint8(~MASK), palette=[255] * 3 + [30] * 3),
    "CMYK": tiff(np.dstack([0 * WHITE] * 3 + [255 - WHITE]), photometric="separated"),
    "a JPEG saved again as PNG": saved(np.array(Image.open(io.BytesIO(saved(WHITE, "JPEG"))))),
    "a soft edge": saved(
        np.array(Image.fromarray(WHITE).resize((160, 128), Image.NEAREST).resize((40, 32), Image.BILINEAR))
    ),
    "probabilities": tiff(np.float32(0.01 + 0.9 * MASK)),
    "three greys": saved(MASK * np.uint8(85) * (1 + np.arange(40, dtype=np.uint8) // 8 % 3)),
    "a faint hole in a photograph": layer(PHOTOGRAPH, 255 - WHITE // 4),
    "red on white": saved(np.dstack([WHITE | 255, ~WHITE, ~WHITE])),
    "a palette of yellow and purple": saved(np.uint8(~MASK), palette=[253, 231, 37, 68, 1, 84]),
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


MARKED = MASK.astype(np.uint8)
MARKED[20:] = 255
MEANT = np.where(MARKED == 255, np.nan, MARKED)
SEGMENTATION = lrd.Task("segmentation", (3, 32, 40), 1)


@pytest.mark.parametrize(
    ("stored", "meant"), [(MARKED, MEANT), (WHITE, MASK), (np.maximum(WHITE, 128 * ~MASK), MASK | True)]
)
def test_255_is_unknown_only_beside_small_labels(stored, meant):
    np.testing.assert_array_equal(SEGMENTATION.checked_target(stored), meant)


@pytest.mark.parametrize("form", ["PNG", "GIF", "palette", "npz"])
def test_255_is_unknown_throughout_a_data_set_even_where_nothing_else_is_labelled(tmp_path, form):
    masks = np.stack([MARKED, MARKED * ~MASK])
    if form == "npz":
        np.savez(tmp_path / "set.npz", inputs=np.stack([PHOTOGRAPH] * 2), targets=masks)
    else:
        options = {"palette": list(range(256)) * 3} if form == "palette" else {"kind": form}
        for folder, files in (
            ("images", [saved(PHOTOGRAPH)] * 2),
            ("masks", [saved(m, **options) for m in masks]),
        ):
            (tmp_path / folder).mkdir()
            for number, content in enumerate(files):
                (tmp_path / folder / f"{number}.png").write_bytes(content)
    x, y = open_data([tmp_path], SEGMENTATION)["train"].batch([0, 1])
    np.testing.assert_array_equal(y[:, 0], [MEANT, MEANT * ~MASK])
    crops = SEGMENTATION.training_batch(x, y, "crops", torch.Generator().manual_seed(0))[1]
    assert crops[1].isnan().any() and crops[1].nansum() == 0


@pytest.mark.slow
@pytest.mark.parametrize("fitting", [False, True])
def test_calibration_and_fit_take_255_as_they_take_nan(monkeypatch, fitting):
    monkeypatch.setattr("lrd.data.rows._LARGEST_BATCH", 1)
    x = np.stack([PHOTOGRAPH] * 10)

    def calibration(masks):
        if not fitting:
            return lrd.load("nuclei-segmentation").calibrated(x, masks, samples=2).calibration
        options = {"rank": 1, "steps": 2, "logits": True, "progress": False}
        return lrd.fit(lambda x: x[..., 0] / 128 - 1, x, masks, **options).calibration

    marked, meant = (np.stack([each * ~MASK, *[each] * 9]) for each in (MARKED, MEANT))
    assert calibration(marked).to_json() == calibration(meant).to_json()


def test_a_photograph_with_a_stroke_on_it_is_refused():
    with pytest.raises(lrd.LrdError, match="is a photograph, not a mask"):
        read_mask(saved(np.maximum(PHOTOGRAPH, WHITE[..., None])))


def test_a_missing_mask_is_named(tmp_path):
    with pytest.raises(lrd.LrdError, match=r"tear\.png: no such file"):
        read_mask(tmp_path / "tear.png")


@pytest.mark.parametrize("width", [400, 2000])
def test_a_stroke_covers_a_rectangle_with_round_ends_at_any_size(width):
    mask = painted([Stroke(0.05, ((0.2, 0.25), (0.6, 0.25)))], width // 2, width)
    assert mask.sum() / width**2 == pytest.approx(0.4 * 0.1 + math.pi * 0.05**2, rel=0.04)
    assert mask[width // 4, width // 2] and not mask[width // 4, int(0.7 * width)]


def test_a_dab_is_a_disc():
    assert painted([Stroke(0.1, ((0.5, 0.5),))], 500, 500).sum() == pytest.approx(math.pi * 50**2, rel=0.03)
