"""The Images page without a browser: every view, its exported script, and its URL."""

import functools
import re
import runpy
from urllib.parse import parse_qsl, urlsplit

import numpy as np
import pytest
import torch
from visiting import keyed, opened, state_of

import lrd
from uncertainty_lab.images import catalogue, precompute, subjects, views
from uncertainty_lab.images.predicting import Inference
from uncertainty_lab.images.scene import Scene
from uncertainty_lab.images.state import ImagesState
from uncertainty_lab.images.subjects import Subject
from uncertainty_lab.images.views import reveal
from uncertainty_lab.runtime import cache
from uncertainty_lab.ui import url


def visit(**parameters):
    return checked(opened("images", **parameters))


def checked(app):
    assert [error.value for error in [*app.exception, *app.error]] == []
    return app


def choose(app, name, value):
    return checked(keyed(app, f"explorer_{name}").set_value(value).run())


def exported(app, tmp_path):
    script = tmp_path / "view.py"
    script.write_text(app.code[1].value)
    return runpy.run_path(str(script))


def test_the_first_screen_scores_a_live_prediction():
    model, example = lrd.load("mnist-inpainting"), lrd.shipped_examples("mnist-inpainting")["test-18"]
    g = model.predict(example.input, samples=8, rank=4, seed=3).aleatoric
    app = visit(image="test-18", samples=8, rank=4, seed=3, part="aleatoric")
    nll = [-float(d.log_prob(model.task.select(example.truth))) for d in (g, g.independent())]
    shown = [text.replace("−", "-") for text in (app.metric[0].value, app.metric[0].delta)]
    assert shown == [f"{nll[0]:,.0f} nats", f"diagonal only: {nll[1]:,.0f} nats"]
    assert any("negative NLL is normal" in caption.value for caption in app.caption)
    app = choose(choose(app, "part", "epistemic"), "rank", 64)
    assert any("covariance is singular" in caption.value for caption in app.caption)


@pytest.mark.slow
@pytest.mark.parametrize(
    "task", ["mnist-inpainting", "face-inpainting", "flower-colorization", "optical-flow", "sea-temperature"]
)
def test_every_view_draws_and_its_script_runs(task, tmp_path):
    app = visit(
        task=task, samples=2, rank=8, walk="1_-2", reveal="0_0~22_20~10_10", box="0_30_0_30", channel=1
    )
    model, example = lrd.load(task), next(iter(lrd.shipped_examples(task).values()))
    expected = model.predict(example.input, samples=2, rank=8).joint.variance
    for view in catalogue.VIEWS:
        names = exported(choose(app, "view", view), tmp_path)
        np.testing.assert_allclose(names["u"].joint.variance, expected)
        assert (names["g"].variance.sum() < expected.sum()) == (view not in views.PRIOR)


@pytest.mark.slow
@pytest.mark.parametrize("task", ["photo-colorization", "photo-inpainting", "photo-flow"])
def test_every_view_draws_a_photograph_and_its_script_runs(task, tmp_path):
    app = visit(task=task, samples=2, rank=4, walk="1_-2", reveal="0_0~100_120", box="0_30_0_30", pixel="0_0")
    first = exported(app, tmp_path)["g"]
    assert first.rank == 4 and first.size <= 3.1 * catalogue.PHOTO_PIXELS
    for view in catalogue.VIEWS[1:]:
        assert exported(choose(app, "view", view), tmp_path)["g"].size == first.size


@pytest.mark.slow
def test_measure_gives_the_area_of_nuclei_and_every_views_script_runs(tmp_path):
    app = visit(task="nuclei-segmentation", samples=2, rank=8, walk="1_-2", view="reveal", level=0.9)
    low, high = exported(app, tmp_path)["u"].area_interval(0.9)
    assert [app.metric[0].value, app.metric[1].label] == [f"{low:,.0f} to {high:,.0f}", "Dice"]
    assert "90%" in app.metric[0].label
    for view in ("walk", "probe", "sample", "compare", "measure"):
        assert exported(choose(app, "view", view), tmp_path)["g"].size == 256 * 256
    assert any(f"With correlations: {low:,.0f} to {high:,.0f} pixels" in text.value for text in app.markdown)


