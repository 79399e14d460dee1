"""A predicted picture keeps what its file had. The colours are checked against the spaces' own matrices."""

import io
import struct
from pathlib import Path

import imagecodecs
import numpy as np
import pytest
import tifffile
import torch
from PIL import Image, ImageCms
from torch.testing import assert_close

import lrd
from lrd.cli import main
from lrd.data.decoding import decode
from lrd.data.encoding import encode
from lrd.data.pictures import in_one_range

RNG = np.random.default_rng(0)
NOISE = RNG.uniform(0, 1, (24, 32, 4))
HOLE = np.zeros((24, 32), bool)
HOLE[5:12, 8:20] = True
FILL = torch.tensor([0.7, 0.4, 0.2]).view(3, 1, 1)


def linear(coded):
    return np.where(coded < 0.04045, coded / 12.92, ((coded + 0.055) / 1.055) ** 2.4)


def coded(light):
    return np.where(light < 0.0031308, 12.92 * light, 1.055 * light.clip(0) ** (1 / 2.4) - 0.055).clip(0, 1)


P3 = imagecodecs.cms_profile(
    "rgb",
    whitepoint=(0.3127, 0.329, 1),
    primaries=(0.68, 0.32, 1, 0.265, 0.69, 1, 0.15, 0.06, 1),
    transferfunction=np.float32(linear(np.linspace(0, 1, 1024))),
)
P3_TO_SRGB = np.array([[1.2249, -0.2249, 0], [-0.0421, 1.0421, 0], [-0.0196, -0.0786, 1.0983]])
GREY_18 = imagecodecs.cms_profile("gray", gamma=1.8)


def as_tensor(values):
    return torch.tensor(np.atleast_3d(values).copy()).permute(2, 0, 1).float()


def by_pillow(values, kind="PNG", mode=None, **options):
    file, image = io.BytesIO(), Image.fromarray(np.uint8(np.round(values * 255)))
    image.convert(mode).save(file, kind, **options)
    return file.getvalue()


def tiff(values, **options):
    file = io.BytesIO()
    tifffile.imwrite(file, values, **options)
    return file.getvalue()


def samples(content):
    return np.atleast_3d(imagecodecs.imread(content, ["png", "webp", "tiff"]))


def repaired(content, name):
    image = torch.where(torch.from_numpy(HOLE), FILL, lrd.read_picture(content))
    return encode(image, Path(name), decode(content), torch.from_numpy(HOLE))


@pytest.mark.parametrize(
    ("content", "levels"),
    [
        (by_pillow(NOISE[..., :3], icc_profile=P3), 2),
        (by_pillow(NOISE[..., :3], "WEBP", lossless=True, icc_profile=P3), 2),
        (tiff(np.uint16(np.round(NOISE[..., :3] * 255) * 257), iccprofile=P3), 0.4),
    ],
    ids=["png", "webp", "deep"],
)
def test_the_model_sees_srgb(content, levels):
    shown = coded(linear(np.round(NOISE[..., :3] * 255) / 255) @ P3_TO_SRGB.T)
    assert_close(lrd.read_picture(content), as_tensor(shown), atol=levels / 255, rtol=0)


def cameras_adobe_rgb():
    exif = Image.Exif()
    exif[0x8769] = {0xA001: 0xFFFF, 0xA005: {1: "R03"}}
    return exif


@pytest.mark.parametrize(
    ("kind", "options", "shown"),
    [
        ("JPEG", {"icc_profile": P3}, (217, 42, 38)),
        ("AVIF", {"icc_profile": P3}, (217, 42, 38)),
        ("HEIF", {"icc_profile": P3}, (217, 42, 38)),
        ("HEIF", {"color_primaries": 12, "transfer_characteristics": 13}, (217, 42, 38)),
        ("JPEG", {"exif": cameras_adobe_rgb()}, (231, 57, 46)),
        ("JPEG", {"icc_profile": b"damaged"}, (200, 60, 50)),
        ("JPEG", {"icc_profile": GREY_18}, (200, 60, 50)),
    ],
    ids=lambda value: value if isinstance(value, str) else "",
)
def test_a_colour_space_counts_however_a_file_states_it(kind, options, shown):
    content = by_pillow(np.full((16, 16, 3), (200, 60, 50)) / 255, kind, quality=100, **options)
    assert (255 * lrd.read_picture(content)[:, 8, 8]).tolist() == pytest.approx(shown, abs=2.5)


