"""Optical flow with its frames, as Flying Chairs, Middlebury, Sintel and KITTI lay them out."""

import posixpath
import re
import struct
from functools import partial
from typing import NamedTuple

import numpy as np
import torch
from torch import Tensor

from lrd.data import arrays, pictures
from lrd.data.decoding import decode
from lrd.data.examples import divide
from lrd.data.files import reading
from lrd.data.folder import Folder
from lrd.data.masks import read_mask
from lrd.data.options import ReadOptions
from lrd.data.sources import FlowPairs
from lrd.errors import LrdError

_FLO_MAGIC = b"PIEH"
_UNKNOWN_ABOVE = 1e9
_FLOW_FILE = re.compile(r".*\.(flo5?|pfm)|(.*/)?flow(_occ|_noc)?/\d+_10\.png", re.IGNORECASE)
_LAYOUTS = "Flying Chairs, Middlebury, Sintel or KITTI"


class _Pair(NamedTuple):
    flow: str
    frames: tuple[str, str]
    scene: str
    """Pairs of one scene stay in one split."""
    invalid: str | None
    """Sintel's picture of the pixels whose flow is unknown."""


def read_flo(content: bytes, name: object) -> np.ndarray:
    """(2, H, W) flow in pixels from a Middlebury .flo file, with NaN where it is unknown."""
    with reading(name, ".flo file"):
        if len(content) < 12 or content[:4] != _FLO_MAGIC:
            raise LrdError("not a .flo file")
        width, height = struct.unpack("<ii", content[4:12])
        if min(width, height) < 1:
            raise LrdError(f"gives its size as {width}×{height}")
        arrays.require_length(len(content) - 12, 8 * width * height)
        flow = np.frombuffer(content, "<f4", offset=12).reshape(height, width, 2).transpose(2, 0, 1)
        return np.where((np.abs(flow) < _UNKNOWN_ABOVE).all(0), flow, np.float32("nan")).copy()


def flo_bytes(flow: Tensor) -> bytes:
    """The content of a .flo file for (2, H, W) flow."""
    header = _FLO_MAGIC + struct.pack("<ii", flow.shape[2], flow.shape[1])
    return header + flow.permute(1, 2, 0).numpy().astype("<f4").tobytes()


def read_kitti(content: bytes, name: object) -> np.ndarray:
    """The same from KITTI's 16-bit PNG, which holds 64 u + 2¹⁵, 64 v + 2¹⁵, and whether it is known."""
    with reading(name, "KITTI flow file"):
        values = decode(content, str(name)).values
        if values.dtype != np.uint16 or values.shape[2] != 3:
            raise LrdError("not KITTI's flow, which is a PNG of three 16-bit channels")
        channels = values.transpose(2, 0, 1).astype(np.float32, order="C")
        return np.where(channels[2] > 0, (channels[:2] - 2**15) / 64, np.float32("nan"))


def fit_flow(flow: Tensor, height: int, width: int) -> Tensor:
    """Flow cropped and scaled as `fit` does its frames. Each pixel is the mean of the known flow in it."""
    known = flow.isfinite().all(0, keepdim=True)
    if known.all():
        flow, scale = pictures.fit(flow, height, width)
        return flow * scale
    total, scale = pictures.fit(flow.where(known, 0), height, width)
    share = pictures.fit(known.float(), height, width)[0]
    # A pixel that only borders on known flow stays unknown. The bar is lower where all flow is sparse.
    return (total / share * scale).where(share > 0.5 * known.float().mean(), torch.nan)


def holds_flow(folder: Folder) -> bool:
    return any(map(_FLOW_FILE.fullmatch, folder.names))


