"""A tiny random DINOv2 in a folder, and photo models over it, so that these tests need no network."""

import hashlib
from dataclasses import replace

import numpy as np
import pytest
import torch
from PIL import Image

import lrd
from lrd.families.presets import PRESETS


def smooth_picture(height, width, seed=0):
    """Coloured blobs with sharp edges and a little texture."""
    generator = torch.Generator().manual_seed(seed)
    coarse = torch.rand(1, 3, 5, 5, generator=generator)
    field = torch.nn.functional.interpolate(coarse, (height, width), mode="bicubic")[0]
    return (0.2 + 0.5 * (field > 0.5) + 0.1 * torch.rand(1, height, width, generator=generator)).clamp(0, 1)


@pytest.fixture(scope="session")
def picture():
    return smooth_picture


@pytest.fixture(scope="session")
def tiny_trunk(tmp_path_factory):
    from transformers import Dinov2Config, Dinov2Model

    folder = tmp_path_factory.mktemp("trunk")
    with torch.random.fork_rng([]):
        torch.manual_seed(0)
        config = Dinov2Config(hidden_size=16, num_hidden_layers=2, num_attention_heads=2, image_size=56)
        Dinov2Model(config).save_pretrained(folder)
    return folder


@pytest.fixture(scope="session")
def tiny_recipes(tiny_trunk):
    small = {
        "widths": (8, 8, 8),
        "rank": 6,
        "trunk_name": "tests/tiny",
        "trunk_sha256": hashlib.sha256((tiny_trunk / "model.safetensors").read_bytes()).hexdigest(),
        "trunk_layers": (1, 2),
        "trunk_width": 16,
    }
    return {
        name: replace(
            recipe,
            task=recipe.task.resized(64, 64),
            architecture=replace(recipe.architecture, **small),
            steps=3,
            batch_size=2,
            views=1,
            favour=None,
        )
        for name, recipe in PRESETS.items()
        if name.startswith("photo-")
    }


@pytest.fixture(scope="session")
def untrained(tiny_recipes, tiny_trunk):
    def model(recipe):
        with torch.random.fork_rng([]):
            torch.manual_seed(1)
            network = recipe.architecture.build(recipe.task)
        network.attach(trunk=tiny_trunk)
        return lrd.Model(recipe.architecture.posterior([network]), recipe.to_json())

    return {name: model(recipe) for name, recipe in tiny_recipes.items()}


@pytest.fixture(scope="session")
def album(tmp_path_factory):
    """A user's folder: twenty pictures of several sizes."""
    folder = tmp_path_factory.mktemp("album")
    for number in range(20):
        pixels = smooth_picture(64 + 8 * (number % 3), 96 - 8 * (number % 4), number)
        Image.fromarray(np.uint8(pixels.permute(1, 2, 0) * 255)).save(folder / f"picture-{number}.png")
    return folder
