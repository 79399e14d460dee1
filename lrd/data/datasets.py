"""Recognising the data set at a path: idx or npz files, flow, or pictures with or without masks."""

import posixpath
import re
from collections import defaultdict
from collections.abc import Collection, Iterator, Sequence
from dataclasses import dataclass
from functools import partial
from pathlib import Path

import numpy as np
import torch
from propcache import cached_property
from torch import Tensor

from lrd.data import arrays, flows, pictures
from lrd.data.examples import SPLITS, divide
from lrd.data.files import reading
from lrd.data.folder import Folder
from lrd.data.masks import any_marks_unknown, as_labels, read_label_map, read_labels
from lrd.data.notices import listed
from lrd.data.options import (
    OPTION_ARRAYS,
    ReadOptions,
    ValueRange,
    channels_first,
    to_unit_range,
    usual_range,
)
from lrd.data.sources import ArrayPairs, DataSource, MaskedPictures, Pictures
from lrd.errors import LrdError

_IDX_IMAGES = re.compile(r"(train|t10k)-images[-.]idx3-ubyte(\.gz)?")
_MASKS_HELD_OUT = 0.15  # more than usual, since an area's interval is judged by one number a picture
_MASK_ENDING = re.compile(r"[-_](mask|label|seg|segmentation|gt)s?$")


def sources_at(
    path: Path, digits: Collection[int] | None = None, options: ReadOptions | None = None
) -> list[DataSource]:
    """The data under `path`; docs/your-files.md lists the layouts. `digits` keeps only those idx labels."""
    options = options or ReadOptions()
    if not path.exists():
        raise LrdError(f"{path}: no such file or folder")
    if "idx3" in path.name and path.is_file():
        return [_idx(path, digits, options)]
    folder = Folder(path) if path.is_dir() or path.suffix.lower() == ".zip" else None
    names = folder.names if folder else []
    idx_files = {match[1]: name for name in names if (match := _IDX_IMAGES.fullmatch(Path(name).name))}
    if folder and idx_files and path.is_dir():
        folder.use_only([name for name in names if "-ubyte" in name])
        return [_idx(path / name, digits, options) for name in idx_files.values()]
    if digits is not None:
        raise LrdError(f"{path}: choosing digits needs MNIST's idx files, with their labels")
    if path.suffix.lower() == ".npz":
        return _npz_files([path], options)
    if folder is None:
        raise LrdError(f"{path}: wanted a folder, a zip, an npz file or an idx file of images")
    if flows.holds_flow(folder):
        return [flows.flow_pairs(folder, options)]
    if masked := _masked_pictures(folder, options):
        return [masked]
    if images := pictures.picture_names(names):
        folder.picture_names = images
        keys = _celeba_splits(folder, images) or divide(images)
        return [Pictures(path, keys, partial(folder.picture, options), content=folder.use_only(images))]
    if path.is_dir() and (npz_files := [name for name in names if name.lower().endswith(".npz")]):
        folder.use_only(npz_files)
        return _npz_files([path / name for name in npz_files], options)
    raise LrdError(
        f"{path}: holds no pictures, idx files, npz files or .flo files, only {listed(names) or 'folders'}"
    )


def _idx(path: Path, digits: Collection[int] | None, options: ReadOptions) -> Pictures:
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
    return _stacked_pictures(path, [chosen.tolist() for chosen in keys], images[:, None], options)


def _npz_files(paths: list[Path], options: ReadOptions) -> list[DataSource]:
    held = [
        arrays.read_npz(path, path, ("images", "inputs", "targets", "id", "split", *OPTION_ARRAYS))
        for path in paths
    ]
    stacks = [stored[key] for stored in held for key in ("images", "inputs") if key in stored]
    brightest = max((int(each.max(initial=0)) for each in stacks if each.dtype.name == "uint16"), default=0)
    return [_npz(path, stored, options, brightest) for path, stored in zip(paths, held, strict=True)]


def _npz(path: Path, stored: dict[str, np.ndarray], options: ReadOptions, brightest: int) -> DataSource:
    with reading(path, "npz file of images, or of inputs and targets"):
        options = options.with_defaults_from(stored)
        paired = "inputs" in stored or "targets" in stored
        wanted = ("inputs", "targets") if paired else ("images",)
        stacks = [channels_first(stored[key], key, options.layout) for key in wanted]
        count = len(stacks[0])
        labels = [stored[key] for key in ("id", "split") if key in stored]
        if len(stacks[-1]) != count or any(own.shape != (count,) for own in labels):
            raise LrdError(
                f"its arrays differ in length: {', '.join(f'{k} {v.shape}' for k, v in stored.items())}"
            )
        keys = divide(range(count), list(map(str, stored["id"])) if "id" in stored else None)
        if "split" in stored:
            stated = stored["split"].astype(str)
            if unknown := set(stated.tolist()) - set(SPLITS):
                raise LrdError(f"its split holds {min(unknown)!r}; wanted {', '.join(SPLITS)}")
            keys = tuple(np.flatnonzero(stated == split).tolist() for split in SPLITS)
    if not paired:
        return _stacked_pictures(path, keys, stacks[0], options, brightest)
    content = partial(_values_of, stacks, options)
    return ArrayPairs(path, keys, stacks[0], stacks[1], options.value_range, brightest, content=content)


