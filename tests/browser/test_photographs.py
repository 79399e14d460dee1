"""Photographs on the Images page, with what is drawn checked against the library."""

import functools
import io
import os
import re
import socket

import acting
import numpy as np
import pytest
import tifffile
import torch
from acting import download, parameter, press, query, radio, send_file, settle, visit
from canvases import canvas, drag, eventually, pixels, png, point
from PIL import Image
from playwright.sync_api import expect
from serving import served

import lrd
from lrd import exploring
from lrd.rendering import to_bytes
from uncertainty_lab.images import catalogue

pytestmark = pytest.mark.slow

COLOURS, REPAIR, UNPAINTED = "The model's colours", "The model's repair", "Your picture"


@functools.cache
def landing():
    """The first photograph, and its prediction as the page makes it."""
    example = next(iter(lrd.shipped_examples("photo-colorization").values()))
    return example, lrd.load("photo-colorization").predict(example.input, max_pixels=catalogue.PHOTO_PIXELS)


@pytest.fixture(scope="module")
def trunk():
    try:
        lrd.load("photo-inpainting").networks[0].load_trunk()
    except lrd.LrdError as error:
        (pytest.fail if os.environ.get("CI") else pytest.skip)(str(error))


def difference(drawn, image):
    """The mean difference in levels of 255, at a size where neither compression nor sharpness counts."""
    small = (Image.fromarray(np.uint8(each)).resize((48, 32), Image.BOX) for each in (drawn, to_bytes(image)))
    return np.abs(np.subtract(*map(np.float32, small))).mean()


def shows(page, title, image, unlike=None):
    def check():
        assert difference(pixels(page, title), image) < 1.2

    assert unlike is None or difference(to_bytes(unlike), image) > 2.4
    eventually(check)


def test_the_page_opens_on_a_large_photograph_with_its_alternatives(page):
    _, u = landing()
    mean, moved = u.full_size(), u.full_size(exploring.walk(u.joint, [-2]))
    page.goto("/")
    shows(page, COLOURS, mean)
    assert canvas(page, COLOURS).bounding_box()["width"] > 480
    expect(canvas(page, COLOURS)).to_be_in_viewport(ratio=1)
    assert page.get_by_role("radiogroup", name="Image").get_by_role("radio").count() > 12
    shows(page, "Direction 1 at −2 sd", moved, unlike=mean)
    canvas(page, "Direction 1 at −2 sd").hover()
    shows(page, COLOURS, moved)
    page.mouse.move(0, 0)
    shows(page, COLOURS, mean)

    radio(page, "Walk").click()
    page.get_by_role("slider", name="along direction 2").fill("3")
    shows(page, "Prediction", u.full_size(exploring.walk(u.joint, [0, 3])), unlike=mean)

    radio(page, "Probe").click()
    page.mouse.click(*point(page, "Mean", 200, 300))
    row, column = map(int, parameter(page, "pixel").split("_"))
    scale = u.task.mask.shape[1] / pixels(page, "Mean").shape[1]
    assert (row, column) == pytest.approx((200 * scale, 300 * scale), abs=3)
    sd = u.joint.stddev[exploring.pixel_entries(u.task, (row, column))[0]]
    expect(page.get_by_text(f"has sd {sd:#.2g}")).to_be_visible()


def test_a_colour_hint_spreads_and_is_saved_at_full_size(page):
    example, u = landing()
    visit(page, "/")
    press(page, "Give a colour hint")
    page.get_by_role("button", name="Red", exact=True).or_(radio(page, "Red")).click()
    settle(page)
    page.mouse.click(*point(page, "LR+D: mean", 200, 300))
    row, column, *colour = map(float, parameter(page, "reveal").split("_"))
    assert colour[0] > max(colour[1:])
    hinted = u.full_size(exploring.reveal(u.joint, u.task, {(int(row), int(column)): colour}).mean)
    shows(page, "LR+D: mean", hinted, unlike=u.full_size())
    shows(page, "Diagonal: mean", u.full_size())

    radio(page, "Overview").click()
    shows(page, COLOURS, hinted)
    expect(page.locator(".alternatives b.revealed")).to_have_count(1)
    settle(page)
    press(page, "Take it away")
    saved = np.array(Image.open(download(page, "Full-size picture")))
    assert saved.shape[:2] == example.input.shape[1:]
    np.testing.assert_allclose(saved, to_bytes(hinted).astype(int), atol=2)
    assert download(page, "PDF").read_bytes().startswith(b"%PDF")


