"""Recognising what a data path holds."""

import re
from collections.abc import Collection
from functools import partial
from pathlib import Path

import numpy as np
import torch
from torch import Tensor

from lrd.data import arrays, pictures
from lrd.data.examples import divide
from lrd.data.files import reading
from lrd.data.folder import Folder
from lrd.data.sources import ArrayPairs, FlowPairs, Pictures, Source
from lrd.errors import LrdError

_IDX_IMAGES = re.compile(r"(train|t10k)-images[-.]idx3-ubyte(\.gz)?")
_FLOW_FILE = re.compile(r"(.*)(_flow|-gt)\.flo")
_FRAME_ENDINGS = {"_flow": ("_img1.ppm", "_img2.ppm"), "-gt": ("-img0.ppm", "-img1.ppm")}


def sources_at(path: Path, digits: Collection[int] | None = None) -> list[Source]:
    """The data under `path`; docs/training.md lists the layouts. `digits` keeps only those idx labels."""
    if not path.exists():
        raise LrdError(f"{path}: no such file or folder")
    if "idx3" in path.name and path.is_file():
        return [_idx(path, digits)]
    folder = Folder(path) if path.is_dir() or path.suffix.lower() == ".zip" else None
    names = folder.names if folder else []
    idx_files = {match[1]: path / name for name in names if (match := _IDX_IMAGES.fullmatch(Path(name).name))}
    if idx_files and path.is_dir():
        return [_idx(file, digits) for file in idx_files.values()]
    if digits is not None:
        raise LrdError(f"{path}: choosing digits needs MNIST's idx files, with their labels")
    if path.suffix.lower() == ".npz":
        return [_npz(path)]
    if folder is None:
        raise LrdError(f"{path}: wanted a folder, a zip, an npz file or an idx file of images")
    if any(_FLOW_FILE.fullmatch(name) for name in names):
        return [_flying_chairs(folder)]
    if images := [name for name in names if name.lower().endswith(pictures.SUFFIXES)]:
        return [_pictures(folder, images)]
    if path.is_dir() and (bundles := [name for name in names if name.lower().endswith(".npz")]):
        return [_npz(path / name) for name in bundles]
    raise LrdError(f"{path}: holds no pictures, idx files, npz files or .flo files")


def _idx(path: Path, digits: Collection[int] | None) -> Pictures:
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
    return Pictures(path, [chosen.tolist() for chosen in keys], partial(_read_byte_image, images))


def _read_byte_image(images: np.ndarray, index: int, longest: int | None) -> Tensor:
    return torch.from_numpy(images[index, None] / np.float32(255))


def _npz(path: Path) -> Pictures | ArrayPairs:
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
    if paired:
        return ArrayPairs(path, keys, *stacks)
    return Pictures(path, keys, partial(_read_array_image, path, stacks[0], pictures.full_scale(stacks[0])))


def _read_array_image(path: Path, images: np.ndarray, white: int, index: int, longest: int | None) -> Tensor:
    with reading(f"{path}, image {index}", "image"):
        return pictures.to_unit_range(images[index], white)


def _pictures(folder: Folder, names: list[str]) -> Pictures:
    return Pictures(folder.path, _celeba_splits(folder, names) or divide(names), partial(_read_file, folder))


def _read_file(folder: Folder, name: str, longest: int | None = None) -> Tensor:
    return pictures.read_picture(folder.read(name), str(folder.path / name), longest)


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


def _flying_chairs(folder: Folder) -> FlowPairs:
    present = set(folder.names)
    frames_of = {
        match[0]: [match[1] + ending for ending in _FRAME_ENDINGS[match[2]]]
        for match in filter(None, map(_FLOW_FILE.fullmatch, folder.names))
    }
    for flow_name, frames in frames_of.items():
        for frame in set(frames) - present:
            raise LrdError(f"{folder.path / frame}: no such file, though {flow_name} needs it")
    return FlowPairs(folder.path, divide(list(frames_of)), partial(_read_flow_pair, folder, frames_of))


def _read_flow_pair(
    folder: Folder, frames_of: dict[str, list[str]], name: str
) -> tuple[list[Tensor], Tensor]:
    frames = [_read_file(folder, frame) for frame in frames_of[name]]
    flow = torch.from_numpy(arrays.read_flo(folder.read(name), folder.path / name))
    if any(frame.shape[1:] != flow.shape[1:] for frame in frames):
        raise LrdError(f"{folder.path / name}: its size, {flow.shape[2]}×{flow.shape[1]}, is not its frames'")
    return frames, flow
