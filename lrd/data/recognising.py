"""Recognising what a data path holds."""

import re
from collections.abc import Collection, Iterator, Sequence
from functools import partial
from pathlib import Path

import numpy as np
from torch import Tensor

from lrd.data import arrays, flows, pictures
from lrd.data.examples import divide
from lrd.data.files import reading
from lrd.data.folder import Folder
from lrd.data.labelled import masked_pictures
from lrd.data.notices import listed
from lrd.data.options import (
    STATED_ARRAYS,
    ReadOptions,
    ValueRange,
    channels_first,
    to_unit_range,
    usual_range,
)
from lrd.data.sources import ArrayPairs, Pictures, Source
from lrd.errors import LrdError

_IDX_IMAGES = re.compile(r"(train|t10k)-images[-.]idx3-ubyte(\.gz)?")


def sources_at(
    path: Path, digits: Collection[int] | None = None, stated: ReadOptions | None = None
) -> list[Source]:
    """The data under `path`; docs/your-files.md lists the layouts. `digits` keeps only those idx labels."""
    stated = stated or ReadOptions()
    if not path.exists():
        raise LrdError(f"{path}: no such file or folder")
    if "idx3" in path.name and path.is_file():
        return [_idx(path, digits, stated)]
    folder = Folder(path) if path.is_dir() or path.suffix.lower() == ".zip" else None
    names = folder.names if folder else []
    idx_files = {match[1]: name for name in names if (match := _IDX_IMAGES.fullmatch(Path(name).name))}
    if folder and idx_files and path.is_dir():
        folder.using([name for name in names if "-ubyte" in name])
        return [_idx(path / name, digits, stated) for name in idx_files.values()]
    if digits is not None:
        raise LrdError(f"{path}: choosing digits needs MNIST's idx files, with their labels")
    if path.suffix.lower() == ".npz":
        return [_npz(path, stated)]
    if folder is None:
        raise LrdError(f"{path}: wanted a folder, a zip, an npz file or an idx file of images")
    if flows.holds_flow(folder):
        return [flows.flow_pairs(folder, stated)]
    if masked := masked_pictures(folder, stated):
        return [masked]
    if images := pictures.among(names):
        keys = _celeba_splits(folder, images) or divide(images)
        return [Pictures(path, keys, partial(folder.picture, stated), content=folder.using(images))]
    if path.is_dir() and (bundles := [name for name in names if name.lower().endswith(".npz")]):
        folder.using(bundles)
        return [_npz(path / name, stated) for name in bundles]
    raise LrdError(
        f"{path}: holds no pictures, idx files, npz files or .flo files, only {listed(names) or 'folders'}"
    )


def _idx(path: Path, digits: Collection[int] | None, stated: ReadOptions) -> Pictures:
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
    return _stacked_pictures(path, [chosen.tolist() for chosen in keys], images[:, None], stated)


def _npz(path: Path, stated: ReadOptions) -> Pictures | ArrayPairs:
    held = arrays.read_npz(path, path, ("images", "inputs", "targets", "id", *STATED_ARRAYS))
    with reading(path, "npz file of images, or of inputs and targets"):
        stated = stated.or_in(held)
        paired = "inputs" in held or "targets" in held
        wanted = ("inputs", "targets") if paired else ("images",)
        stacks = [channels_first(held[key], key, stated.layout) for key in wanted]
        count = len(stacks[0])
        if len(stacks[-1]) != count or ("id" in held and held["id"].shape != (count,)):
            raise LrdError(
                f"its arrays differ in length: {', '.join(f'{k} {v.shape}' for k, v in held.items())}"
            )
        keys = divide(range(count), list(map(str, held["id"])) if "id" in held else None)
    if not paired:
        return _stacked_pictures(path, keys, stacks[0], stated)
    content = partial(_values_of, stacks, stated)
    return ArrayPairs(path, keys, stacks[0], stacks[1], stated.value_range, content=content)


def _stacked_pictures(
    path: Path, keys: Sequence[Sequence[int]], images: np.ndarray, stated: ReadOptions
) -> Pictures:
    ends = stated.value_range or usual_range(images, path)
    read = partial(_read_image, path, images, ends, bool(stated.value_range))
    return Pictures(path, keys, read, content=partial(_values_of, [images], stated))


def _read_image(
    path: Path, images: np.ndarray, ends: ValueRange, clip: bool, index: int, longest: int | None
) -> Tensor:
    with reading(f"{path}, image {index}", "image"):
        return to_unit_range(images[index], ends, clip)


def _values_of(stacks: Sequence[np.ndarray], stated: ReadOptions) -> Iterator[bytes]:
    for stack in stacks:
        yield f"{stack.dtype} {stack.shape} {stated.value_range}".encode()
        yield from (example.tobytes() for example in stack)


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