def flow_pairs(folder: Folder, options: ReadOptions) -> FlowPairs:
    by_stem = {posixpath.splitext(name)[0].lower(): name for name in pictures.picture_names(folder.names)}
    flows = [name for name in folder.names if _FLOW_FILE.fullmatch(name)]
    # KITTI has each flow twice; flow_occ is the one with the occluded pixels.
    doubles = {name.replace("flow_occ/", "flow_noc/") for name in flows if "flow_occ/" in name}
    pairs: dict[str, _Pair] = {}
    for flow in (name for name in flows if name not in doubles):
        choices, scene = _frame_stems(flow)
        if not choices:
            raise LrdError(f"{folder.path / flow}: is flow, but not named and stored as in {_LAYOUTS}")
        found = [stems for stems in choices if all(stem.lower() in by_stem for stem in stems)]
        if not found:
            absent = next(stem for stem in choices[0] if stem.lower() not in by_stem)
            ending = ".ppm" if "img" in posixpath.basename(absent) else ".png"
            raise LrdError(f"{folder.path / absent}{ending}: no such file, though {flow} needs it")
        invalid = by_stem.get(re.sub(r"(^|/)flow(/[^/]+/frame_\d+)\.flo$", r"\1invalid\2", flow.lower()))
        # Sintel renders each scene twice, and both count. Other layouts' choices are copies.
        for number, stems in enumerate(found if "/frame_" in f"/{flow}" else found[:1]):
            frames = by_stem[stems[0].lower()], by_stem[stems[1].lower()]
            pairs[frames[0] if number else flow] = _Pair(flow, frames, scene, invalid)
    used = sorted(
        {name for pair in pairs.values() for name in (pair.flow, *pair.frames, pair.invalid) if name}
    )
    folder.picture_names = sorted({frame for pair in pairs.values() for frame in pair.frames})
    keys = divide(list(pairs), [pair.scene for pair in pairs.values()])
    return FlowPairs(
        folder.path, keys, partial(_read_pair, folder, pairs, options), content=folder.use_only(used)
    )


def _frame_stems(flow: str) -> tuple[list[tuple[str, str]], str]:
    """Where a flow file's frames may be, without their suffix, and the scene that it belongs to."""
    place, name = posixpath.split(flow)
    above, scene = posixpath.split(place)
    if match := re.fullmatch(r"(.*)(_flow|-gt)\.flo", name, re.IGNORECASE):  # Flying Chairs
        endings = ("-img0", "-img1") if match[2] == "-gt" else ("_img1", "_img2")
        stems, places, scene = [match[1] + ending for ending in endings], [place], flow
    elif match := re.fullmatch(r"(flow|frame_)(\d+)\.flo", name, re.IGNORECASE):
        is_sintel, number = match[1].endswith("_"), match[2]
        stems = [f"frame{'_' * is_sintel}{int(number) + step:0{len(number)}}" for step in (0, 1)]
        kinds = ("clean", "final") if is_sintel else ("other-data", "other-data-gray")
        places = [place, *(posixpath.join(posixpath.dirname(above), kind, scene) for kind in kinds)]
        scene = place
    elif name.lower().endswith("_10.png"):  # KITTI
        stems, scene = [name[:-7] + "_10", name[:-7] + "_11"], flow
        places = [posixpath.join(above, kind) for kind in ("image_2", "colored_0", "image_0")]
    else:
        return [], flow
    return [(posixpath.join(each, stems[0]), posixpath.join(each, stems[1])) for each in places], scene


def _read_pair(
    folder: Folder, pairs: dict[str, _Pair], options: ReadOptions, key: str
) -> tuple[list[Tensor], Tensor]:
    name, path = pairs[key].flow, folder.path / pairs[key].flow
    frames = [folder.picture(options, frame) for frame in pairs[key].frames]
    read = read_kitti if name.lower().endswith(".png") else read_flo
    flow = torch.from_numpy(read(folder.read(name), path))
    if any(frame.shape[1:] != flow.shape[1:] for frame in frames):
        raise LrdError(f"{path}: its size, {flow.shape[2]}×{flow.shape[1]}, is not its frames'")
    if invalid := pairs[key].invalid:
        unknown = read_mask(folder.read(invalid), str(folder.path / invalid))
        if unknown.shape != flow.shape[1:]:
            raise LrdError(f"{folder.path / invalid}: its size is not its flow's")
        flow = flow.masked_fill(unknown, torch.nan)
    if flow.isnan().all():
        raise LrdError(f"{path}: marks every pixel's flow as unknown")
    return frames, flow