def test_a_phones_photograph_is_painted_on_and_repaired_at_its_own_size(page, trunk):
    photograph = Image.fromarray(to_bytes(landing()[0].truth)).resize((1500, 1000))
    content = io.BytesIO()
    photograph.save(content, "HEIF", quality=80)
    original = to_bytes(lrd.read_picture(content.getvalue()))
    visit(page, "/?task=photo-inpainting&source=upload&samples=4")
    send_file(page, "IMG_0001.HEIC", content.getvalue())
    parameter(page, "file")
    settle(page)
    shows(page, UNPAINTED, landing()[0].truth)
    height, width = pixels(page, UNPAINTED).shape[:2]
    drag(page, UNPAINTED, (height // 5, width // 5), (height // 5, width // 2))
    assert re.fullmatch(r"25_(199|20\d)_13\d(_\d+_\d+)+", parameter(page, "strokes"))
    settle(page)
    seen = pixels(page, "Input")
    assert np.abs(seen[len(seen) // 5, seen.shape[1] // 3] - 128).max() < 5

    press(page, "Take it away")
    changed = (np.array(Image.open(download(page, "Full-size picture"))) != original).any(-1)
    rows, columns = changed.nonzero()
    assert (rows.min(), rows.max(), columns.min(), columns.max()) == pytest.approx(
        (162, 238, 262, 788), abs=8
    )

    page.go_back()
    settle(page)
    assert "strokes" not in query(page)


def test_a_deep_scan_comes_back_with_its_own_values_and_resolution(page, trunk):
    stored, content = np.int16(landing()[0].input[0].numpy() * 4095 - 1000), io.BytesIO()
    tifffile.imwrite(content, stored, resolution=(600, 600))
    visit(page, "/?task=photo-inpainting&source=upload&samples=4")
    send_file(page, "scan.tif", content.getvalue())
    parameter(page, "file")
    settle(page)
    expect(page.get_by_role("spinbutton", name="White level")).to_be_visible()
    drag(page, UNPAINTED, (100, 100), (150, 300))
    assert pixels(page, REPAIR).max() > 200
    settle(page)

    press(page, "Take it away")
    saved = Image.open(download(page, "Full-size picture"))
    assert (saved.format, saved.info["dpi"]) == ("TIFF", (600, 600))
    assert 0 < (np.array(saved) != stored).mean() < 0.06


def test_a_large_prediction_of_ones_own_is_shown_with_its_input(page):
    ramp = torch.linspace(0, 1, 1024).expand(1024, -1)
    means = torch.stack([ramp, ramp.T, (ramp + ramp.T) / 2])[:, None]
    content = io.BytesIO()
    np.savez(content, means=means.numpy(), input=ramp.flip(1).numpy())
    visit(page, "/?task=own")
    send_file(page, "large.npz", content.getvalue())
    shows(page, "Mean", means.mean(0))
    shows(page, "Input", ramp.flip(1)[None])
    for view, title in (("Probe", "Correlation"), ("Reveal", "LR+D: sd"), ("Sample", "Diagonal 4")):
        radio(page, view).click()
        expect(canvas(page, title)).to_be_visible()


def test_strokes_at_a_persons_pace_all_remain_with_their_picture(page, trunk):
    visit(page, "/?task=photo-inpainting&samples=2&rank=4")
    box = canvas(page, REPAIR).bounding_box()
    for share in (0.15, 0.3, 0.45, 0.6, 0.75):
        x = box["x"] + share * box["width"]
        acting.drag(page, (x, box["y"] + 40), (x, box["y"] + 90))
        page.wait_for_timeout(400)

    def starts():
        return [
            [int(n) for n in stroke.split("_")[1:3]] for stroke in query(page).get("strokes", "").split("~")
        ]

    page.wait_for_url(re.compile(r"strokes=([\d_]+(~|%7E)){4}"))
    top = 40_000 / box["width"]
    np.testing.assert_allclose(starts(), [[x, top] for x in (150, 300, 450, 600, 750)], atol=4)
    for tile in ("Upload", "Upload", "A coffee van", "A jetty on a lake"):
        radio(page, tile).click()
        settle(page)
        assert ("strokes" in query(page)) == (tile != "A coffee van")
    press(page, "Undo")
    settle(page)
    assert len(starts()) == 4


def test_hints_low_on_an_upright_upload_outlast_a_reload_and_belong_to_their_file(page, trunk):
    upright = png(landing()[0].truth.transpose(1, 2))
    visit(page, "/?task=photo-colorization&source=upload&samples=2&rank=4&view=reveal")
    send_file(page, "upright.png", upright)
    parameter(page, "file")
    settle(page)
    assert page.locator(".explorer figcaption").evaluate_all(
        "all => all.every(c => c.scrollWidth <= c.clientWidth)"
    )
    page.mouse.click(*point(page, "LR+D: mean", 0.95 * len(pixels(page, "LR+D: mean")), 100))
    hint = parameter(page, "reveal")
    page.reload()
    expect(page.get_by_text("Your edits are kept")).to_be_visible()
    for name, content in (
        ("upright.png", upright),
        ("other.png", png(landing()[0].truth)),
        ("again.png", upright),
    ):
        before = parameter(page, "file")
        send_file(page, name, content)
        page.wait_for_function(
            "old => !location.search.includes(old)", arg="no file" if name == "upright.png" else before
        )
        expect(page.get_by_text("1 revealed")).to_have_count(int(content == upright))
        settle(page)
        assert query(page).get("reveal") == (hint if content == upright else None)


def test_a_motion_is_measured_in_the_frames_own_pixels(page, trunk):
    scene = Image.fromarray(to_bytes(lrd.shipped_examples("photo-colorization")["market"].truth)).resize(
        (2040, 1333)
    )
    visit(page, "/?task=photo-flow&source=upload&samples=2&rank=4&view=measure&pixel_size=0.5&unit=mm")
    for slot, left in enumerate((40, 0)):
        content = io.BytesIO()
        scene.crop((left, 0, left + 2000, 1333)).save(content, "JPEG", quality=95)
        send_file(page, f"frame{slot}.jpg", content.getvalue(), slot)
        expect(page.get_by_text(f"frame{slot}.jpg")).to_be_visible()
        settle(page)
    expect(page.get_by_text("2,000×1,333")).to_be_visible()
    text = page.get_by_text("With correlations:").inner_text()
    assert float(re.search(r"With correlations: ([\d.]+)", text)[1]) == pytest.approx(40, abs=1)
    ends = re.search(r"([\d.]+) to ([\d.]+) mm", page.get_by_text("With your pixel size").inner_text())
    assert (float(ends[1]) + float(ends[2])) / 2 == pytest.approx(20, abs=0.5)


def test_a_download_of_the_trunk_that_hangs_can_be_cancelled_and_retried(page, monkeypatch, tmp_path):
    with socket.create_server(("127.0.0.1", 0)) as silent:  # it takes connections, and never answers
        for name in ("LRD_TRUNK", "HF_HUB_OFFLINE"):
            monkeypatch.delenv(name, raising=False)
        monkeypatch.setenv("HF_ENDPOINT", f"http://127.0.0.1:{silent.getsockname()[1]}")
        monkeypatch.setenv("HF_HUB_CACHE", str(tmp_path))
        monkeypatch.setenv("HF_HUB_ETAG_TIMEOUT", "250")
        with served() as server, page.context.new_page() as tab:
            tab.goto(f"{server.url}/?task=photo-inpainting&samples=2&rank=2&strokes=25_100_100_200_200")
            press(tab, "Cancel")
            expect(tab.get_by_text("a rougher repair")).to_be_visible()
            radio(tab, "Walk").click()
            expect(canvas(tab, "Prediction")).to_be_visible()
            press(tab, "Retry")
            expect(tab.get_by_role("button", name="Cancel")).to_be_visible()
