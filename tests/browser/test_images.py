"""Each interaction of the Images page, with what is drawn checked against the library."""

import functools
import io
import re
from pathlib import Path

import acting
import numpy as np
import pytest
import torch
from acting import printed, send_file, settle
from canvases import canvas, drag, eventually, pixels, png, point, shows
from PIL import Image, ImageDraw
from playwright.sync_api import expect

import lrd
from lrd import exploring
from lrd.rendering import Renderer, to_bytes
from uncertainty_lab.images import panels

pytestmark = pytest.mark.slow

DIGITS, SAMPLES = "mnist-inpainting", 8


@functools.cache
def prediction(task, image=None, method=None):
    model, examples = lrd.load(task, method), lrd.shipped_examples(task)
    example = examples[image or next(iter(examples))]
    return lrd.Prediction(model.predict(example.input, SAMPLES), model.task, example.input, example.truth)


def parts(p):
    return p.uncertainty.joint, p.task, Renderer.of(p)


def shows_correlation(page, title, correlations):
    predicted = np.isfinite(correlations)
    shades = (127 * (1 + np.nan_to_num(correlations))).round().astype(int)
    shows(page, title, panels.lookup_table(panels.signed_colours())[shades], predicted)


def singular_values(page):
    helps = page.locator(".pair > span").evaluate_all("labels => labels.map(label => label.title)")
    return [text.split()[1] for text in helps]


def shows_singular_values(page, gaussian):
    expected = gaussian.directions(3).singular_values

    def check():
        drawn = [float(text.replace(",", "")) for text in singular_values(page)[:3]]
        np.testing.assert_allclose(drawn, expected, rtol=0.006)

    eventually(check)


def choose(page, name):
    page.get_by_role("radio", name=name, exact=True).click()


def choose_task(page, title):
    page.get_by_role("combobox", name="Task").click()
    page.get_by_role("option", name=title).click()


def download(page, label):
    with page.expect_download() as started:
        page.get_by_role("button", name=label).click()
    return Path(started.value.path()).read_bytes()


def test_a_digit_is_picked_walked_probed_and_restored_from_its_url(page):
    page.goto(f"/?samples={SAMPLES}")
    shows_singular_values(page, prediction(DIGITS).uncertainty.joint)
    page.get_by_role("radio", name="MNIST test image 4", exact=False).first.press("ArrowRight")
    p = prediction(DIGITS, "test-0")
    g, _, renderer = parts(p)
    shows_singular_values(page, g)
    for side, sign in ((-2, "−"), (2, "+")):
        shows(page, f"Direction 2 at {sign}2 sd", renderer.prediction(exploring.walk(g, [0, side])))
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


@pytest.mark.parametrize("button", ["Reveal the best pixel", "Undo"])
def test_a_button_follows_a_click_that_it_overtook(page, button):
    p, held_back = prediction(DIGITS), []
    g, task, renderer = parts(p)

    def without_the_click(socket):
        server = socket.connect_to_server()
        socket.on_message(
            lambda m: held_back.append(m) if b"[13,19]" in m and not held_back else server.send(m)
        )

    page.route_web_socket("**/_stcore/stream", without_the_click)
    page.goto(f"/?samples={SAMPLES}&view=reveal&reveal=9_10")
    page.mouse.click(*point(page, "Truth", 13, 19))
    expect(page.get_by_text("2 revealed")).to_be_visible()  # by the live channel
    page.get_by_role("button", name=button).click()

    def given(told):
        return exploring.reveal(g, task, {pixel: p.truth[:, *pixel] for pixel in told})

    told = [(9, 10), (13, 19)]
    told = told[:1] if button == "Undo" else [*told, exploring.most_informative_pixel(given(told), task)]
    expect(page.get_by_text(f"{len(told)} revealed")).to_be_visible()
    shows(page, "LR+D: mean", renderer.prediction(given(told).mean))
    assert held_back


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
    for name, source in (("With correlations", p.uncertainty), ("Without", p.uncertainty.independent())):
        low, high = source.region_interval(exploring.region_weights(task, (4, 16, 8, 21)), 0.95)
        half = f"{(high - low) / 2:#.2g}"
        expect(page.get_by_text(f"{name}: {(low + high) / 2:.{len(half) - 2}f} ± {half}")).to_be_visible()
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
    g = exploring.reveal(g, task, {(30, 20): hint})  # for Probe too
    shows(page, "LR+D: mean", renderer.prediction(g.mean))

    choose(page, "Probe")
    settle(page)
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
    settle(page)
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
        ("huge.npz", npz(means=np.zeros((1, 2000, 2000), np.uint8)), "up to 1024×1024×3"),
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


