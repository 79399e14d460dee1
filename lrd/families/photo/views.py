"""A photo model's training examples, with the trunk's features. Each is made once and kept on disk."""

from collections.abc import Sequence
from contextlib import suppress
from pathlib import Path
from typing import NamedTuple

import numpy as np
import torch
from safetensors.torch import load_file
from torch import Tensor
from tqdm import tqdm

from lrd.data import files
from lrd.data.examples import Example, Examples
from lrd.distributions.upsampling import Upsampler
from lrd.errors import LrdError
from lrd.families.photo.network import trunk_input
from lrd.nn.pretrained import PretrainedTrunk
from lrd.tasks.photo.base import PhotoTask

FAVOUR = 4
"""How many times as many views a favoured picture gets."""
_HEADER = {"format": "lrd-view", "format_version": 1}
_STORED_PIXELS, _PIXELS_A_STEP = 2048, 768


class View(NamedTuple):
    """One example as the loss needs it: the head's inputs, and the truth at n random pixels."""

    tokens: Tensor
    """(h, w, channels): the trunk's features."""
    maps: Tensor
    """(4 h, 4 w, M)"""
    cells: Tensor
    weights: Tensor
    """Both (n, 9): the `Upsampling` to the pixels."""
    guesses: Tensor
    """(n, K, C)"""
    gain: Tensor
    target: Tensor
    """Both (n, C)."""


def view_of(task: PhotoTask, example: Example, trunk: PretrainedTrunk, rng: np.random.Generator) -> View:
    x, truth = task.training_view(example, rng)
    own = task.for_input(x)
    evidence = own.evidence(x, x)
    targets = own.select(truth).view(task.output_channels, -1).T
    known = targets.isfinite().all(1).nonzero()[:, 0]
    if not len(known):
        raise LrdError("an example's truth is unknown everywhere")
    chosen = known[rng.choice(len(known), _STORED_PIXELS, replace=len(known) < _STORED_PIXELS)]
    upsampler = Upsampler(task.input_shape[1:], evidence.grid, evidence.guide)
    return View(
        trunk(trunk_input(evidence.picture))[0].permute(1, 2, 0),
        evidence.maps.permute(1, 2, 0),
        *upsampler.at(own.mask.flatten().nonzero()[chosen, 0]),
        evidence.guesses[chosen],
        evidence.gain.expand_as(targets)[chosen],
        targets[chosen],
    )


def favoured_in(examples: Examples, favour: str | None) -> list[int]:
    """The examples with that text in their name."""
    names = (str(key) for _, keys in examples.parts for key in keys)
    return [] if favour is None else [number for number, name in enumerate(names) if favour in name]


def view_plan(examples: Examples, views: int, favour: str | None) -> list[int]:
    """The example behind each view."""
    return list(range(len(examples))) * views + favoured_in(examples, favour) * views * (FAVOUR - 1)


class StoredViews:
    """About a megabyte a view, in a folder."""

    def __init__(self, folder: Path, plan: Sequence[int]) -> None:
        self.folder, self._plan = folder, plan

    def __len__(self) -> int:
        return len(self._plan)

    def _path(self, number: int) -> Path:
        return self.folder / f"{number}.safetensors"

    def _is_whole(self, number: int) -> bool:
        try:
            with files.reading(self._path(number), "stored view"):
                return files.unpack(self._path(number).read_bytes())[1] == _HEADER
        except LrdError:
            return False

    def missing(self, process: int, processes: int) -> list[int]:
        """One process's share of the views that are not yet stored, or are damaged."""
        return [number for number in range(process, len(self), processes) if not self._is_whole(number)]

    def remove(self) -> None:
        """Remove the views, and their folder unless someone has put other files there."""
        for number in range(len(self)):
            self._path(number).unlink(missing_ok=True)
        files.remove_partials(self.folder)
        with suppress(OSError):
            self.folder.rmdir()

    def make(
        self, numbers: Sequence[int], task: PhotoTask, examples: Examples, trunk: PretrainedTrunk, seed: int
    ) -> None:
        for number in tqdm(numbers, "the trunk's features", unit="view", mininterval=2):
            view = view_of(
                task, examples[self._plan[number]], trunk, np.random.default_rng([seed, 0, number])
            )
            halved = {
                k: (t.half() if t.is_floating_point() else t).contiguous() for k, t in view._asdict().items()
            }
            files.write_atomically(self._path(number), files.pack(halved, _HEADER))

    def batch(self, numbers: Sequence[int], generator: torch.Generator) -> View:
        """Views stacked, each with a fresh choice of its pixels."""
        views = []
        for number in numbers:
            with files.reading(self._path(number), "stored view"):
                tokens, maps, *by_pixel = View(**load_file(self._path(number)))
            chosen = torch.randperm(_STORED_PIXELS, generator=generator)[:_PIXELS_A_STEP]
            views.append((tokens, maps, *(values[chosen] for values in by_pixel)))
        return View(*map(torch.stack, zip(*views, strict=True)))