DEEP = np.uint16(NOISE * 65535)
SCANS = {
    "bytes in P3": (by_pillow(NOISE[..., :3], icc_profile=P3, dpi=(600, 300)), ".png .tif .webp"),
    "16 bits in P3": (tiff(DEEP[..., :3], iccprofile=P3, resolution=(600, 300)), ".png .tif"),
    "16-bit grey": (tiff(DEEP[..., 0], iccprofile=GREY_18, resolution=(600, 300)), ".png .tif"),
    "12 bits in 16": (
        tiff(DEEP[..., :3] >> 4, resolution=(600 / 2.54, 300 / 2.54), resolutionunit=3),
        ".png .tif",
    ),
    "signed": (tiff(np.int16(NOISE[..., 0] * 4000 - 1000), resolution=(600, 300)), ".tif"),
    "floats": (tiff(NOISE[..., :3], photometric="rgb", resolution=(600, 300)), ".tif"),
    "CMYK": (tiff(np.uint8(NOISE * 255), photometric="separated", resolution=(600, 300)), ".tif"),
}


@pytest.mark.parametrize(("name", "suffix"), [(n, s) for n, (_, all) in SCANS.items() for s in all.split()])
def test_a_repair_changes_nothing_but_the_hole(name, suffix):
    content = SCANS[name][0]
    saved = repaired(content, f"a{suffix}")
    before, after = samples(content), samples(saved)
    assert after.dtype == before.dtype
    np.testing.assert_array_equal(after[~HOLE], before[~HOLE])
    assert (decode(saved).profile, decode(saved).dpi) == (decode(content).profile, (600, 300))
    filling = lrd.read_picture(saved, value_range=decode(content).value_range)[:, 8, 10].tolist()
    assert filling == pytest.approx(FILL.flatten().tolist() if len(filling) == 3 else [0.467], abs=0.006)


@pytest.mark.parametrize("suffix", [".png", ".tif", ".jpg", ".webp"])
@pytest.mark.parametrize("name", SCANS)
def test_any_picture_looks_the_same_in_any_format(name, suffix):
    content = SCANS[name][0]
    difference = lrd.read_picture(repaired(content, f"a{suffix}")) - lrd.read_picture(content)
    assert difference[:, ~HOLE].abs().mean() < (0.02 if suffix == ".jpg" else 0.002)


@pytest.mark.parametrize("suffix", [".png", ".tif", ".jpg"])
def test_other_programs_find_the_profile_and_the_resolution(suffix):
    image = Image.open(io.BytesIO(repaired(SCANS["16 bits in P3"][0], f"a{suffix}")))
    assert image.info["dpi"] == pytest.approx((600, 300), abs=0.01)
    profile = io.BytesIO(image.info["icc_profile"])
    shown = ImageCms.profileToProfile(image, profile, ImageCms.createProfile("sRGB"))
    assert shown.getpixel((14, 8)) == pytest.approx((178, 102, 51), abs=8 if suffix == ".jpg" else 2)


def test_a_turned_picture_comes_back_upright_with_its_resolutions_swapped():
    content = tiff(np.rot90(DEEP[..., 0]), resolution=(600, 300), extratags=[(0x0112, "H", 1, 6)])
    saved = repaired(content, "a.png")
    np.testing.assert_array_equal(samples(saved)[~HOLE, 0], DEEP[~HOLE, 0])
    assert decode(saved).dpi == (300, 600)


def test_transparency_is_kept_but_a_filled_hole_is_opaque():
    content = by_pillow(NOISE)
    after = samples(repaired(content, "a.png"))
    np.testing.assert_array_equal(after[~HOLE], samples(content)[~HOLE])
    assert (after[HOLE] == (178, 102, 51, 255)).all()


