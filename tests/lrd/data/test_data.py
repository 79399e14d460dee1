"""Every layout that `--data` reads, and damaged versions of them."""

import gzip
import io
import operator
import struct
import sys
import zipfile
from concurrent.futures import ProcessPoolExecutor
from multiprocessing import get_context
from pathlib import Path
from types import ModuleType

import numpy as np
import pytest
import torch
from PIL import Image
from torch.testing import assert_close

import lrd
from lrd.data import arrays, flows
from lrd.data.examples import Examples
from lrd.data.motion import flow_features, look_up, pixel_grid
from lrd.data.synthetic_flow import Scenes
from lrd.tasks.arrays import Regression
from lrd.tasks.opening import open_data

DIGITS = lrd.Task("inpainting", (1, 8, 8), 1, (0, 4, 0, 8))
COLOUR = lrd.Task("colorization", (1, 8, 8), 3)
FLOW = lrd.Task("flow", (6, 8, 8), 2)
STORED_PREDICTION = Path(__file__).parents[1] / "stored" / "version-1" / "prediction.safetensors"
RGB = np.random.default_rng(0).integers(0, 256, (30, 8, 8, 3), dtype=np.uint8)


def as_tensor(pixels):
    return torch.tensor(np.atleast_3d(pixels)).permute(2, 0, 1) / 255


def encoded(image, kind="PNG", **options):
    buffer = io.BytesIO()
    image.save(buffer, kind, **options)
    return buffer.getvalue()


def idx(array):
    return bytes([0, 0, 8, array.ndim]) + struct.pack(f">{array.ndim}I", *array.shape) + array.tobytes()


def flo(flow):
    return b"PIEH" + struct.pack("<ii", flow.shape[1], flow.shape[0]) + flow.astype("<f4").tobytes()


def sizes(splits):
    return [len(examples) for examples in splits.values()]


def test_idx_files_gzipped_or_not_and_without_one_digit(tmp_path):
    for name, count, pack in (("train-{}.gz", 24, gzip.compress), ("t10k-{}", 6, bytes)):
        (tmp_path / name.format("images-idx3-ubyte")).write_bytes(pack(idx(RGB[:count, :, :, 0])))
        (tmp_path / name.format("labels-idx1-ubyte")).write_bytes(
            pack(idx(np.arange(count, dtype=np.uint8) % 2))
        )
    splits = open_data([tmp_path], DIGITS)
    assert sizes(splits) == [20, 4, 6]
    assert_close(splits["validation"][1][1], as_tensor(RGB[21, :, :, 0]))
    odd = open_data([tmp_path], DIGITS, digits=[1])
    assert sizes(odd) == [10, 2, 3]
    assert_close(odd["test"][0][1], as_tensor(RGB[1, :, :, 0]))


def test_a_folder_and_its_zip_give_the_same_examples(tmp_path):
    files = {f"class {i % 2}/{i}.PNG": encoded(Image.fromarray(pixels)) for i, pixels in enumerate(RGB)}
    with zipfile.ZipFile(tmp_path / "set.zip", "w") as archive:
        for name, content in (files | {"__MACOSX/._0.png": b"junk", "notes.txt": b"hi"}).items():
            archive.writestr(name, content)
        archive.extractall(tmp_path / "set")
    loose, zipped = (open_data([tmp_path / name], COLOUR) for name in ("set", "set.zip"))
    assert sizes(loose) == sizes(zipped) == [24, 3, 3]
    assert_close(loose["test"].batch(range(3)), zipped["test"].batch(range(3)))
    x, y = loose["train"][0]
    pillow_grey = Image.fromarray((y * 255).round().byte().permute(1, 2, 0).numpy()).convert("L")
    assert_close(x, as_tensor(np.array(pillow_grey)), atol=1 / 255, rtol=0)