def _stacked_pictures(
    path: Path, keys: Sequence[Sequence[int]], images: np.ndarray, options: ReadOptions, brightest: int = 0
) -> Pictures:
    ends = options.value_range or usual_range(images, brightest)
    read = partial(_read_image, path, images, ends, bool(options.value_range))
    return Pictures(path, keys, read, content=partial(_values_of, [images], options))


def _read_image(
    path: Path, images: np.ndarray, ends: ValueRange, clip: bool, index: int, longest: int | None
) -> Tensor:
    with reading(f"{path}, image {index}", "image"):
        return to_unit_range(images[index], ends, clip)


def _values_of(stacks: Sequence[np.ndarray], options: ReadOptions) -> Iterator[bytes]:
    for stack in stacks:
        yield f"{stack.dtype} {stack.shape} {options.value_range}".encode()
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


def _inside(kind: str, names: list[str]) -> dict[str, tuple[str, str]]:
    """For each picture under a folder named `kind`: what holds that folder, and its stem within."""
    pattern = re.compile(rf"(|.*/){kind}s?/(.*)\.\w+", re.IGNORECASE)
    return {name: (match[1], match[2]) for name in names if (match := pattern.fullmatch(name))}


def _masked_pictures(folder: Folder, options: ReadOptions) -> MaskedPictures | None:
    names = pictures.picture_names(folder.names)
    masks = _inside("mask", names)
    images = {name: place for name, place in _inside("image", names).items() if name not in masks}
    if not (images and masks):
        return None
    # A mask belongs to the picture of its name; in ID/images/ID.png with ID/masks/, all belong to that one.
    owners = {(top, stem.lower()): name for name, (top, stem) in images.items()}
    alone = {top: name for name, (top, stem) in images.items() if posixpath.basename(top[:-1]) == stem}
    masks_of: dict[str, list[str]] = defaultdict(list)
    for mask, (top, stem) in masks.items():
        owner = owners.get((top, stem.lower())) or owners.get((top, _MASK_ENDING.sub("", stem.lower())))
        if owner := owner or alone.get(top):
            masks_of[owner].append(mask)
    if not masks_of:
        raise LrdError(
            f"{folder.path}: no mask has the name of a picture; the masks are {listed(list(masks))}"
        )

    keys = sorted(masks_of, key=lambda name: images[name][1])
    folder.picture_names = keys
    used = [name for key in keys for name in (key, *masks_of[key])]
    return MaskedPictures(
        folder.path,
        divide(keys, [images[key][1] for key in keys], _MASKS_HELD_OUT),
        partial(folder.picture, options),
        _MaskedReader(folder, options, dict(masks_of)),
        content=folder.use_only(used),
    )


@dataclass
class _MaskedReader:
    """Reads a picture with the union of its masks."""

    folder: Folder
    options: ReadOptions
    masks_of: dict[str, list[str]]

    def __call__(self, key: str, keep_labels: bool = False) -> tuple[Tensor, Tensor]:
        picture = self.folder.picture(self.options, key)
        if keep_labels and len(self.masks_of[key]) > 1:
            raise LrdError(f"{self.folder.path / key}: has several masks; classes need one label map")
        union = torch.zeros(picture.shape[1:])
        for name in self.masks_of[key]:
            with reading(self.folder.path / name, "mask"):
                if keep_labels:
                    mask = torch.from_numpy(read_label_map(self.folder.read(name), name).astype(np.float32))
                else:
                    labels = self._labels(name, self._marks_unknown)
                    mask = as_labels(labels.astype(np.float32), self._marks_unknown)
                if mask.shape != union.shape:
                    raise LrdError(f"its size, {mask.shape[1]}×{mask.shape[0]}, is not its picture's")
            union = torch.where((union == 1) | (mask == 1), 1, union + mask)
        return picture, union[None]

    def _labels(self, name: str, among_marked: bool = False) -> np.ndarray:
        return read_labels(self.folder.read(name), str(self.folder.path / name), among_marked)

    @cached_property
    def _marks_unknown(self) -> bool:
        names = [own[0] for own in self.masks_of.values()]
        return any_marks_unknown(lambda index: self._labels(names[index]), len(names))
