"""Each interaction of the Images page, with what is drawn checked against the library."""

import base64
import functools
import io
import re
import time
from pathlib import Path

import numpy as np
import pytest
import torch
from PIL import Image, ImageDraw
from playwright.sync_api import expect

import lrd
from lrd import exploring
from lrd.rendering import Renderer, to_bytes
from uncertainty_lab.images import panels

DIGITS, SAMPLES = "mnist-inpainting", 8
READ_CANVAS = """canvas => {
    const { data, width, height } = canvas.getContext("2d").getImageData(0, 0, canvas.width, canvas.height);
    return [height, width, btoa(Array.from(data, byte => String.fromCharCode(byte)).join(""))];
}"""


@functools.cache
def prediction(task, image=None, method=None):
    model, examples = lrd.load(task, method), lrd.shipped_examples(task)
    example = examples[image or next(iter(examples))]
    return lrd.Prediction(model.predict(example.input, SAMPLES), model.task, example.input, example.truth)


def parts(p):
    return p.uncertainty.joint, p.task, Renderer.of(p)


def eventually(check):
    deadline = time.monotonic() + 60
    while True:
        try:
            return check()
        except AssertionError:
            if time.monotonic() > deadline:
                raise
            time.sleep(0.05)


def canvas(page, title):
    return page.locator(f'canvas[aria-label="{title}"]').first


def pixels(page, title):
    height, width, data = canvas(page, title).evaluate(READ_CANVAS)
    return np.frombuffer(base64.b64decode(data), np.uint8).reshape(height, width, 4)[..., :3].astype(int)


def shows(page, title, expected, where=...):
    eventually(lambda: np.testing.assert_allclose(pixels(page, title)[where], expected[where], atol=3))


def shows_correlation(page, title, correlations):
    predicted = np.isfinite(correlations)
    shades = (127 * (1 + np.nan_to_num(correlations))).round().astype(int)
    shows(page, title, panels.lookup_table(panels.signed_colours())[shades], predicted)


def shows_singular_values(page, gaussian):
    labels = page.locator(".st-key-explorer_directions .textpoint text")
    expected = gaussian.directions(3).singular_values

    def check():
        drawn = [float(text.split()[1].replace(",", "")) for text in labels.all_text_contents()[:3]]
        np.testing.assert_allclose(drawn, expected, rtol=0.006)

    eventually(check)


def point(page, title, row, column):
    canvas(page, title).scroll_into_view_if_needed()
    box, (height, width) = canvas(page, title).bounding_box(), pixels(page, title).shape[:2]
    return box["x"] + box["width"] * (column + 0.5) / width, box["y"] + box["height"] * (row + 0.5) / height


def drag(page, title, *pixels):
    points = [point(page, title, *pixel) for pixel in pixels]
    page.mouse.move(*points[0])
    page.mouse.down()
    for x, y in points[1:]:
        page.mouse.move(x, y, steps=2)
    page.mouse.up()


def settle(page):
    expect(page.get_by_test_id("stApp")).to_have_attribute("data-test-script-state", "notRunning")


def choose(page, name):
    page.get_by_role("radio", name=name, exact=True).click()


def choose_task(page, title):
    page.get_by_role("combobox", name="Task").click()
    page.get_by_role("option", name=title).click()


def send_file(page, name, content, slot=0):
    file = {"name": name, "mimeType": "application/octet-stream", "buffer": content}
    page.locator("input[type=file]").nth(slot).set_input_files(file)


def png(image):
    content = io.BytesIO()
    (image if isinstance(image, Image.Image) else Image.fromarray(to_bytes(image))).save(content, "PNG")
    return content.getvalue()


def download(page, label):
    with page.expect_download() as started:
        page.get_by_role("button", name=label).click()
    return Path(started.value.path()).read_bytes()


def test_a_digit_is_picked_walked_probed_and_restored_from_its_url(page):
    page.goto(f"/?samples={SAMPLES}")
    shows_singular_values(page, prediction(DIGITS).uncertainty.joint)
    expect(page.locator(".st-key-explorer_directions")).to_be_in_viewport(ratio=1)
    page.get_by_role("radio", name="MNIST test image 4", exact=False).first.press("ArrowRight")
    p = prediction(DIGITS, "test-0")
    g, _, renderer = parts(p)
    shows_singular_values(page, g)
    choose(page, "Epistemic")
    shows_singular_values(page, p.uncertainty.epistemic)
    page.go_back()
    shows_singular_values(page, g)

    choose(page, "Walk")
    page.get_by_role("slider", name="along direction 1", exact=False).first.press("End")
    page.get_by_role("slider", name="along direction 3").fill("-1.5")
    walked = renderer.prediction(exploring.walk(g, [3, 0, -1.5]))
    shows(page, "Prediction", walked)
    expect(page).to_have_url(re.compile("walk=3_0_-1.5"))
    page.reload()
    shows(page, "Prediction", walked)
    page.get_by_role("button", name="Play direction 2").click()
    expect(page.get_by_role("slider", name="along direction 2")).not_to_have_value("0")
    page.get_by_role("button", name="Back to the mean").click()
    shows(page, "Prediction", renderer.prediction(g.mean))

    choose(page, "Probe")
    page.mouse.move(*point(page, "Mean", 9, 12))
    shows_correlation(page, "Correlation", renderer.maps(g.correlation_row(9 * 28 + 12))[0])
    for key in ("ArrowDown", "Shift+ArrowRight", "Enter"):
        page.get_by_role("application").press(key)
    shows_correlation(page, "Correlation", renderer.maps(g.correlation_row(10 * 28 + 17))[0])
    alone = g.independent().correlation_row(10 * 28 + 17)
    shows_correlation(page, "In a diagonal model", renderer.maps(alone)[0])
    expect(page).to_have_url(re.compile("pixel=10_17"))


