"""The biharmonic baseline, against scikit-image's."""

import numpy as np
import pytest
import torch
from skimage.restoration import inpaint_biharmonic

from lrd.data.fills import biharmonic_fill
from lrd.data.masks import random_holes


@pytest.mark.parametrize("seed", range(4))
def test_the_biharmonic_fill_is_scikit_images(seed):
    rng = np.random.default_rng(seed)
    picture, hidden = torch.from_numpy(rng.random((3, 40, 56))), random_holes(40, 56, rng)
    hidden[:3, :4] = hidden[-1, 20:30] = hidden[10:14, -2] = True
    wanted = inpaint_biharmonic(picture.numpy(), hidden.numpy(), channel_axis=0)[:, hidden]
    found = biharmonic_fill(picture.masked_fill(hidden, torch.nan), hidden)
    np.testing.assert_allclose(found, wanted, atol=1e-9)