@pytest.mark.parametrize("hq", [False, True])
def test_celeba_follows_its_official_split(tmp_path, hq):
    (tmp_path / "img").mkdir()
    for i in range(6):
        Image.fromarray(RGB[i]).save(tmp_path / "img" / (f"{5 - i}.png" if hq else f"{i:06}.png"))
    (tmp_path / "list_eval_partition.txt").write_text(
        "".join(f"{i:06}.jpg {s}\r\n" for i, s in enumerate("000112"))
    )
    if hq:
        mapping = "idx orig_idx orig_file\n" + "".join(f"{5 - i}  {i}  {i:06}.jpg\n" for i in range(6))
        (tmp_path / "CelebA-HQ-to-CelebA-mapping.txt").write_text(mapping)
    for path in (tmp_path, tmp_path / "img"):
        splits = open_data([path], COLOUR)
        assert sizes(splits) == [3, 2, 1]
        assert_close(splits["test"][0][1], as_tensor(RGB[5]))
    Image.fromarray(RGB[0]).save(tmp_path / "img" / "stray.png")
    with pytest.raises(lrd.LrdError, match=r"no split .*stray"):
        open_data([tmp_path], COLOUR)


def test_npz_pictures_with_one_id_stay_in_one_split(tmp_path):
    np.savez(
        tmp_path / "a.npz", images=np.repeat(RGB[:15], 2, 0), id=np.repeat([f"p{i}" for i in range(15)], 2)
    )
    seen = [
        {examples[i][1].numpy().tobytes() for i in range(len(examples))}
        for examples in open_data([tmp_path], COLOUR).values()
    ]
    assert sorted(map(len, seen)) == [2, 2, 11]
    assert len(set.union(*seen)) == 15


@pytest.mark.parametrize("in_memory", [1 << 20, 10])
@pytest.mark.parametrize("layout", [lambda a: a, np.asfortranarray, lambda a: np.moveaxis(a / 255, -1, 1)])
def test_npz_pairs_in_any_layout_and_larger_than_memory(tmp_path, monkeypatch, in_memory, layout):
    monkeypatch.setattr(arrays, "_IN_MEMORY_BYTES", in_memory)
    path = tmp_path / "pairs.npz"
    np.savez_compressed(path, inputs=layout(RGB[:2]), targets=RGB[:2, :, :, 0] - 300.0)
    task = Regression.posed_by(path)
    assert task == lrd.Task("regression", (3, 8, 8), 1)
    x, y = open_data([path], task)["train"][1]
    assert_close(x, as_tensor(RGB[1]))
    assert_close(y, as_tensor(RGB[1, :, :, 0]) * 255 - 300)
    assert isinstance(arrays.read_npz(path, path, ("inputs",))["inputs"], arrays.MappedArray) == (
        in_memory == 10
    )


@pytest.mark.slow
def test_a_spawned_process_maps_a_large_array_again(tmp_path, monkeypatch):
    # A spawned process runs the main script, and Streamlit's tests leave a page in its place.
    monkeypatch.setitem(sys.modules, "__main__", ModuleType("__main__"))
    monkeypatch.setattr(arrays, "_IN_MEMORY_BYTES", 10)
    np.savez(tmp_path / "a.npz", images=RGB)
    mapped = arrays.read_npz(tmp_path / "a.npz", "a", ("images",))["images"]
    view = mapped.transpose(0, 3, 1, 2)[7:]
    # A loader's worker gets its data set as this pool's gets `initargs`. A copy would be writable.
    with ProcessPoolExecutor(1, get_context("spawn"), np.shares_memory, (mapped, view)) as pool:
        assert pool.submit(operator.attrgetter("flags.writeable"), view).result() is False
        assert pool.submit(np.ndarray.tolist, view).result() == RGB[7:].transpose(0, 3, 1, 2).tolist()