def test_a_digit_is_revealed_sampled_measured_compared_and_taken_away(page):
    p = prediction(DIGITS)
    g, task, renderer = parts(p)

    def shows_revealed(*told):
        values = {pixel: p.truth[:, pixel[0], pixel[1]] for pixel in told}
        for name, before in (("Diagonal", g.independent()), ("LR+D", g)):
            after = exploring.reveal(before, task, values)
            shows(page, f"{name}: mean", renderer.prediction(after.mean))
        return after

    page.goto(f"/?samples={SAMPLES}&view=reveal")
    for position in [point(page, "Truth", *pixel) for pixel in ((25, 5), (9, 10), (13, 19))]:
        page.mouse.click(*position)
    after = shows_revealed((9, 10), (13, 19))
    page.get_by_role("button", name="Reveal the best pixel").click()
    shows_revealed((9, 10), (13, 19), exploring.most_informative_pixel(after, task))
    page.get_by_role("button", name="Undo").click()
    shows_revealed((9, 10), (13, 19))
    page.get_by_role("button", name="Reset").click()
    shows_revealed()

    choose(page, "Sample")
    page.get_by_role("button", name="Draw again").click()
    for name, source in (("LR+D", g), ("Diagonal", g.independent())):
        shows(
            page, f"{name} 2", renderer.prediction(source.sample((8,), torch.Generator().manual_seed(1))[1])
        )

    choose(page, "Measure")
    drag(page, "Mean", (15, 20), (4, 8))
    for name, source in (("With correlations", g), ("Without", g.independent())):
        mean = exploring.region_mean(source, task, (4, 16, 8, 21))
        half = f"{1.959964 * mean.stddev:#.2g}"
        expect(page.get_by_text(f"{name}: {mean.mean:.{len(half) - 2}f} ± {half}")).to_be_visible()
    expect(page.get_by_text("held-out images")).to_be_visible()

    choose(page, "Compare")
    total = panels.number(float(p.uncertainty.epistemic.variance.sum()))
    expect(page.get_by_text(f"Epistemic: total variance {total}")).to_be_visible()
    marker = page.locator(".st-key-explorer_novelty .js-plotly-plot")
    assert marker.evaluate("plot => plot.layout.shapes[0].x0") == pytest.approx(float(g.entropy()), abs=0.1)
    choose(page, "Two methods")
    total = panels.number(float(prediction(DIGITS, method="svi").uncertainty.joint.variance.sum()))
    expect(page.get_by_text(f"SVI: total variance {total}")).to_be_visible()

    settle(page)
    page.get_by_role("button", name="Take it away").click()
    saved = lrd.load_prediction(download(page, "Distribution"))
    torch.testing.assert_close(saved.uncertainty.joint.variance, g.variance)
    assert download(page, "PDF").startswith(b"%PDF")


def test_a_digit_is_drawn_or_uploaded_and_a_bad_file_loses_nothing(page):
    page.goto(f"/?samples={SAMPLES}&view=reveal&source=draw")
    drag(page, "Draw a whole digit", (30, 40), (30, 150), (190, 80))
    drawn = torch.from_numpy(pixels(page, "Draw a whole digit")).permute(2, 0, 1) / 255
    shows(page, "Truth", to_bytes(lrd.prepare_digit(drawn)))
    expect(page).to_have_url(re.compile("drawing="))
    page.reload()
    shows(page, "Truth", to_bytes(lrd.prepare_digit(drawn)))

    choose(page, "Upload")
    paper = Image.new("RGB", (300, 200), "white")
    ImageDraw.Draw(paper).ellipse((20, 20, 110, 170), outline="navy", width=12)
    send_file(page, "zero.png", png(paper))
    zero = to_bytes(lrd.prepare_digit(lrd.read_picture(png(paper))))
    shows(page, "Truth", zero)
    send_file(page, "**notes**.png", b"not a picture")
    expect(page.get_by_test_id("stAlert")).to_contain_text("**notes**.png: not a picture")
    settle(page)
    shows(page, "Truth", zero)


