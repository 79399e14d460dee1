"""Pictures from phones, microscopes and scanners, and folders of them with masks."""

import io
import struct
import threading
import warnings
from pathlib import Path

import imagecodecs
import numpy as np
import pillow_heif
import pytest
import tifffile
import torch
from PIL import Image, ImageOps, PngImagePlugin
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


def test_twelve_bits_in_sixteen_are_read_in_their_own_range_unless_another_is_stated():
    path = Path(__file__).with_name("twelve-bits-in-sixteen.tif")
    stored = as_tensor(tifffile.imread(path).astype(float))
    assert_close(lrd.read_picture(path), stored / 4095)
    assert_close(lrd.read_picture(path, value_range=(0, 65535)), stored / 65535)
    with pytest.raises(lrd.LrdError, match="black and then a larger white"):
        lrd.read_picture(path, value_range=(4095, 0))


def test_a_dark_picture_with_a_profile_stays_dark():
    content = tiff(deep(COLOURS / 20), iccprofile=imagecodecs.cms_profile("srgb"))
    assert_close(lrd.read_picture(content), as_tensor(COLOURS / 20), atol=1e-4, rtol=0)


@pytest.mark.parametrize(("dtype", "end"), [(np.int8, 100), (np.int16, 3000), (np.float32, 0.5)])
def test_values_with_no_usual_range_are_stretched(dtype, end):
    assert lrd.read_picture(tiff(np.array([[-end, 0, end]], dtype))).tolist() == [[[0, 0.5, 1]]]


@pytest.mark.parametrize("value_range", [None, (0, 4095)])
@pytest.mark.parametrize(
    "content",
    [b"P5 3 1 4095\n" + np.array([0, 819, 4095], ">u2").tobytes(), b"P2\n# a\n3 1\n4095\n0 819 4095\n"],
)
def test_a_deep_pgm_keeps_its_stored_values(content, value_range):
    assert_close(lrd.read_picture(content, value_range=value_range), torch.tensor([[[0, 0.2, 1]]]))


def test_ten_bits_in_heic_are_finer_than_eight():
    file, ramp = io.BytesIO(), np.dstack([0.5 + RAMP / 50] * 3)
    pillow_heif.from_bytes("RGB;16", (32, 24), deep(ramp).tobytes()).save(file, quality=-1, chroma=444)
    assert_close(lrd.read_picture(file.getvalue()), as_tensor(ramp), atol=1.2e-3, rtol=0)


def test_a_deep_png_is_turned_upright():
    exif, chunk, plain = Image.Exif(), io.BytesIO(), imagecodecs.png_encode(deep(np.rot90(COLOURS)).copy())
    exif[0x0112] = 6
    PngImagePlugin.putchunk(chunk, b"eXIf", exif.tobytes()[6:])
    picture = lrd.read_picture(plain[:33] + chunk.getvalue() + plain[33:])
    assert_close(picture, as_tensor(COLOURS), atol=1e-4, rtol=0)


@pytest.mark.parametrize(("dtype", "white"), [(np.uint8, 255), (np.uint16, 65535), (np.float32, 1)])
def test_associated_alpha_lets_white_show_through(dtype, white):
    alpha = RAMP[..., None]
    content = tiff(
        (np.dstack([COLOURS * alpha, alpha]) * white).astype(dtype), photometric="rgb", extrasamples=[1]
    )
    assert_close(lrd.read_picture(content), as_tensor(COLOURS * alpha + 1 - alpha), atol=0.008, rtol=0)


@pytest.mark.parametrize(
    "options",
    [
        {"compression": "jpeg2000"},
        {"compression": "zstd"},
        {"bigtiff": True, "byteorder": ">"},
        {"compression": "jpeg"},
    ],
)
def test_a_shallow_tiff_of_any_make(options):
    content = tiff((COLOURS * 255).round().astype(np.uint8), **options)
    assert (lrd.read_picture(content) - as_tensor(COLOURS)).abs().mean() < 0.01


def test_channels_beyond_the_colours_are_left_out_and_counted():
    five = (np.dstack([COLOURS, RAMP, RAMP]) * 255).round().astype(np.uint8)
    with pytest.warns(DataWarning, match="5 channels"):
        picture = lrd.read_picture(tiff(five, photometric="rgb", planarconfig="contig", extrasamples=[0, 0]))
    assert_close(picture, as_tensor(COLOURS), atol=0.002, rtol=0)


@pytest.mark.parametrize("text", [b"7\0", b"300\0", b"abc\0"])
def test_a_jpeg_whose_resolution_is_text_is_read_upright(text):
    tags = [(0x0112, 3, 1, b"\x06"), (0x011A, 2, len(text), text), (0x0128, 3, 1, b"\x02")]
    exif = b"Exif\0\0II*\0\x08\0\0\0\x03\0" + b"".join(struct.pack("<HHI4s", *tag) for tag in tags) + bytes(4)
    content = encoded(np.rot90(COLOURS), "JPEG", quality=95, exif=exif)
    assert_close(lrd.read_picture(content), as_tensor(COLOURS), atol=0.08, rtol=0)


@pytest.mark.parametrize("dark", [[0.6, 0.2, 0.0], [0.0, 0.15, 0.7]], ids=["sepia", "cyanotype"])
def test_a_toned_print_holds_no_true_colours(dark):
    task, van = lrd.Task("colorization", (1, 64, 64), 3), lrd.shipped_examples("photo-colorization")["van"]
    toned = van.input ** (1.4 - torch.tensor(dark).view(3, 1, 1))
    scan = lrd.read_picture(encoded(toned.permute(1, 2, 0).numpy(), "JPEG", quality=70))
    assert lrd.example_from(task, scan)[1] is None
    assert lrd.example_from(task, van.truth)[1] is not None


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


@pytest.mark.parametrize("white", [4095, 65535])
@pytest.mark.parametrize("suffix", ["tif", "npz"])
def test_a_data_set_has_one_white(tmp_path, white, suffix):
    for name, share in (("bright", 1), ("dark", 0.05)):
        values, path = deep(RAMP * share, white), tmp_path / f"{name}.{suffix}"
        tifffile.imwrite(path, values) if suffix == "tif" else np.savez(path, images=values[None])
    brightest = [float(each.read(key, None).max()) for each in sources_at(tmp_path) for key in each.keys[0]]
    assert brightest == pytest.approx([1, 0.05], abs=1e-3)


def test_masks_of_single_objects_are_joined(tmp_path):
    masks = {"id/masks/x.png": encoded(RAMP < 0.2), "id/masks/y.png": encoded(RAMP > 0.7)}
    source, keys, _ = opened(tmp_path, {"id/images/id.png": encoded(COLOURS), **masks})
    assert_close(source.read_with_mask(*keys)[1], as_tensor((RAMP < 0.2) | (RAMP > 0.7)))


def test_masks_that_fit_no_picture_are_refused(tmp_path):
    with pytest.raises(lrd.LrdError, match="no mask has the name of a picture"):
        opened(tmp_path, {"images/a.png": encoded(RAMP), "masks/b.png": encoded(RAMP)})
    source, keys, _ = opened(tmp_path, {"masks/a.png": encoded(RAMP[1:] > 0.5)})
    with pytest.raises(lrd.LrdError, match="32×23, is not its picture's"):
        source.read_with_mask(*keys)