@pytest.mark.parametrize(
    "names", [("1_img1.ppm", "1_img2.ppm", "1_flow.flo"), ("1-img0.ppm", "1-img1.ppm", "1-gt.flo")]
)
def test_flying_chairs_flow_is_scaled_with_its_frames(tmp_path, names):
    for name, shade in zip(names, (0, 255), strict=False):
        Image.new("RGB", (48, 32), (shade,) * 3).save(tmp_path / name)
    (tmp_path / names[2]).write_bytes(flo(np.broadcast_to([8.0, -2.0], (32, 48, 2))))
    x, flow = open_data([tmp_path], FLOW)["train"][0]
    assert_close(x.mean((1, 2)), torch.tensor([0.0, 0, 0, 1, 1, 1]))
    assert_close(flow, torch.tensor([2, -0.5])[:, None, None].expand(2, 8, 8))
    (tmp_path / names[1]).unlink()
    with pytest.raises(lrd.LrdError, match=f"{names[1]}: no such file"):
        open_data([tmp_path], FLOW)


def smooth_texture(seed):
    coarse = torch.rand(1, 3, 12, 12, generator=torch.Generator().manual_seed(seed))
    return torch.nn.functional.interpolate(coarse, 64, mode="bicubic")[0].clamp(0, 1)


def test_generated_flow_carries_the_first_frame_onto_the_second():
    scenes = Scenes(smooth_texture, range(5))
    frames, moves = map(torch.stack, zip(*map(scenes, range(12)), strict=True))
    assert torch.equal(scenes(3)[0], frames[3])

    def mismatch(flow):
        return (look_up(frames[:, 3:], pixel_grid(64, 64, flow) + flow) - frames[:, :3]).abs().mean(1)

    assert mismatch(moves).median() < 0.007
    assert mismatch(moves).mean() < 0.5 * mismatch(0 * moves).mean()
    assert 0.005 < (mismatch(moves) > 0.08).float().mean() < 0.15, "some pixels, but few, are occluded"


def test_the_first_guess_finds_a_shift():
    first = smooth_texture(0)
    flow = flow_features(torch.cat([first, first.roll((-2, 3), (1, 2))])[None])[0, :2]
    assert_close(flow.flatten(1).median(1).values, torch.tensor([3.0, -2.0]), atol=0.05, rtol=0)


def rotated_by_exif(image):
    exif = Image.Exif()
    exif[0x0112] = 6
    return encoded(image.transpose(Image.Transpose.ROTATE_90), exif=exif)


@pytest.mark.parametrize(
    "save",
    [
        lambda image: encoded(image, "BMP"),
        lambda image: encoded(image, "WEBP", lossless=True),
        lambda image: encoded(image.convert("CMYK"), "TIFF"),
        lambda image: encoded(image.convert("RGBA")),
        lambda image: encoded(image.quantize(64)),
        rotated_by_exif,
    ],
)
def test_colour_pictures_as_people_save_them(save):
    assert_close(lrd.read_picture(save(Image.fromarray(RGB[0]))), as_tensor(RGB[0]))


@pytest.mark.parametrize("kind", ["PNG", "TIFF"])
def test_sixteen_bit_grey(kind):
    content = encoded(Image.fromarray(RGB[0, :, :, 0].astype(np.uint16) * 257), kind)
    assert_close(lrd.read_picture(content), as_tensor(RGB[0, :, :, 0]))


@pytest.mark.parametrize(("ink", "ground"), [(0, 1), (255, 0)])
def test_strokes_on_a_transparent_ground_stay_visible(ink, ground):
    image = Image.new("LA", (4, 4), (ink, 0))
    image.putpixel((1, 1), (ink, 255))
    assert lrd.read_picture(encoded(image))[0, 1, :2].tolist() == [ground, ink / 255]


def npz(**held):
    buffer = io.BytesIO()
    np.savez(buffer, **held)
    return buffer.getvalue()