def test_a_photograph_is_cropped_probed_by_channel_and_told_a_colour(page):
    model, examples = (
        lrd.load("flower-colorization"),
        list(lrd.shipped_examples("flower-colorization").values()),
    )
    page.goto(f"/?task=flower-colorization&samples={SAMPLES}&view=reveal&source=upload")
    send_file(page, "two.png", png(torch.cat([examples[1].truth, examples[2].truth], -1)))
    drag(page, "Drag to crop", (32, 64), (32, 126))
    shows(page, "Truth", to_bytes(examples[2].truth))
    x = examples[2].input
    g, task, renderer = parts(lrd.Prediction(model.predict(x, SAMPLES), model.task, x))

    page.get_by_text("Choose the colour").click()
    expect(page.get_by_test_id("stColorPicker")).to_be_visible()
    settle(page)
    page.mouse.click(*point(page, "Truth", 30, 20))
    hint = exploring.with_brightness(torch.tensor([0x3B, 0x6F, 0xE0]) / 255, x[0, 30, 20])
    shows(page, "LR+D: mean", renderer.prediction(exploring.reveal(g, task, {(30, 20): hint}).mean))

    choose(page, "Probe")
    choose(page, "Blue")
    expect(page).to_have_url(re.compile("channel=2"))
    page.mouse.move(*point(page, "Mean", 40, 25))
    maps = renderer.maps(g.correlation_row(exploring.pixel_entries(task, (40, 25))[2]))
    for name, correlations in zip(("red", "green", "blue"), maps, strict=True):
        shows_correlation(page, f"Correlation with {name}", correlations)


def test_flow_is_walked_on_its_wheel_on_a_phone_and_takes_two_frames(page):
    page.set_viewport_size({"width": 390, "height": 844})
    page.goto(f"/?task=optical-flow&samples={SAMPLES}&view=walk&walk=-2_1")
    g, _, renderer = parts(prediction("optical-flow"))

    def shows_flow(values):  # the wheel has a seam at rightward motion, where rounding picks a side
        away = np.abs(renderer.maps(values)[1]) > 1e-3
        shows(page, "Prediction", renderer.prediction(values), away)

    shows_flow(exploring.walk(g, [-2, 1]))
    assert page.get_by_test_id("stMain").evaluate("main => main.scrollWidth <= main.clientWidth")
    choose(page, "Upload")
    other = prediction("optical-flow", "scene-2")
    send_file(page, "a.png", png(other.input[:3]))
    expect(page.get_by_text("a.png")).to_be_visible()
    send_file(page, "b.png", png(other.input[3:, :40]), 1)
    expect(page.get_by_test_id("stAlert")).to_contain_text("64×64 and 64×40")
    send_file(page, "c.png", png(other.input[3:]), 1)
    g, _, renderer = parts(lrd.Prediction(other.uncertainty, other.task, other.input))
    shows_flow(g.mean)


def test_anyones_ensemble_is_explored_in_every_view(page):
    def npz(**arrays):
        content = io.BytesIO()
        np.savez(content, **arrays)
        return content.getvalue()

    means = np.random.default_rng(0).uniform(0, 255, (6, 20, 30, 3)).astype(np.float32)
    g = lrd.load_prediction(npz(means=means)).uncertainty.joint
    page.goto(f"/?samples={SAMPLES}")
    choose_task(page, "Bring your own model")
    send_file(page, "mine.npz", npz(means=means))
    shows_singular_values(page, g)
    for name, content, cause in (
        ("wrong.npz", npz(mean=means), "it holds mean"),
        ("huge.npz", npz(means=np.zeros((2, 600, 600), np.uint8)), "up to 256×256×3"),
    ):
        send_file(page, name, content)
        expect(page.get_by_test_id("stAlert")).to_contain_text(cause)
        shows_singular_values(page, g)
    for view, title in (
        ("Walk", "Prediction"),
        ("Probe", "Mean"),
        ("Reveal", "LR+D: mean"),
        ("Measure", "Mean"),
    ):
        choose(page, view)
        expect(page.locator(f".st-key-explorer_view_{view.lower()}")).to_be_visible()
        shows(page, title, to_bytes(torch.from_numpy(means.mean(0)).permute(2, 0, 1) / 255))
    for view, title in (("Sample", "Diagonal 8"), ("Compare", "sd")):
        choose(page, view)
        expect(canvas(page, title)).to_be_visible()

    choose(page, "Overview")
    send_file(page, "saved.safetensors", prediction("face-inpainting").to_bytes())
    shows_singular_values(page, prediction("face-inpainting").uncertainty.joint)
    page.get_by_role("link", name="Learn").click()
    page.get_by_role("slider", name="Correlation of x and y").press("Home")
    expect(page.get_by_text("The sd of x − y is 2.00")).to_be_visible()
    page.get_by_role("link", name="Images").click()
    shows_singular_values(page, prediction("face-inpainting").uncertainty.joint)
