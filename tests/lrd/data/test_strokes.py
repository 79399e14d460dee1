import math

import pytest

from lrd.data.masks import Stroke, painted


@pytest.mark.parametrize("width", [400, 2000])
def test_a_stroke_covers_a_rectangle_with_round_ends_at_any_size(width):
    mask = painted([Stroke(0.05, ((0.2, 0.25), (0.6, 0.25)))], width // 2, width)
    assert mask.sum() / width**2 == pytest.approx(0.4 * 0.1 + math.pi * 0.05**2, rel=0.04)
    assert mask[width // 4, width // 2] and not mask[width // 4, int(0.7 * width)]


def test_a_dab_is_a_disc():
    assert painted([Stroke(0.1, ((0.5, 0.5),))], 500, 500).sum() == pytest.approx(math.pi * 50**2, rel=0.03)
