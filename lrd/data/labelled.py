"""Pictures with their masks, in folders named images and masks."""

import posixpath
import re
from collections import defaultdict
from functools import partial

import torch
from torch import Tensor

from lrd.data import pictures
from lrd.data.examples import divide
from lrd.data.folder import Folder
from lrd.data.masks import read_mask
from lrd.data.notices import listed
from lrd.data.options import ReadOptions
from lrd.data.sources import MaskedPictures
from lrd.errors import LrdError

_HELD_OUT_SHARE = 0.15  # more than usual, since an area's interval is judged by one number a picture
_MASK_ENDING = re.compile(r"[-_](mask|label|seg|segmentation|gt)s?$")


def _inside(kind: str, names: list[str]) -> dict[str, tuple[str, str]]:
    """For each picture under a folder named `kind`: what holds that folder, and its stem within."""
    pattern = re.compile(rf"(|.*/){kind}s?/(.*)\.\w+", re.IGNORECASE)
    return {name: (match[1], match[2]) for name in names if (match := pattern.fullmatch(name))}


def masked_pictures(folder: Folder, stated: ReadOptions) -> MaskedPictures | None:
    names = pictures.among(folder.names)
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
    used = [name for key in keys for name in (key, *masks_of[key])]
    return MaskedPictures(
        folder.path,
        divide(keys, [images[key][1] for key in keys], _HELD_OUT_SHARE),
        partial(folder.picture, stated),
        partial(_read_labelled, folder, stated, dict(masks_of)),
        content=folder.using(used),
    )


def _read_labelled(
    folder: Folder, stated: ReadOptions, masks_of: dict[str, list[str]], key: str
) -> tuple[Tensor, Tensor]:
    picture = folder.picture(stated, key)
    union = torch.zeros(picture.shape[1:], dtype=torch.bool)
    for name in masks_of[key]:
        mask = read_mask(folder.read(name), str(folder.path / name))
        if mask.shape != union.shape:
            raise LrdError(
                f"{folder.path / name}: its size, {mask.shape[1]}×{mask.shape[0]}, is not its picture's"
            )
        union |= mask
    return picture, union[None].float()