@pytest.mark.slow
@pytest.mark.parametrize(
    "settings", [{"rank": 0}, {"part": "epistemic"}, {"part": "epistemic", "samples": 1}]
)
def test_a_mask_with_few_directions_or_none_is_drawn(settings, tmp_path):
    app = visit(**{"task": "nuclei-segmentation", "samples": 2, "more": 1} | settings)
    assert exported(choose(app, "view", "walk"), tmp_path)["g"].size == 256 * 256


def test_without_the_trunk_the_gallery_works_and_painting_says_what_is_missing(monkeypatch, tmp_path):
    monkeypatch.setenv("LRD_TRUNK", str(tmp_path))
    cache.clear()
    app = opened("images", task="photo-inpainting", samples=2, rank=2, strokes="25_100_100_200_200")
    assert "dinov2" in app.warning[0].value and "a rougher repair" in app.warning[0].value
    assert app.metric[0].value.endswith("nats")


@pytest.mark.parametrize("pixels", [None, "1_2", [[1]], [[1.5, 2]], [["1", "2"]], [[1, 2, 3]]])
def test_reveals_live_answer_refuses_what_is_not_a_list_of_pixels(pixels):
    model, example = lrd.load("mnist-inpainting"), lrd.shipped_examples("mnist-inpainting")["test-4"]
    scene = Scene(Subject("test-4", model.task, example.input, example.truth), ImagesState(samples=2))
    with pytest.raises(ValueError, match="rows and columns"):
        reveal.answer(scene, {"pixels": pixels})
    many = [[row, column] for row in range(-1, 28) for column in range(28)]
    assert len(reveal.answer(scene, {"pixels": many})["marks"]) == catalogue.MAX_REVEALED
    assert scene.state.reveal == ()


@pytest.mark.slow
@pytest.mark.parametrize(
    "settings",
    [
        {"rank": 0},
        {"rank": 0, "part": "epistemic"},
        {"samples": 1, "part": "epistemic"},
        {"samples": 2, "rank": "all", "part": "epistemic", "compare": "ranks", "other_rank": 0},
        {"samples": 2, "method": "svi", "compare": "methods", "noise": False},
    ],
)
def test_the_corners_of_the_controls_give_a_result(settings, tmp_path):
    app = visit(reveal="5_5~6_6~7_7_0.5", walk="1_1_1", **settings)
    for view in catalogue.VIEWS:
        assert exported(choose(app, "view", view), tmp_path)["g"].size == 560


@pytest.mark.slow
def test_a_change_of_view_part_or_rank_never_reruns_the_network(monkeypatch):
    runs, predict = [], lrd.Model.predict
    monkeypatch.setattr(
        lrd.Model, "predict", lambda *given, **more: runs.append(1) or predict(*given, **more)
    )
    cache.clear()
    app = visit(samples=4)
    for name, values in (("part", catalogue.PARTS), ("view", catalogue.VIEWS), ("rank", (2, "all"))):
        for value in values:
            choose(app, name, value)
    assert len(runs) == 1
    choose(app, "samples", 2)
    assert len(runs) == 2


@pytest.mark.slow
@pytest.mark.parametrize("task", ["mnist-inpainting", "photo-flow", "nuclei-segmentation"])
def test_a_prepared_picture_opens_without_its_network_or_its_factor(task, monkeypatch):
    name = list(subjects.gallery(task))[1]
    expected = [metric.value for metric in visit(task=task, image=name).metric]
    cache.clear()
    with monkeypatch.context() as one_picture:
        examples = {name: subjects.gallery(task)[name]}
        one_picture.setattr(lrd, "shipped_models", lambda: [task])
        one_picture.setattr(subjects, "gallery", functools.cache(lambda _: examples))
        precompute.gallery()
    for method in ("_predict", "truncated"):
        monkeypatch.setattr(Inference, method, None)
    assert [metric.value for metric in visit(task=task, image=name).metric] == expected


def test_an_uploads_truncations_are_cached_by_its_content():
    g = lrd.load("mnist-inpainting").predict(torch.zeros(1, 28, 28), samples=2, rank=None)
    task = lrd.load("mnist-inpainting").task
    first, again, other = (
        Scene(Subject(key, task, None, None, uploaded=g), ImagesState(task="own", rank=2)).gaussian
        for key in "aab"
    )
    assert first is again and first is not other
    np.testing.assert_allclose(first.variance, g.joint.variance, rtol=1e-4)


