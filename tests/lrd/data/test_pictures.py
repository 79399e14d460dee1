"""Pictures from phones, microscopes and scanners, and folders of them with masks."""

import io
import threading
import warnings
from pathlib import Path

import imagecodecs
import numpy as np
import pytest
import tifffile
import torch
from PIL import Image, ImageOps
from torch.testing import assert_close

import lrd
from lrd.data.datasets import sources_at
from lrd.data.notices import DataWarning, notices_to

RAMP = np.linspace(0, 1, 24 * 32).reshape(24, 32)
COLOURS = np.stack([RAMP, 1 - RAMP, RAMP[:, ::-1]], -1)


def as_tensor(values):
    return torch.tensor(np.atleast_3d(values).copy()).permute(2, 0, 1).float()


def encoded(values, kind="PNG", **options):
    file = io.BytesIO()
    Image.fromarray((values * 255).round().astype(np.uint8)).save(file, kind, **options)
    return file.getvalue()


def tiff(values, **options):
    file = io.BytesIO()
    tifffile.imwrite(file, values, **options)
    return file.getvalue()


def deep(values, white=65535):
    return (values * white).round().astype(np.uint16)


@pytest.mark.parametrize("kind", ["HEIF", "AVIF", "JPEG"])
def test_a_phones_picture_is_read_upright(kind):
    exif = Image.Exif()
    exif[0x0112] = 6
    content = encoded(np.rot90(COLOURS), kind, quality=95, exif=exif.tobytes())
    assert_close(lrd.read_picture(content), as_tensor(COLOURS), atol=0.08, rtol=0)


@pytest.mark.parametrize(
    ("content", "shown"),
    [
        (tiff(deep(RAMP, 4095), bitspersample=12), RAMP),
        (tiff(deep(1 - RAMP), photometric="miniswhite"), RAMP),
        (tiff(deep(RAMP), byteorder=">", compression="lzw", predictor=True), RAMP),
        (tiff(deep(RAMP), bigtiff=True, tile=(16, 16)), RAMP),
        (tiff(RAMP), RAMP),
        (tiff(deep(COLOURS), photometric="rgb"), COLOURS),
        (tiff(deep(COLOURS).transpose(2, 0, 1), photometric="rgb", planarconfig="separate"), COLOURS),
        (tiff(deep(np.dstack([COLOURS, 0 * RAMP + 1])), photometric="rgb", extrasamples=[2]), COLOURS),
        (imagecodecs.png_encode(deep(COLOURS)), COLOURS),
    ],
    ids=lambda _: "",
)
@pytest.mark.filterwarnings("error")
def test_deep_pictures_keep_their_depth(content, shown):
    assert_close(lrd.read_picture(content), as_tensor(shown), atol=2e-4, rtol=0)


@pytest.mark.parametrize("orientation", range(1, 9))
def test_a_deep_tiff_is_turned_as_pillow_turns_a_shallow_picture(orientation):
    shallow = Image.fromarray(RAMP.astype(np.float32))
    shallow.getexif()[0x0112] = orientation
    content = tiff(deep(RAMP), extratags=[(0x0112, "H", 1, orientation)])
    wanted = np.array(ImageOps.exif_transpose(shallow))
    assert_close(lrd.read_picture(content), as_tensor(wanted), atol=1e-4, rtol=0)


@pytest.mark.parametrize("stored", [deep, lambda values: (values * 255).round().astype(np.uint8)])
def test_the_first_of_several_pages_is_read_and_the_rest_counted(stored):
    with pytest.warns(DataWarning, match="5 pages"):
        picture = lrd.read_picture(tiff(stored(np.stack([RAMP, *[1 - RAMP] * 4]))))
    assert_close(picture, as_tensor(RAMP), atol=0.003, rtol=0)


def test_twelve_bits_in_sixteen_get_a_notice_and_a_range_settles_it():
    path = Path(__file__).with_name("twelve-bits-in-sixteen.tif")
    with pytest.warns(DataWarning, match="--range 0,4095"):
        assert lrd.read_picture(path).max() < 0.07
    with warnings.catch_warnings(action="error"):
        assert_close(lrd.read_picture(path, value_range=(0, 4095)), as_tensor(tifffile.imread(path) / 4095))
    with pytest.raises(lrd.LrdError, match="black and then a larger white"):
        lrd.read_picture(path, value_range=(4095, 0))


