"""For make_samples.py: the photo models' photographs, holes, frame pairs and trunk features."""

import zipfile
from pathlib import Path

import numpy as np
import torch
from PIL import Image, ImageDraw

import lrd
from lrd.data.synthetic_flow import photo_scene
from lrd.rendering import to_bytes
from lrd.storage import shipped

MODELS = {"photo-colorization": "photos", "photo-inpainting": "photos", "photo-flow": "photo-flow"}
SIDES, QUALITY, FRAME = (640, 480), 90, (384, 512)

# The start of a picture's name in CLIC 2025, and its title.
PHOTOGRAPHS = {
    "lake": ("ddcd24", "A jetty on a lake"),
    "van": ("0c49a5", "A coffee van"),
    "hills": ("1b4ad0", "Hills at sunrise"),
    "market": ("ff32ad", "A fruit stall"),
    "pink-shirt": ("9466a9", "A woman in a pink shirt"),
    "beach": ("22ea12", "A lifeguard's hut"),
    "toy": ("d1a9be", "A crocheted toy"),
    "yellow-wall": ("28d24b", "A man before a yellow wall"),
    "palms": ("7e4996", "Palms and a dome"),
    "pepper": ("604308", "A pepper"),
    "curls": ("2c1f84", "A man before blossom"),
    "bridge": ("aed95e", "A bridge under an orange sky"),
    "festival": ("a10ae8", "A festival"),
    "night": ("a2a946", "A street at night"),
}
# Each hole is a shape with its points, as shares of the width and the height.
HOLES = {
    "lake": [("ellipse", (0.42, 0.38, 0.59, 0.75))],
    "van": [("rectangle", (0.36, 0.38, 0.53, 0.7)), ("line", (0.62, 0.12, 0.8, 0.5, 0.92, 0.85))],
    "hills": [("ellipse", (0.55, 0.08, 0.85, 0.5))],
    "market": [("line", (0.05, 0.2, 0.4, 0.45, 0.6, 0.35, 0.95, 0.75)), ("line", (0.7, 0.05, 0.55, 0.95))],
    "pink-shirt": [("line", (0.1, 0.6, 0.45, 0.8, 0.9, 0.7)), ("line", (0.15, 0.1, 0.85, 0.25))],
    "beach": [("rectangle", (0.42, 0.5, 0.8, 0.85))],
    "toy": [("ellipse", (0.33, 0.35, 0.58, 0.75))],
    "yellow-wall": [("rectangle", (0.35, 0.45, 0.58, 0.75))],
    "palms": [("line", (0.1, 0.15, 0.5, 0.45, 0.9, 0.3)), ("ellipse", (0.3, 0.6, 0.7, 0.8))],
    "pepper": [("ellipse", (0.55, 0.35, 0.95, 0.65))],
    "curls": [("rectangle", (0.08, 0.55, 0.45, 0.8))],
    "bridge": [("rectangle", (0.55, 0.25, 0.75, 0.7))],
    "festival": [("ellipse", (0.3, 0.5, 0.6, 0.7)), ("ellipse", (0.6, 0.15, 0.85, 0.32))],
    "night": [("line", (0.1, 0.3, 0.5, 0.55, 0.3, 0.9)), ("line", (0.9, 0.2, 0.7, 0.8))],
}
BRUSH = 24
# A pair's backdrop, the picture that textures its objects, and its seed.
PAIRS = [("lake", "festival", 0), ("hills", "van", 4), ("market", "beach", 24), ("van", "palms", 33)]


def mask_of(name: str, size: tuple[int, int]) -> Image.Image:
    mask = Image.new("1", size)
    for shape, shares in HOLES[name]:
        points = (np.reshape(shares, (-1, 2)) * size).flatten().tolist()
        style = {"width": BRUSH, "joint": "curve"} if shape == "line" else {}
        getattr(ImageDraw.Draw(mask), shape)(points, fill=1, **style)
    return mask


def write_photographs(unsplash: Path, folder: Path) -> dict[str, str]:
    folder.mkdir()
    with zipfile.ZipFile(unsplash) as archive:
        for name, (start, _) in PHOTOGRAPHS.items():
            (member,) = (each for each in archive.namelist() if Path(each).name.startswith(start))
            picture = Image.open(archive.open(member))
            picture.thumbnail(
                SIDES if picture.width > picture.height else SIDES[::-1], Image.Resampling.LANCZOS
            )
            picture.save(folder / f"{name}.jpg", quality=QUALITY, optimize=True)
            mask_of(name, picture.size).save(folder / f"{name}-mask.png", optimize=True)
    return {name: title for name, (_, title) in PHOTOGRAPHS.items()}


def write_pairs(photographs: Path, folder: Path) -> dict[str, str]:
    folder.mkdir()
    for backdrop, texture, seed in PAIRS:
        pictures = (lrd.read_picture(photographs / f"{name}.jpg") for name in (backdrop, texture))
        frames, flow = photo_scene(pictures.__next__, FRAME, np.random.default_rng(seed))
        pair = Image.fromarray(to_bytes(torch.cat(frames.chunk(2), -1)))
        pair.save(folder / f"{backdrop}.jpg", quality=QUALITY, subsampling=0, optimize=True)
        np.savez_compressed(folder / f"{backdrop}.npz", flow=flow.half().numpy())
    return {name: f"Generated motion over {PHOTOGRAPHS[name][1].lower()}" for name, _, _ in PAIRS}


def write_features(samples: Path, models: Path) -> None:
    """They pass through a head's first layer, so they belong with its weights and change with them."""
    for name in MODELS:
        folder = models / name / "dropout"
        model, stored = lrd.load(folder), {}
        (network,) = model.networks
        network.gallery_features = {}
        for sample, example in shipped.examples_in(samples, name, model.task).items():
            stored |= network.gallery_entry(sample, model.task.checked(example.input, model.device))
        network.gallery_features = stored
        model.save(folder)