def test_an_eye_dot_follows_the_pointer_without_a_jump(page):
    page.goto(f"/?task=face-inpainting&samples={SAMPLES}&source=upload&crop=0.5_0.5_0.5")
    send_file(page, "face.png", png(Image.linear_gradient("L").resize((200, 200))))
    dot = page.locator(".st-key-explorer_cropper b.cursor").first
    expect(dot).to_be_visible()
    settle(page)

    def centre():
        box = dot.bounding_box()
        return np.array([box["x"] + box["width"] / 2, box["y"] + box["height"] / 2])

    start = centre()
    page.mouse.move(*start)
    page.mouse.down()
    np.testing.assert_allclose(centre(), start, atol=1.5)
    page.mouse.move(*(start + 12))
    np.testing.assert_allclose(centre(), start + 12, atol=2)


def test_a_digit_is_found_on_its_sheet_when_the_desk_is_in_view(page):
    sheet = Image.new("L", (200, 240), 235)
    ImageDraw.Draw(sheet).line([(60, 60), (140, 60), (90, 190)], 30, 10)
    desk = Image.new("L", (400, 300), 70)
    desk.paste(sheet, (120, 30))
    page.goto(f"/?samples={SAMPLES}&view=reveal&source=upload")
    send_file(page, "desk.png", png(desk))
    alone = to_bytes(lrd.prepare_digit(lrd.read_picture(png(sheet))))

    def is_the_seven():
        assert np.corrcoef(pixels(page, "Truth").ravel(), alone.ravel())[0, 1] > 0.9

    eventually(is_the_seven)


def test_unknown_entries_of_an_uploaded_truth_are_left_out(page):
    rng = np.random.default_rng(0)
    means, truth = rng.normal(size=(5, 1, 12, 12)), rng.normal(size=(1, 12, 12))
    truth[0, :6] = np.nan
    content = io.BytesIO()
    np.savez(content, means=means, variances=np.ones_like(means), truth=truth)
    known = lrd.load_prediction(content.getvalue()).uncertainty.joint.marginal(slice(72, None))
    nll = -float(known.log_prob(torch.tensor(truth[0, 6:]).flatten().float()))
    page.goto("/?task=own")
    send_file(page, "gaps.npz", content.getvalue())
    expect(page.get_by_test_id("stMetricValue").first).to_have_text(f"{nll:,.0f} nats")

    choose(page, "Reveal")
    settle(page)
    page.mouse.click(*point(page, "Truth", 2, 2))
    expect(page.get_by_text("its truth is unknown")).to_be_visible()
    settle(page)
    page.mouse.click(*point(page, "Truth", 8, 2))
    expect(page).to_have_url(re.compile("reveal=8_2(&|$)"))
    expect(page.get_by_text(re.compile(r"RMS error: \d"))).to_be_visible()


@pytest.mark.parametrize("link", ["task=own", "method=ensemble&part=epistemic"])
def test_the_printed_figure_of_a_few_means_is_what_the_page_shows(page, link):
    page.goto(f"/?{link}&more=1")
    if link == "task=own":
        content = io.BytesIO()
        np.savez(content, means=np.random.default_rng(0).random((5, 1, 12, 12)))
        send_file(page, "means.npz", content.getvalue())
    expect(page.locator(".pair")).to_have_count(4)  # five means span four directions
    expect(canvas(page, "Total sd (D = 0)")).to_be_visible()
    settle(page)
    page.get_by_role("button", name="Take it away").click()
    text, colours = printed(acting.download(page, "PDF"))
    assert "Total sd (D = 0)" in text
    assert sorted(re.findall(r"= ([\d.e-]+) \(", text)) == sorted(singular_values(page))
    left = colours[:, : colours.shape[1] // 5]  # the map, without its colour bar
    assert len(np.unique(left[left[..., 1] > left[..., 0] + 40], axis=0)) > 30