@pytest.mark.parametrize("dtype", [np.int16, np.float32])
def test_values_with_no_usual_range_are_stretched_with_a_notice(dtype):
    with pytest.warns(DataWarning, match="-1000 and 3000"):
        picture = lrd.read_picture(tiff((RAMP * 4000 - 1000).round().astype(dtype)))
    assert_close(picture, as_tensor(RAMP), atol=2e-4, rtol=0)


def test_reading_in_threads_leaves_the_warning_filters_alone():
    content, before = encoded(COLOURS), list(warnings.filters)
    seen = []

    def read():
        for _ in range(30):
            lrd.read_picture(content)
            seen.append(warnings.filters == before)

    threads = [threading.Thread(target=read) for _ in range(4)]
    for thread in threads:
        thread.start()
    for thread in threads:
        thread.join()
    assert seen == [True] * 120


@pytest.mark.parametrize("kind", ["TIFF", "PNG", "HEIF", "AVIF"])
@pytest.mark.filterwarnings("ignore")
def test_damaged_pictures_raise_only_our_error(kind):
    deep_ones = {"TIFF": tiff(deep(RAMP), compression="lzw"), "PNG": imagecodecs.png_encode(deep(COLOURS))}
    content, rng, refused = deep_ones.get(kind) or encoded(COLOURS, kind), np.random.default_rng(0), 0
    for _ in range(150):
        damaged = np.frombuffer(content, np.uint8).copy()
        damaged[rng.integers(250, size=3)] = rng.integers(256, size=3)
        try:
            picture = lrd.read_picture(damaged.tobytes(), "a.pic", longest=32)
            assert picture.min() >= -1e-3 and picture.max() <= 1.001
        except lrd.LrdError as error:
            assert str(error).startswith("a.pic") and "\n" not in str(error)
            refused += 1
    assert refused > 15


def opened(folder, files):
    for name, content in files.items():
        (folder / name).parent.mkdir(parents=True, exist_ok=True)
        (folder / name).write_bytes(content)
    notices = []
    with notices_to(notices.append):
        (source,) = sources_at(folder)
    return source, sorted(key for keys in source.keys for key in keys), notices


def test_a_folders_skipped_files_are_counted_and_named(tmp_path):
    kinds = {"a.jfif": "JPEG", "b.avif": "AVIF", "c.HEIC": "HEIF", "d.png": "PNG"}
    files = {name: encoded(COLOURS, kind) for name, kind in kinds.items()}
    source, keys, notices = opened(tmp_path, files | {"e.cr2": b"raw", "notes.txt": b"", ".DS_Store": b""})
    assert keys == list(kinds)
    assert all((source.read(key, None) - as_tensor(COLOURS)).abs().mean() < 0.03 for key in keys)
    assert notices == [f"{tmp_path}: skipped 2 of 6 files: e.cr2, notes.txt"]


@pytest.mark.parametrize(
    "masks",
    [
        {"masks/a.png": encoded(RAMP > 0.5)},
        {"masks/a_mask.png": encoded((RAMP > 0.5) / 255)},
        {"masks/A.tif": tiff((RAMP > 0.5) * np.uint16(300))},
    ],
)
def test_masks_are_matched_to_pictures_by_name(tmp_path, masks):
    files = {"images/a.png": encoded(COLOURS), "images/lonely.png": encoded(RAMP), **masks}
    source, keys, notices = opened(tmp_path, files)
    picture, mask = source.read_with_mask(*keys)
    assert_close(picture, as_tensor(COLOURS), atol=0.003, rtol=0)
    assert_close(mask, as_tensor(RAMP > 0.5))
    assert "skipped 1 of 3 files: images/lonely.png" in notices[0]


def test_masks_of_single_objects_are_joined(tmp_path):
    masks = {"id/masks/x.png": encoded(RAMP < 0.2), "id/masks/y.png": encoded(RAMP > 0.7)}
    source, keys, _ = opened(tmp_path, {"id/images/id.png": encoded(COLOURS), **masks})
    assert_close(source.read_with_mask(*keys)[1], as_tensor((RAMP < 0.2) | (RAMP > 0.7)))


def test_masks_that_fit_no_picture_are_refused(tmp_path):
    with pytest.raises(lrd.LrdError, match="no mask has the name of a picture"):
        opened(tmp_path, {"images/a.png": encoded(RAMP), "masks/b.png": encoded(RAMP)})
    source, keys, _ = opened(tmp_path, {"masks/a.png": encoded(RAMP[1:])})
    with pytest.raises(lrd.LrdError, match="32×23, is not its picture's"):
        source.read_with_mask(*keys)