def test_the_link_restores_the_view_and_every_control_has_help():
    app = visit(samples=4, view="reveal")
    checked(next(button for button in app.button if "best pixel" in button.label).click().run())
    restored = visit(**dict(parse_qsl(urlsplit(app.code[0].value).query)))
    assert len(state_of(restored, ImagesState).reveal) == 1
    assert restored.code[1].value == app.code[1].value
    restored.query_params.clear()  # as in a message sent just before the address bar changed
    assert restored.run().code[1].value == app.code[1].value
    for view in catalogue.VIEWS:
        choose(app, "view", view)
        kinds = ("button", "selectbox", "select_slider", "number_input", "toggle", "button_group")
        assert [control.label for kind in kinds for control in app.get(kind) if not control.proto.help] == []


def test_a_state_survives_the_url():
    state = ImagesState(
        drawing=bytes(range(196)) * 4,
        rank="all",
        strokes=((25, 0, 1000), (5, 1, 2, 3, 4)),
        walk=(0.5, -3.0),
        reveal=((1, 2), (3, 4, 0.25)),
        noise=False,
    )
    restored, link = ImagesState(), url.Link(state.parameters())
    restored.read(link)
    assert (restored, link.notices) == (state, [])
    assert ImagesState().parameters() == {}


def test_a_url_edited_by_hand_falls_back_and_says_which_parameter():
    bad = {"task": "../x", "samples": "99999", "seed": "-1", "walk": "nan", "box": "1_2", "drawing": "é"}
    bad["strokes"] = "25_1_2_3"
    state = ImagesState()
    state.read(url.Link(bad))
    assert state == ImagesState()
    app = visit(**bad, image="nothing", view="probe", pixel="27_900", channel=2)
    assert all(name in app.info[0].value for name in bad)


def test_the_overviews_nll_is_that_of_the_models_best_distribution():
    model, example = lrd.load("mnist-inpainting"), lrd.shipped_examples("mnist-inpainting")["test-18"]
    u, truth = model.predict(example.input, samples=4), model.task.select(example.truth)
    nll = [-float(d.log_prob(truth)) for d in (u.distribution, u.independent().distribution, u.joint)]
    metric = visit(image="test-18", samples=4).metric[0]
    shown = [float(re.sub(r"[^\d-]", "", text.replace("−", "-"))) for text in (metric.value, metric.delta)]
    assert shown == pytest.approx(nll[:2], abs=0.6) and abs(nll[0] - nll[2]) > 2


@pytest.mark.slow
def test_a_photograph_is_probed_sampled_measured_and_revealed_without_its_full_factor(monkeypatch):
    cache.clear()
    app = visit(task="photo-colorization", samples=2, rank=4)
    monkeypatch.setattr(Inference, "truncated", None)
    for view in ("probe", "sample", "measure", "reveal"):
        choose(app, "view", view)
    checked(next(button for button in app.button if "best pixel" in button.label).click().run())
    assert len(state_of(app, ImagesState).reveal) == 1


def test_a_second_value_on_a_pixel_replaces_the_first():
    task, four = lrd.load("mnist-inpainting").task, lrd.shipped_examples("mnist-inpainting")["test-4"]
    scene = Scene(Subject("test-4", task, four.input, four.truth), ImagesState(samples=2, choose=True))
    for value in (0.2, 0.9, 0.9):
        scene.state.values = (value,)
        reveal._add_pixels(scene, [[5, 6]])
    assert scene.revealed() == {(5, 6): (0.9,)} and len(scene.state.reveal) == 2


def test_a_box_without_a_hole_is_not_given_another_regions_number():
    app = visit(samples=2, view="measure", box="22_26_3_9")
    assert "holds no predicted pixel" in app.info[0].value
    assert not any("With correlations" in text.value for text in app.markdown)


def test_a_choice_of_values_does_not_follow_into_another_task_and_hints_wait_for_their_picture():
    app = visit(task="flower-colorization", samples=2, rank=2, view="reveal", choose=1, reveal="9_9_1_0_0")
    state = state_of(choose(app, "task", "mnist-inpainting"), ImagesState)
    assert (state.choose, state.reveal) == (False, ())
    assert state_of(choose(app, "task", "flower-colorization"), ImagesState).reveal == ((9, 9, 1, 0, 0),)
