"""Recognising a data path, and opening it as a task's examples."""

import re
from collections.abc import Callable, Collection, Sequence
from functools import lru_cache
from pathlib import Path
from typing import Any

import numpy as np
import torch
from torch import Tensor

from lrd.data import arrays, pictures
from lrd.data.examples import SPLITS, Example, Examples, Splits, divide, splits_of
from lrd.data.folder import Folder
from lrd.data.scenes import Scenes
from lrd.errors import LrdError
from lrd.files import reading
from lrd.tasks import Task

_IDX_IMAGES = re.compile(r"(train|t10k)-images[-.]idx3-ubyte(\.gz)?")
_FLOW_FILE = re.compile(r"(.*)(_flow|-gt)\.flo")
_FRAME_ENDINGS = {"_flow": ("_img1.ppm", "_img2.ppm"), "-gt": ("-img0.ppm", "-img1.ppm")}
_SCENE_NUMBERS = (range(10_000, 10_000_000), range(2_000), range(2_000, 4_000))
_TEXTURE_CACHE_PIXELS = 1 << 24


def open_data(paths: Sequence[Path | str], task: Task, digits: Collection[int] | None = None) -> Splits:
    """The training, validation and test examples under `paths`; docs/training.md lists the layouts.

    `digits` keeps only those labels of an idx data set.
    """
    sources = [source for path in paths for source in _open(Path(path), task, digits)]
    return {split: sum((source[split] for source in sources), Examples()) for split in SPLITS}


def array_task(path: Path) -> Task:
    """The regression task that an npz file of `inputs` and `targets` poses."""
    held = arrays.read_npz(path, path, ("inputs", "targets"))
    with reading(path, "npz file"):
        inputs, targets = (arrays.channels_first(held[key], key) for key in ("inputs", "targets"))
        return Task("regression", (inputs.shape[1], inputs.shape[2], inputs.shape[3]), targets.shape[1])


def _open(path: Path, task: Task, digits: Collection[int] | None) -> list[Splits]:
    if not path.exists():
        raise LrdError(f"{path}: no such file or folder")
    if "idx3" in path.name and path.is_file():
        return [_idx(path, task, digits)]
    folder = Folder(path) if path.is_dir() or path.suffix.lower() == ".zip" else None
    names = folder.names if folder else []
    idx_files = {match[1]: path / name for name in names if (match := _IDX_IMAGES.fullmatch(Path(name).name))}
    if idx_files and path.is_dir():
        return [_idx(file, task, digits) for file in idx_files.values()]
    if digits is not None:
        raise LrdError(f"{path}: choosing digits needs MNIST's idx files, with their labels")
    if path.suffix.lower() == ".npz":
        return [_npz(path, task)]
    if folder is None:
        raise LrdError(f"{path}: wanted a folder, a zip, an npz file or an idx file of images")
    if any(_FLOW_FILE.fullmatch(name) for name in names):
        return [_flying_chairs(folder, task)]
    if images := [name for name in names if name.lower().endswith(pictures.SUFFIXES)]:
        return [_pictures(folder, images, task)]
    if path.is_dir() and (bundles := [name for name in names if name.lower().endswith(".npz")]):
        return [_npz(path / name, task) for name in bundles]
    raise LrdError(f"{path}: holds no pictures, idx files, npz files or .flo files")


