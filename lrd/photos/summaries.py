"""What the head keeps of the trunk's features. The gallery's are stored, so its samples need no trunk."""

import hashlib
import threading
from collections.abc import Hashable, Mapping
from pathlib import Path

import torch
from cachetools import LRUCache, cached
from torch import Tensor
from torch.nn import functional

from lrd.data.crops import resize
from lrd.nn import pretrained
from lrd.photos.network import PhotoNetwork
from lrd.tasks.photo.base import PATCH

_SAME_PICTURE = 1e-4  # allows for another machine's rounding, and for no visible change
_RECENT_PICTURES = 4


def trunk_input(picture: Tensor) -> Tensor:
    """A (3, h, w) view as a batch of one, with one of the trunk's patches for each of its own."""
    height, width = (side // PATCH * pretrained.PATCH for side in picture.shape[1:])
    return resize(picture, (height, width))[None]


def _fingerprint(picture: Tensor) -> Tensor:
    return functional.avg_pool2d(picture, PATCH)


def _content(trunk: pretrained.PretrainedTrunk, pictures: Tensor) -> Hashable:
    digest = hashlib.sha256(pictures.float().numpy(force=True).tobytes()).digest()
    return trunk, pictures.shape, pictures.dtype, digest


@cached(LRUCache(_RECENT_PICTURES), key=_content, lock=threading.Lock())
def _features(trunk: pretrained.PretrainedTrunk, pictures: Tensor) -> Tensor:
    """The trunk is frozen, so a picture's novelty, or another seed's prediction, needs no second pass."""
    return trunk(pictures)


class Summaries:
    """Gives the summary of a picture: a stored one if it knows the picture, and otherwise the trunk's."""

    def __init__(self, network: PhotoNetwork, trunk_folder: Path | str | None) -> None:
        self._network, self.trunk_folder = network, trunk_folder
        self.stored: Mapping[str, Tensor] = {}
        """As `record` makes them."""

    def check_trunk_folder(self) -> None:
        """Refuse a wrong folder at once, and not at the first picture from outside the gallery."""
        if self.trunk_folder is not None:
            self._network.architecture.trunk.check(Path(self.trunk_folder))

    def trunk(self, progress: pretrained.Progress | None = None) -> pretrained.PretrainedTrunk:
        device = self._network.body.neck.weight.device
        return self._network.architecture.trunk.load(self.trunk_folder, device, progress)

    def blank(self, picture: Tensor) -> Tensor:
        """The summary of features that are all zero, as training's `trunk_dropout` gives them."""
        neck, (height, width) = self._network.body.neck, picture.shape[1:]
        return neck(neck.weight.new_zeros(neck.in_channels, 1, 1)).expand(-1, height // PATCH, width // PATCH)

    def of(self, picture: Tensor) -> Tensor:
        fingerprint, neck = _fingerprint(picture), self._network.body.neck
        for key, known in self.stored.items():
            name, _, part = key.rpartition("/")
            comparable = part == "fingerprint" and known.shape == fingerprint.shape
            if comparable and (known - fingerprint).abs().max() < _SAME_PICTURE:
                return self.stored[f"{name}/summary"].to(neck.weight)
        with torch.no_grad():
            return neck(_features(self.trunk(), trunk_input(picture).to(neck.weight)))[0]

    def record(self, name: str, picture: Tensor) -> dict[str, Tensor]:
        """The tensors to store for the picture of an `Evidence`."""
        return {f"{name}/fingerprint": _fingerprint(picture), f"{name}/summary": self.of(picture).half()}
