"""The Images page's mixture of digits, and its notice on unfamiliar pictures."""

import pytest
from test_images_page import choose, exported, visit

import lrd
from uncertainty_lab.images.scene import Scene
from uncertainty_lab.images.state import ImagesState
from uncertainty_lab.images.subjects import Subject
from uncertainty_lab.images.views import reveal

DIGITS = lrd.shipped_examples("mnist-inpainting")


@pytest.mark.slow
def test_every_view_of_the_mixture_draws_and_its_script_runs(tmp_path):
    app = visit(image="test-4", samples=2)
    next(button for button in app.button if "See them apart" in button.label).click().run()
    likeliest = exported(app, tmp_path)["u"].mixture.alternatives()[0].label
    assert any(text.value.startswith(f"**It could be a {likeliest}") for text in app.markdown)
    for view in ("walk", "probe", "reveal", "measure", "compare", "sample"):
        assert exported(choose(app, "view", view), tmp_path)["u"].mixture.count == 120
    assert exported(choose(app, "noise", False), tmp_path)["d"].cov_diag.max() == 0
    assert exported(choose(app, "part", "aleatoric"), tmp_path)["d"].rank == 0


def test_reveal_shifts_the_weights_that_it_shows():
    task, four = lrd.load("mnist-inpainting").task, DIGITS["test-4"]
    scene = Scene(Subject("four", task, four.input, four.truth), ImagesState(method="mixture"))

    def readings(pixels):
        return [panel["title"] for panel in reveal.answer(scene, {"pixels": pixels})["panels"][5:]]

    before, after = readings([]), readings([[row, column] for row in (6, 10) for column in range(8, 22)])
    assert len(before) == len(after) == 5 and before[0] != after[0] == "A 4: over 99 %"


@pytest.mark.parametrize("is_clothes", [False, True])
def test_only_an_unfamiliar_picture_gets_the_notice(is_clothes):
    app = visit(image=next(name for name in DIGITS if ("fashion" in name) == is_clothes), samples=2)
    assert any("Unlike its training data" in caption.value for caption in app.caption) == is_clothes