def test_a_coloured_grey_scan_keeps_its_depth_its_transparency_and_its_look():
    alpha = np.uint16(65535 - 30000 * HOLE)
    content = tiff(
        np.dstack([DEEP[..., 0], alpha]), photometric="minisblack", extrasamples=[2], iccprofile=GREY_18
    )
    seen = lrd.read_picture(content).expand(3, -1, -1)
    saved = encode(seen, Path("a.png"), decode(content))
    np.testing.assert_array_equal(samples(saved)[..., 3], alpha)
    assert_close(samples(saved)[..., 0] / 65535, coded((DEEP[..., 0] / 65535) ** 1.8), atol=2e-3, rtol=0)
    assert_close(lrd.read_picture(saved), seen, atol=1e-4, rtol=0)


def test_a_scanners_profile_that_cannot_be_inverted_gives_way_to_srgb():
    to_xyz = np.array([[0.5151, 0.2920, 0.1571], [0.2412, 0.6922, 0.0666], [0, 0.0419, 0.7841]])
    corners = np.indices((2, 2, 2)).reshape(3, -1).T @ to_xyz.T
    ramps = struct.pack(">6H", *[0, 65535] * 3)
    table = b"mft2" + struct.pack(">4x3Bx9I2H", 3, 3, 2, *np.eye(3, dtype=int).ravel() << 16, 2, 2)
    table += ramps + (corners * 32768).astype(">u2").tobytes() + ramps
    header = struct.pack(">I4xI", 144 + len(table), 0x02100000) + b"scnrRGB XYZ " + P3[24:128]
    profile = header + struct.pack(">I4sII", 1, b"A2B0", 144, len(table)) + table
    content = tiff(DEEP[..., :3], iccprofile=profile)
    seen = lrd.read_picture(content)
    assert_close(seen, as_tensor(coded(DEEP[..., :3] / 65535 @ P3_TO_SRGB.T)), atol=0.02, rtol=0)
    assert_close(lrd.read_picture(repaired(content, "a.tif"))[:, ~HOLE], seen[:, ~HOLE], atol=1e-4, rtol=0)


def test_two_frames_of_one_camera_share_their_white():
    frames = in_one_range([decode(tiff(DEEP[..., 0] >> shift)) for shift in (4, 7)])
    assert [frame.value_range for frame in frames] == [(0, 4095)] * 2


def test_the_library_and_the_command_write_the_same_file(tmp_path):
    scan, first, second = (tmp_path / name for name in ("scan.tif", "library.tif", "command.tif"))
    stored = RNG.integers(0, 65536, (64, 64, 3), np.uint16)
    scan.write_bytes(tiff(stored, iccprofile=P3, resolution=(600, 600)))
    model = lrd.load("face-inpainting")
    model.predict(lrd.read_picture(scan), samples=2).save_picture(first, like=scan)
    assert main(["predict", "face-inpainting", str(scan), "--samples", "2", "--mean", str(second)]) == 0
    assert first.read_bytes() == second.read_bytes()
    np.testing.assert_array_equal((tifffile.imread(first) != stored).any(-1), model.task.mask)


@pytest.mark.parametrize(
    ("size", "arguments", "cause"),
    [
        ((20000, 100), "--mean out.webp", "at most 16,383 pixels"),
        ((2000, 1500), "--max-pixels 12000000 --sample out.png", "64 columns of 9,000,000 entries"),
        ((2000, 1500), "--max-pixels 12000000 --figure out.png --rank all", "112 columns"),
    ],
)
def test_what_cannot_be_written_is_refused_before_predicting(
    tmp_path, monkeypatch, capsys, size, arguments, cause
):
    monkeypatch.chdir(tmp_path)
    monkeypatch.delattr(lrd.Model, "predict")
    Image.new("L", size).save("in.png")
    assert main(["predict", "photo-colorization", "in.png", *arguments.split()]) == 1
    assert cause in capsys.readouterr().err
