"""How often intervals for the areas of CamVid's eleven classes hold, beside independent pixels'.

python benchmarks/lrd_classes.py camvid.zip --cache features.safetensors

The segmenter is a linear layer over DINOv2's features. The zip holds images/NAME.jpg and masks/NAME.png.
"""

import argparse
import io
import time
import zipfile
from collections.abc import Callable
from pathlib import Path

import numpy as np
import torch
from PIL import Image
from safetensors.torch import load_file, save_file
from torch import Tensor, nn
from torch.nn import functional

import lrd
from lrd.distributions.labels import central_interval
from lrd.nn.pretrained import TrunkSource

CLASSES = [
    "sky",
    "building",
    "pole",
    "road",
    "pavement",
    "tree",
    "sign",
    "fence",
    "car",
    "pedestrian",
    "cyclist",
]
ROAD, PAVEMENT = CLASSES.index("road"), CLASSES.index("pavement")
LEVEL, DRAWS, RUN, FRAMES_A_SECOND = 0.9, 400, 6, 30


def read(path: Path) -> tuple[list[str], Tensor, Tensor]:
    with zipfile.ZipFile(path) as archive:
        names = sorted(Path(name).stem for name in archive.namelist() if name.endswith(".jpg"))
        pictures, labels = (
            np.stack([Image.open(io.BytesIO(archive.read(pattern.format(name)))) for name in names])
            for pattern in ("images/{}.jpg", "masks/{}.png")
        )
    return names, torch.from_numpy(pictures).movedim(-1, 1), torch.from_numpy(labels)


def split(names: list[str]) -> dict[str, list[int]]:
    """Frames are thinned to one a second, and runs of five go to training, fitting and testing in turn.

    The frame between two runs is in none of them, so frames with different roles are 2 s or more apart.
    """
    kept, last = [], ("", 0)
    for index, name in enumerate(names):
        video, frame = name.split("_")[0], int(name.split("_")[1].lstrip("f"))
        if video != last[0] or frame - last[1] >= FRAMES_A_SECOND - 1:
            kept.append(index)
            last = video, frame
    roles: dict[str, list[int]] = {"train": [], "fit": [], "test": [], "between": []}
    for number, index in enumerate(kept):
        roles[list(roles)[number // RUN % 3] if number % RUN else "between"].append(index)
    return roles


def features_of(pictures: Tensor, cache: Path | None) -> Tensor:
    if cache and cache.exists():
        return load_file(cache)["features"]
    trunk = TrunkSource(layers=(9, 12)).load()
    resized = (functional.interpolate(some / 255, (238, 322), mode="bilinear") for some in pictures.split(4))
    features = torch.cat([trunk(some).half() for some in resized]).contiguous()
    if cache:
        save_file({"features": features}, cache)
    return features


def segmenter(
    pictures: Tensor, labels: Tensor, features: Tensor, train: list[int]
) -> Callable[[Tensor], Tensor]:
    """Trained on each patch's shares of the classes. It looks a picture's features up."""
    torch.manual_seed(0)
    each = labels[train, None] == torch.arange(len(CLASSES))[:, None, None]
    shares = functional.adaptive_avg_pool2d(each.float(), features.shape[2:]).movedim(1, -1).flatten(0, 2)
    rows, layer = features[train].movedim(1, -1).flatten(0, 2), nn.Linear(features.shape[1], len(CLASSES))
    optimiser = torch.optim.AdamW(layer.parameters(), 0.002)
    for chosen in torch.randint(len(rows), (600, 512)):
        optimiser.zero_grad()
        functional.cross_entropy(layer(rows[chosen].float()), shares[chosen]).backward()
        optimiser.step()
    index_of = {picture.numpy().tobytes(): index for index, picture in enumerate(pictures)}

    def network(x: Tensor) -> Tensor:
        own = features[[index_of[picture.numpy().tobytes()] for picture in x]].float()
        return functional.interpolate(layer(own.movedim(1, -1)).movedim(-1, 1), x.shape[2:], mode="bilinear")

    return network


def measure(model: lrd.Model, pictures: Tensor, labels: Tensor) -> None:
    """Areas are counted within the labelled pixels."""
    rows, ratios = [], []
    for x, y in zip(pictures, labels, strict=True):
        u, known = model.predict(x), y != 255
        true, plain = (own[known].bincount(minlength=len(CLASSES)) for own in (y, u.shaped.mean.argmax(0)))
        areas, alone = u.sample_areas(known, DRAWS).T, u.independent().sample_areas(known, DRAWS // 4).T
        ends = *central_interval(areas, LEVEL), *central_interval(alone, LEVEL)
        rows.append(torch.stack([true, plain, areas.median(1).values, *ends]))
        low, high = central_interval(areas[PAVEMENT] / areas[ROAD], LEVEL)
        ratios.append(low <= true[PAVEMENT] / true[ROAD] <= high)
    true, plain, median, low, high, alone_low, alone_high = torch.stack(rows, 1)
    columns = {
        "held": (low <= true) & (true <= high),
        "truth below": true < low,
        "truth above": true > high,
        "independent held": (alone_low <= true) & (true <= alone_high),
        "network's area / true": plain / true.mean(0),
        "median area / true": median / true.mean(0),
        "width / true": (high - low) / true.mean(0),
    }
    table = torch.stack([column.double().mean(0) for column in columns.values()], 1)
    print("class", *columns, sep=" | ")
    for name, row in zip([*CLASSES, "all"], [*table, table.mean(0)], strict=True):
        print(name, *(f"{value:.1%}" for value in row.tolist()), sep=" | ")
    print(f"{len(rows)} frames; pavement over road held {np.mean(ratios):.1%}")


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("data", type=Path)
    parser.add_argument("--cache", type=Path, help="keeps the features for the next run")
    parser.add_argument("--on", choices=("test", "between"), default="test", help="the frames to measure")
    args = parser.parse_args()
    names, pictures, labels = read(args.data)
    roles = split(names)
    network = segmenter(pictures, labels, features_of(pictures, args.cache), roles["train"])
    start = time.process_time()
    model = lrd.fit(network, pictures[roles["fit"]], labels[roles["fit"]], logits=True, progress=False)
    print(f"fitted on {len(roles['fit'])} frames in {time.process_time() - start:.0f} CPU s")
    measure(model, pictures[roles[args.on]], labels[roles[args.on]])


if __name__ == "__main__":
    main()