@pytest.mark.parametrize(
    ("name", "content", "message"),
    [
        ("train-images-idx3-ubyte", idx(RGB[..., 0])[:-5], "cut short"),
        ("train-images-idx3-ubyte.gz", gzip.compress(idx(RGB[..., 0]))[:-30], "not a readable idx"),
        ("train-images-idx3-ubyte", b"<html>", "not an idx file"),
        ("a.zip", b"PK", "not a readable folder or zip"),
        ("a.npz", npz(x=RGB), "it holds x"),
        ("a.npz", npz(images=RGB / 2), "wanted 0..1"),
        ("a.npz", npz(images=np.array([{}])), "not an array of numbers"),
        ("a.npz", npz(inputs=RGB), "has no 'targets'"),
        ("a.npz", npz(inputs=RGB, targets=RGB[:3]), "differ in length"),
        ("a.npz", npz(inputs=RGB, targets=RGB), "the model takes"),
        ("a.csv", b"1,2", "wanted a folder"),
    ],
    ids=lambda value: value if isinstance(value, str) else "",
)
def test_a_bad_file_is_named_with_its_fault(tmp_path, name, content, message):
    (tmp_path / name).write_bytes(content)
    with pytest.raises(lrd.LrdError, match=f"{name}.*{message}"):
        open_data([tmp_path / name], COLOUR)["train"][0]


@pytest.mark.slow
@pytest.mark.parametrize("kind", ["idx", "flo", "png", "npz", "safetensors"])
def test_damaged_files_raise_only_our_error(tmp_path, kind):
    path = tmp_path / "file"
    content, read = {
        "idx": (idx(RGB[:2, :, :, 0]), lambda: arrays.read_idx(path)),
        "flo": (flo(np.ones((3, 4, 2))), lambda: flows.read_flo(path.read_bytes(), path)),
        "png": (encoded(Image.fromarray(RGB[0])), lambda: lrd.read_picture(path)),
        "npz": (npz(means=RGB[:3], variances=RGB[:3]), lambda: lrd.load_prediction(path)),
        "safetensors": (
            STORED_PREDICTION.read_bytes(),
            lambda: lrd.load_prediction(path).uncertainty.joint.variance,
        ),
    }[kind]
    rng, refused = np.random.default_rng(0), 0
    for _ in range(300):
        damaged = np.frombuffer(content, np.uint8).copy()
        damaged[
            rng.integers(
                rng.choice([16, min(100, len(content)), min(900, len(content)), len(content)]), size=2
            )
        ] = rng.integers(256, size=2)
        path.write_bytes(
            damaged[: rng.choice([len(content), rng.integers(len(content))], p=[0.8, 0.2])].tobytes()
        )
        try:
            read()
        except lrd.LrdError as error:
            assert "\n" not in str(error) and str(path) in str(error)
            refused += 1
    assert refused > 60


@pytest.mark.parametrize("dtype", [np.float16, np.float32, np.float64, np.int64, np.uint8])
@pytest.mark.parametrize("paired", [False, True])
def test_pixels_in_0_to_255_of_any_type_even_if_one_image_is_nearly_black(tmp_path, dtype, paired):
    images = RGB[..., :1].copy()
    images[0] %= 2
    held = dict.fromkeys(["inputs", "targets"] if paired else ["images"], images.astype(dtype))
    np.savez(tmp_path / "a.npz", **held)
    examples = sum(open_data([tmp_path / "a.npz"], DIGITS).values(), Examples())
    found = sorted(float(examples[i][1].sum()) for i in range(30))
    assert found == pytest.approx(sorted(images.sum((1, 2, 3)) / 255), rel=1e-5)


@pytest.mark.parametrize(
    ("mode", "kind"),
    [
        ("RGB", "JPEG"),
        ("P", "PNG"),
        ("1", "BMP"),
        ("LA", "PNG"),
        ("CMYK", "JPEG"),
        ("I;16", "PNG"),
        ("F", "TIFF"),
    ],
)
def test_a_large_picture_is_reduced_to_its_block_means(mode, kind):
    image = Image.fromarray(RGB[0]).resize((120, 60))
    content = encoded((image.convert("L") if mode in ("I;16", "F") else image).convert(mode), kind)
    whole = torch.nn.functional.avg_pool2d(lrd.read_picture(content), 4)
    assert_close(lrd.read_picture(content, longest=30), whole, atol=1 / 255, rtol=0)
