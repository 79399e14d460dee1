"""Flow in the layouts of its benchmarks, with entries that are unknown."""

import struct

import imagecodecs
import numpy as np
import pytest
import torch
from PIL import Image
from torch.testing import assert_close

import lrd
from lrd.data.examples import Examples
from lrd.tasks.opening import open_data

TASK = lrd.Task("flow", (6, 8, 8), 2)
KNOWN = np.broadcast_to(np.arange(16)[:, None] < 8, (16, 16))
FLOW = np.broadcast_to([3.0, -1.5], (16, 16, 2))
FLO = b"PIEH" + struct.pack("<ii", 16, 16) + np.where(KNOWN[..., None], FLOW, 1.7e9).astype("<f4").tobytes()
KITTI = imagecodecs.png_encode((np.dstack([FLOW * 64 + 2**15, KNOWN]) * KNOWN[..., None]).astype(np.uint16))
LAYOUTS = {
    "Middlebury": ("a/frame10.png", "a/frame11.png", "a/flow10.flo"),
    "Middlebury's zips": (
        "other-data/a/frame10.png",
        "other-data/a/frame11.png",
        "other-gt-flow/a/flow10.flo",
    ),
    "Sintel": ("t/clean/a/frame_0009.png", "t/clean/a/frame_0010.png", "t/flow/a/frame_0009.flo"),
    "KITTI 2015": ("image_2/000001_10.png", "image_2/000001_11.png", "flow_occ/000001_10.png"),
    "KITTI 2012": ("t/colored_0/000001_10.png", "t/colored_0/000001_11.png", "t/flow_noc/000001_10.png"),
}


def lay_out(folder, names):
    for name in names:
        (folder / name).parent.mkdir(parents=True, exist_ok=True)
    for name, shade in zip(names[:2], (0, 255), strict=True):
        Image.new("RGB", (16, 16), (shade,) * 3).save(folder / name)
    (folder / names[2]).write_bytes(KITTI if names[2].endswith(".png") else FLO)


@pytest.mark.parametrize("layout", LAYOUTS)
@pytest.mark.filterwarnings("error")
def test_flow_is_found_and_unknown_entries_do_not_leak_into_known_ones(tmp_path, layout):
    lay_out(tmp_path, LAYOUTS[layout])
    ((x, flow),) = sum(open_data([tmp_path], TASK).values(), Examples())
    assert_close(x.mean((1, 2)), torch.tensor([0.0, 0, 0, 1, 1, 1]))
    assert_close(flow[:, :4], torch.tensor([1.5, -0.75])[:, None, None].expand(2, 4, 8))
    assert flow[:, 4:].isnan().all()


def test_sintels_invalid_pixels_are_unknown(tmp_path):
    lay_out(tmp_path, LAYOUTS["Sintel"])
    (tmp_path / "t/invalid/a").mkdir(parents=True)
    Image.fromarray(~KNOWN.T).save(tmp_path / "t/invalid/a/frame_0009.png")
    ((_, flow),) = sum(open_data([tmp_path], TASK).values(), Examples())
    assert flow[:, :4, :4].isfinite().all() and flow[:, :, 5:].isnan().all()


@pytest.mark.parametrize(
    ("names", "message"),
    [
        (("one.png", "two.png", "truth.flo"), "truth.flo: is flow, but not named"),
        (("frame10.png", "frame12.png", "flow10.flo"), "frame11.png: no such file"),
    ],
)
def test_flow_that_cannot_be_paired_is_not_replaced_by_generated_pairs(tmp_path, names, message):
    lay_out(tmp_path, names)
    with pytest.raises(lrd.LrdError, match=message):
        open_data([tmp_path], TASK)