def _from_pictures(
    read: Callable[[Any], Tensor], keys: Sequence[Sequence[Any]], task: Task, path: Path
) -> Splits:
    """Inpainting and colorization find their truth in a picture; flow uses it as a texture."""
    if task.kind == "regression":
        raise LrdError(f"{path}: holds only pictures, and regression needs an npz file of inputs and targets")
    channels, height, width = task.output_shape

    def fitted(key: Any) -> Tensor:
        return pictures.fit_picture(read(key), 3 if task.kind == "flow" else channels, height, width)

    def example(key: Any) -> Example:
        picture = fitted(key)
        return task.input_from(picture), picture

    if task.kind != "flow":
        return splits_of(example, *keys)
    texture = lru_cache(_TEXTURE_CACHE_PIXELS // (height * width))(fitted)
    return {
        split: Examples([(Scenes(texture, own), numbers)] if len(own) else [])
        for split, own, numbers in zip(SPLITS, keys, _SCENE_NUMBERS, strict=True)
    }


def _idx(path: Path, task: Task, digits: Collection[int] | None) -> Splits:
    images = arrays.read_idx(path)
    if images.ndim != 3 or not images.size:
        raise LrdError(f"{path}: holds an array of shape {images.shape}, not images")
    numbers, cut = np.arange(len(images)), len(images) * 5 // 6  # MNIST: 50,000 and 10,000
    keys = (
        [numbers[:0], numbers[:0], numbers]
        if "t10k" in path.name
        else [numbers[:cut], numbers[cut:], numbers[:0]]
    )
    if digits is not None:
        label_path = path.with_name(path.name.replace("images", "labels").replace("idx3", "idx1"))
        labels = arrays.read_idx(label_path)
        if labels.shape != numbers.shape:
            raise LrdError(f"{label_path}: has {labels.size} labels for {len(images)} images")
        keys = [chosen[np.isin(labels[chosen], list(digits))] for chosen in keys]
    return _from_pictures(
        lambda i: torch.from_numpy(images[i, None] / np.float32(255)), [k.tolist() for k in keys], task, path
    )


def _npz(path: Path, task: Task) -> Splits:
    held = arrays.read_npz(path, path, ("images", "inputs", "targets", "id"))
    with reading(path, "npz file of images, or of inputs and targets"):
        paired = "inputs" in held or "targets" in held
        stacks = [
            arrays.channels_first(held[k], k) for k in (("inputs", "targets") if paired else ("images",))
        ]
        count = len(stacks[0])
        if len(stacks[-1]) != count or ("id" in held and held["id"].shape != (count,)):
            raise LrdError(
                f"its arrays differ in length: {', '.join(f'{k} {v.shape}' for k, v in held.items())}"
            )
        keys = divide(range(count), list(map(str, held["id"])) if "id" in held else None)
        shapes, wanted = [stack.shape[1:] for stack in stacks], [task.input_shape, task.output_shape]
        if paired and shapes != wanted:
            raise LrdError(f"has inputs and targets of (C, H, W) {shapes}, but the model takes {wanted}")

    # A regression's numbers and a flow are in the user's own units; everything else is a picture.
    are_pictures = [not paired or task.kind != "regression", task.kind in ("inpainting", "colorization")]
    scales = [
        pictures.full_scale(stack) if is_picture else 255 if stack.dtype == np.uint8 else 1
        for stack, is_picture in zip(stacks, are_pictures, strict=False)
    ]

    def picture(index: int) -> Tensor:
        with reading(f"{path}, image {index}", "image"):
            return pictures.to_unit_range(stacks[0][index], scales[0])

    def pair(index: int) -> Example:
        x, y = (
            torch.from_numpy(np.array(stack[index], dtype=np.float32)) / scale
            for stack, scale in zip(stacks, scales, strict=True)
        )
        with reading(f"{path}, example {index}", "example"):
            for values, is_picture in zip((task.visible(x), task.select(y)), are_pictures, strict=True):
                if not values.isfinite().all():
                    raise LrdError("has NaN or infinite values")
                if is_picture:
                    pictures.to_unit_range(values.numpy(), 1)
        return x, y

    return splits_of(pair, *keys) if paired else _from_pictures(picture, keys, task, path)


def _pictures(folder: Folder, names: list[str], task: Task) -> Splits:
    def read(name: str) -> Tensor:
        return pictures.read_picture(folder.read(name), str(folder.path / name), pictures.enough_for(task))

    return _from_pictures(read, _celeba_splits(folder, names) or divide(names), task, folder.path)


def _celeba_splits(folder: Folder, names: list[str]) -> tuple[list[str], ...] | None:
    """CelebA's official division; for CelebA-HQ, through its mapping to the original file names."""
    found = folder.find("list_eval_partition.txt") or folder.find("list_eval_partition.csv")
    if found is None:
        return None

    def rows(text: str) -> list[list[str]]:
        return [fields for line in text.splitlines() if (fields := line.replace(",", " ").split())]

    split_of = {Path(row[0]).stem: row[-1] for row in rows(found[1])}
    if mapping := folder.find("CelebA-HQ-to-CelebA-mapping.txt"):
        split_of = {row[0]: split_of.get(Path(row[-1]).stem, "") for row in rows(mapping[1])} | split_of
    divided: tuple[list[str], ...] = ([], [], [])
    for name in names:
        if (split := split_of.get(Path(name).stem)) not in ("0", "1", "2"):
            raise LrdError(f"{found[0]}: gives no split (0, 1 or 2) for {name}")
        divided[int(split or 0)].append(name)
    return divided


def _flying_chairs(folder: Folder, task: Task) -> Splits:
    if task.kind != "flow":
        raise LrdError(f"{folder.path}: holds optical flow pairs, but the model's task is {task.kind}")
    present = set(folder.names)
    frames_of = {
        match[0]: [match[1] + ending for ending in _FRAME_ENDINGS[match[2]]]
        for match in filter(None, map(_FLOW_FILE.fullmatch, folder.names))
    }
    for flow_name, frames in frames_of.items():
        for frame in set(frames) - present:
            raise LrdError(f"{folder.path / frame}: no such file, though {flow_name} needs it")

    def read(name: str) -> Example:
        frames = [pictures.read_picture(folder.read(f), str(folder.path / f)) for f in frames_of[name]]
        flow = torch.from_numpy(arrays.read_flo(folder.read(name), folder.path / name))
        if any(frame.shape[1:] != flow.shape[1:] for frame in frames):
            raise LrdError(
                f"{folder.path / name}: its size, {flow.shape[2]}×{flow.shape[1]}, is not its frames'"
            )
        flow, scale = pictures.fit(flow, *task.input_shape[1:])
        return pictures.example_from(task, *frames)[0], flow * scale

    return splits_of(read, *divide(list(frames_of)))
