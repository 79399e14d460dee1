"""Make assets/samples/ from public data sets and from pictures that come in packages."""

import argparse
import cmath
import io
import json
import shutil
import struct
import zipfile
from pathlib import Path

import matplotlib
import numpy as np
import photo_samples
import sea_samples
import skimage.data
import sklearn
import torch
from PIL import Image, ImageOps
from torch import Tensor

from lrd.data.arrays import read_idx
from lrd.data.motion import look_up, pixel_grid
from lrd.data.synthetic_flow import Scenes
from lrd.rendering import to_bytes
from lrd.storage import shipped

SIZE = 64
MODELS = {
    "mnist-inpainting": "digits",
    "mnist-inpainting-no-2": "digits",
    "face-inpainting": "faces",
    "face-colorization": "faces",
    "flower-colorization": "flowers",
    "optical-flow": "flow",
    "nuclei-segmentation": "nuclei",
    "sea-temperature": "sea",
}
DIGITS = (4, 0, 1, 35, 18, 15, 11, 61, 7, 3, 2)  # positions in the official test set
FASHION = {0: "ankle boot", 8: "sandal", 18: "bag"}
_WESATURATE = "libjxl-testdata/external/wesaturate/500px"
# A title, a file that a Debian package puts under /usr/share, and the box to use, as shares of its sides.
FLOWERS = {
    "tulips": ("Tulips", f"{_WESATURATE}/tmshre_riaphotographs_srgb8.png", (0, 0, 1, 1)),
    "tulip": ("Tulip", f"{_WESATURATE}/tmshre_riaphotographs_srgb8.png", (0.56, 0.55, 0.98, 0.97)),
    "blossom": ("Blossom", f"{_WESATURATE}/u76c0g_bliznaca_srgb8.png", (0.3, 0.25, 0.8, 0.75)),
    "dandelions": ("Dandelions", "backgrounds/seeding_by_Clements_Engelhardt.jpg", (0.05, 0, 0.6, 0.9)),
}
# A title, and a picture of the test split.
NUCLEI = {
    "smear": ("Stained nuclei, some touching", "0e4c2e2780de"),
    "tissue": ("A stained section of tissue", "cbff60361ded"),
    "crowded": ("Crowded nuclei with soft edges", "7798ca1ddb31"),
    "large": ("Large fluorescent nuclei", "8055957570d7"),
    "dim": ("Dim fluorescent nuclei", "175dbb364bfe"),
    "small": ("Many small fluorescent nuclei", "c75139ef0546"),
    "blurred": ("Fluorescent nuclei in a haze", "693bc6458127"),
    "mixed": ("Fluorescent nuclei of uneven brightness", "876423522bde"),
    "bright-field": ("Cells in a bright field", "4e07a653352b"),
}
SCENES = (5251, 5296, 5323, 5199, 5315)  # bright ones, whose objects are easy to see
EYES = (0.36 + 0.44j, 0.64 + 0.44j)

Samples = dict[str, tuple[str, Image.Image]]


def to_tensor(image: Image.Image) -> Tensor:
    return torch.from_numpy(np.array(image.convert("RGB"))).permute(2, 0, 1) / 255


def square(image: Image.Image, size: int = SIZE) -> Image.Image:
    return ImageOps.fit(image.convert("RGB"), (size, size), Image.Resampling.LANCZOS)


def aligned(image: Image.Image, left_eye: complex, right_eye: complex) -> Image.Image:
    """Turn, scale and crop a portrait so that its eyes, given as x + yj, lie where the models expect."""
    fine = 8 * SIZE
    grid = pixel_grid(fine, fine, torch.zeros(())) / fine
    points = (torch.complex(*grid) - EYES[0]) * (right_eye - left_eye) / (EYES[1] - EYES[0]) + left_eye
    crop = look_up(to_tensor(image)[None], torch.stack([points.real, points.imag])[None], "reflection")
    return square(Image.fromarray(to_bytes(crop[0])))


def digits(mnist: Path, fashion: Path) -> Samples:
    images, labels, clothes = (
        read_idx(folder / f"t10k-{name}-ubyte.gz")
        for folder, name in ((mnist, "images-idx3"), (mnist, "labels-idx1"), (fashion, "images-idx3"))
    )
    samples = {f"test-{i}": (f"A {labels[i]}: MNIST test image {i}", images[i]) for i in DIGITS}
    samples |= {f"fashion-{i}": (f"Not a digit: Fashion-MNIST {n}", clothes[i]) for i, n in FASHION.items()}
    return {name: (title, Image.fromarray(pixels)) for name, (title, pixels) in samples.items()}


