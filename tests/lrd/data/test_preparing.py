"""The shipped samples, and visitors' pictures made to look like them."""

import io

import numpy as np
import pytest
import torch
from PIL import Image, ImageDraw
from scipy import ndimage

import lrd
from lrd.data.motion import look_up, pixel_grid
from lrd.data.preparing import crop_square, shrink
from lrd.families.presets import PRESETS


@pytest.mark.parametrize("name", sorted(PRESETS.keys() & lrd.shipped_models().keys()))
def test_each_task_ships_at_least_four_inputs_of_its_own_shape(name):
    examples, task = lrd.shipped_examples(name), PRESETS[name].task
    assert len(examples) >= 4
    for example in examples.values():
        own = task.for_input(example.input) if task.has_working_size else task
        assert (example.input.shape, example.truth.shape) == (own.input_shape, own.output_shape)


def test_the_flow_samples_truth_carries_one_frame_onto_the_other():
    for example in lrd.shipped_examples("optical-flow").values():
        first, second = example.input.chunk(2)
        warped = look_up(second[None], (pixel_grid(64, 64, first) + example.truth)[None])[0]
        moving = example.truth.norm(dim=0) > 1  # elsewhere the frames differ mostly by their noise
        assert (warped - first)[:, moving].abs().median() < 0.5 * (second - first)[:, moving].abs().median()


def test_an_unknown_model_is_named():
    with pytest.raises(lrd.LrdError, match="no samples ship for 'cats'"):
        lrd.shipped_examples("cats")


def seven(paper, ink, pen=22, shadow=0):
    image = Image.new("RGB", (640, 420), paper)
    ImageDraw.Draw(image).line([(60, 50), (200, 50), (110, 270)], ink, pen, joint="curve")
    shaded = np.array(image) * (1 - shadow * np.linspace(0, 1, 640))[:, None]
    content = io.BytesIO()
    Image.fromarray(shaded.astype(np.uint8)).save(content, "JPEG")
    return lrd.read_picture(content.getvalue())


@pytest.mark.parametrize(
    "arguments",
    [("black", "white"), ("white", "black"), ("#d8d0c0", "#203080", 22, 0.4), ("white", "#404040", 3)],
    ids=["white on black", "black on white", "blue on shaded paper", "ballpoint"],
)
def test_a_digit_anywhere_on_any_paper_comes_out_as_mnist_has_them(arguments):
    digit = lrd.prepare_digit(seven(*arguments))[0].numpy()
    assert digit.shape == (28, 28) and digit.max() == 1 and not digit[:, [0, -1]].any()
    assert (digit.max(1) > 0).sum() == 20
    assert 0.05 < digit.mean() < 0.2
    np.testing.assert_allclose(ndimage.center_of_mass(digit), 14, atol=0.51)
    assert np.corrcoef(digit.ravel(), lrd.prepare_digit(seven("black", "white")).flatten())[0, 1] > 0.7


def test_an_mnist_digit_is_left_alone_and_its_negative_is_turned_back():
    digit = lrd.shipped_examples("mnist-inpainting")["test-0"].truth
    assert torch.equal(lrd.prepare_digit(digit), digit)
    torch.testing.assert_close(lrd.prepare_digit(1 - digit), digit)


@pytest.mark.parametrize("shape", [(3, 50, 80), (1, 28, 28), (1, 1, 1), (1, 1, 900)])
def test_a_blank_picture_is_refused(shape):
    with pytest.raises(lrd.LrdError, match="blank"):
        lrd.prepare_digit(torch.ones(shape))


def test_a_crop_stays_inside_and_shrinking_keeps_the_proportions():
    picture = torch.arange(40 * 100.0).view(1, 40, 100) / 4000
    assert torch.equal(crop_square(picture, 0.3, 0.5, 0.5), picture[:, 10:30, 20:40])
    assert torch.equal(crop_square(picture, 1, 0, 1), picture[:, :, 60:])
    assert shrink(picture, 25).shape == (1, 10, 25)
    with pytest.raises(lrd.LrdError, match="crop"):
        crop_square(picture, size=float("nan"))


@pytest.mark.slow
@pytest.mark.parametrize(
    ("desk", "paper", "ink", "angle", "size"),
    [
        ("#4a3020", "white", "black", 0, (900, 700)),
        ("#4a3020", "#d8d0c0", "#203080", 8, (1500, 1100)),
        ("#b89870", "white", "#404040", -6, (760, 520)),
        ("#e0e0d8", "#203020", "white", 0, (900, 700)),
    ],
    ids=["dark desk", "a small askew sheet", "pale desk", "blackboard on a wall"],
)
def test_the_desk_around_the_sheet_is_left_out(desk, paper, ink, angle, size):
    sheet = Image.fromarray((seven(paper, ink, shadow=0.1) * 255).byte().permute(1, 2, 0).numpy())
    photograph = Image.new("RGB", size, desk)
    photograph.paste(sheet, ((size[0] - 640) // 2, (size[1] - 420) // 2))
    pixels = np.array(photograph.rotate(angle, Image.BICUBIC, fillcolor=desk)) / 255
    grain = np.random.default_rng(0).normal(0, 0.015, pixels.shape)
    digit = lrd.prepare_digit(torch.from_numpy(pixels + grain).float().permute(2, 0, 1).clamp(0, 1))
    assert np.corrcoef(digit.flatten(), lrd.prepare_digit(seven("black", "white")).flatten())[0, 1] > 0.6


@pytest.mark.slow
def test_an_enlarged_digit_with_a_loop_is_not_taken_for_a_sheet():
    for example in list(lrd.shipped_examples("mnist-inpainting").values())[:11]:
        large = torch.nn.functional.interpolate(example.truth[None], scale_factor=8, mode="bilinear")[0]
        assert np.corrcoef(lrd.prepare_digit(1 - large).flatten(), example.truth.flatten())[0, 1] > 0.6


def test_a_slab_with_no_digit_on_it_gets_advice():
    photograph = torch.full((1, 300, 400), 0.2)
    photograph[:, 110:190, 150:250] = 0.9
    with pytest.raises(lrd.LrdError, match="crop"):
        lrd.prepare_digit(photograph)