def faces(photos: dict[str, Image.Image]) -> Samples:
    hopper = Image.open(Path(matplotlib.get_data_path(), "sample_data", "grace_hopper.jpg"))
    askew = 16 * cmath.exp(0.3j)
    return {
        "collins": ("Eileen Collins", aligned(photos["astronaut"], 203 + 101j, 248 + 103.5j)),
        "hopper": ("Grace Hopper", aligned(hopper, 224 + 191j, 302 + 187j)),
        "hopper-askew": (
            "Grace Hopper, further away and askew, unlike the training portraits",
            aligned(hopper, 263 + 189j - 3.4 * askew, 263 + 189j + 3.4 * askew),
        ),
        "cat": ("A cat, which the model has never seen", aligned(photos["chelsea"], 171 + 113j, 315 + 135j)),
    }


def flowers(debian: Path) -> Samples:
    dahlia = Image.open(Path(sklearn.__file__).parent / "datasets" / "images" / "flower.jpg")
    samples = {"dahlia": ("Dahlia", square(dahlia.crop((130, 20, 490, 380))))}
    for name, (title, file, shares) in FLOWERS.items():
        picture = Image.open(debian / file)
        samples[name] = (title, square(picture.crop(tuple(np.multiply(shares, picture.size * 2)))))
    return samples


def flow_pairs(photos: dict[str, Image.Image], folder: Path) -> Samples:
    textures = [to_tensor(square(photos[name])) for name in ("astronaut", "chelsea", "coffee", "rocket")]
    scenes, samples = Scenes(textures.__getitem__, range(len(textures))), {}
    folder.mkdir(parents=True)
    for number, seed in enumerate(SCENES, 1):
        frames, flow = scenes(seed)
        content = b"PIEH" + struct.pack("<ii", SIZE, SIZE) + flow.permute(1, 2, 0).numpy().tobytes()
        (folder / f"scene-{number}.flo").write_bytes(content)
        pair = Image.fromarray(to_bytes(torch.cat(frames.chunk(2), -1)))
        samples[f"scene-{number}"] = (f"Generated scene {number}", pair)
    return samples


def nuclei(archive: Path, folder: Path) -> Samples:
    folder.mkdir(parents=True)
    with zipfile.ZipFile(archive) as files:

        def picture(kind: str, key: str) -> Image.Image:
            return Image.open(io.BytesIO(files.read(f"{kind}/{key}.png")))

        for name, (_, key) in NUCLEI.items():
            picture("masks", key).convert("1").save(folder / f"{name}-mask.png", optimize=True)
        return {name: (title, picture("images", key)) for name, (title, key) in NUCLEI.items()}


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--mnist", type=Path, required=True, help="a folder with MNIST's idx files")
    parser.add_argument("--fashion", type=Path, required=True, help="the same for Fashion-MNIST")
    parser.add_argument("--unsplash", type=Path, required=True, help="a zip of CLIC 2025's photographs")
    parser.add_argument("--nuclei", type=Path, required=True, help="a zip of BBBC038's images/ and masks/")
    parser.add_argument("--sea", type=Path, required=True, help="OSTIA's monthly temperatures, as npz")
    help = "where Debian's libjxl-testdata and lomiri-wallpapers-16.04 lie"
    parser.add_argument("--debian", type=Path, default=Path("/usr/share"), help=help)
    help = "a folder like assets/models, whose photo models then store their samples' trunk features"
    parser.add_argument("--models", type=Path, help=help)
    parser.add_argument("--out", type=Path, required=True, help="a folder that does not exist yet")
    args = parser.parse_args()

    args.out.mkdir(parents=True)
    names = ("astronaut", "chelsea", "coffee", "rocket")
    photos = {name: Image.fromarray(getattr(skimage.data, name)()) for name in names}
    sets = {
        "digits": digits(args.mnist, args.fashion),
        "faces": faces(photos),
        "flowers": flowers(args.debian),
        "flow": flow_pairs(photos, args.out / "flow"),
        "nuclei": nuclei(args.nuclei, args.out / "nuclei"),
    }
    for folder, samples in sets.items():
        (args.out / folder).mkdir(exist_ok=True)
        for name, (_, image) in samples.items():
            image.save(args.out / folder / f"{name}.png", optimize=True)
    shutil.copy(args.fashion / "LICENSE.txt", args.out / "digits" / "FASHION-MNIST-LICENSE.txt")
    titles = {folder: {name: title for name, (title, _) in held.items()} for folder, held in sets.items()}
    titles["photos"] = photo_samples.write_photographs(args.unsplash, args.out / "photos")
    titles["photo-flow"] = photo_samples.write_pairs(args.out / "photos", args.out / "photo-flow")
    titles["sea"] = sea_samples.write_samples(args.sea, args.out / "sea")
    index = {
        "format": shipped.SAMPLES_FORMAT,
        "format_version": shipped.SAMPLES_VERSION,
        "models": MODELS | photo_samples.MODELS,
        "suffixes": dict.fromkeys(photo_samples.MODELS.values(), ".jpg") | {"sea": ".npz"},
        "titles": titles,
    }
    (args.out / "index.json").write_text(json.dumps(index, indent=2) + "\n")
    if args.models:
        photo_samples.write_features(args.out, args.models)


if __name__ == "__main__":
    main()
