"""A frozen DINOv2 trunk, from Hugging Face by name or from a folder."""

import hashlib
import os
import threading
from collections.abc import Callable
from dataclasses import dataclass
from functools import partial
from pathlib import Path
from typing import Any

import torch
from torch import Tensor, nn
from tqdm import tqdm

from lrd.errors import LrdError

PATCH = 14
FOLDER_VARIABLE = "LRD_TRUNK"
_CONFIG, _WEIGHTS = "config.json", "model.safetensors"
# For a trunk's name: the commit to fetch, and the SHA-256 checksum of its configuration.
_PINNED = {
    "facebook/dinov2-small": (
        "ed25f3a31f01632728cabb09d1542f84ab7b0056",
        "1809f83e3bdb1609a501a610ad4a742f4fd8ae44d72ca4aa0df52d1f2ac8628d",
    )
}
_IMAGENET_MEAN, _IMAGENET_SD = (0.485, 0.456, 0.406), (0.229, 0.224, 0.225)
_LOADING = threading.Lock()
_LOADED: dict[object, "PretrainedTrunk"] = {}

Progress = Callable[[int, int], object]
"""Is told the bytes done and the bytes in all, perhaps from another thread."""


class TrunkMissing(LrdError):
    """The pretrained trunk is not on this machine, and could not be fetched."""


@dataclass(frozen=True)
class TrunkSource:
    """Which pretrained network a head reads. The head's weights mean nothing over any other."""

    name: str = "facebook/dinov2-small"
    sha256: str = "ae1e99fcefd534ed978cdeb8326f08030c96e28b7a81ffcbc98a857c84d14be1"
    layers: tuple[int, ...] = (3, 6, 9, 12)
    width: int = 384

    @property
    def channels(self) -> int:
        return self.width * len(self.layers)

    @property
    def revision(self) -> str | None:
        return _PINNED[self.name][0] if self.name in _PINNED else None

    def on_disk(self, folder: Path | str | None = None) -> Path | None:
        """The folder named here or by LRD_TRUNK, or else Hugging Face's cached copy. Uses no network."""
        if named := folder or os.environ.get(FOLDER_VARIABLE):
            return Path(named) if all(Path(named, file).is_file() for file in (_CONFIG, _WEIGHTS)) else None
        return self._cached()

    def _cached(self) -> Path | None:
        from huggingface_hub import try_to_load_from_cache

        paths = [
            try_to_load_from_cache(self.name, file, revision=self.revision) for file in (_CONFIG, _WEIGHTS)
        ]
        return Path(str(paths[0])).parent if all(isinstance(path, str) for path in paths) else None

    def fetch(self, folder: Path | str | None = None, progress: Progress | None = None) -> Path:
        """Download the trunk into `folder` or Hugging Face's cache, unless a whole copy is there.

        Without `progress`, a bar is printed.
        """
        from huggingface_hub import hf_hub_download

        if folder and self._is_in(Path(folder)):
            return Path(folder)
        cached = None if folder else self._cached()
        if cached is not None and self._mismatch(cached) is None:
            return cached
        # The trunk is public, and a stale token would have the request refused.
        download = partial(
            hf_hub_download,
            self.name,
            revision=self.revision,
            local_dir=folder,
            token=False,
            force_download=cached is not None,
        )
        try:
            download(_CONFIG)
            weights = download(_WEIGHTS, tqdm_class=_reporting_to(progress) if progress else None)
        except Exception as error:  # the client's network errors share no narrower base class
            raise TrunkMissing(
                f"new pictures need the pretrained trunk {self.name}, which is not on this machine and "
                f"could not be fetched from huggingface.co ({_cause_of(error)}). Try `lrd fetch` later, or "
                f"set {FOLDER_VARIABLE} to a folder that holds its {_CONFIG} and {_WEIGHTS}"
            ) from error
        return Path(weights).parent

    def _is_in(self, folder: Path) -> bool:
        """Another network's files of the same names are refused, as a download would replace them."""
        if self.on_disk(folder):
            self.check(folder)
            return True
        was_begun = (folder / ".cache" / "huggingface").is_dir()
        for path in (folder / _CONFIG, folder / _WEIGHTS):
            if path.exists() and not was_begun:
                raise LrdError(f"{path}: would be overwritten by that of {self.name}; name another folder")
        return False

    def check(self, folder: Path) -> None:
        if self.on_disk(folder) is None:
            raise TrunkMissing(
                f"{folder}: wanted a folder with the {_CONFIG} and {_WEIGHTS} of {self.name}; "
                "`lrd fetch --to FOLDER` makes one"
            )
        if mismatch := self._mismatch(folder):
            raise LrdError(mismatch)

    def _mismatch(self, folder: Path) -> str | None:
        """What is wrong with a folder's files, if they are not this trunk's."""
        wanted = {_WEIGHTS: self.sha256} | ({_CONFIG: _PINNED[self.name][1]} if self.name in _PINNED else {})
        for name, checksum in wanted.items():
            with (folder / name).open("rb") as file:
                found = hashlib.file_digest(file, "sha256").hexdigest()
            if found != checksum:
                return (
                    f"{folder / name}: is damaged, or of another trunk than the model's. Its SHA-256 "
                    f"checksum starts {found[:12]}, and that of {self.name} starts {checksum[:12]}"
                )
        return None

    def load(
        self,
        folder: Path | str | None = None,
        device: torch.device | str = "cpu",
        progress: Progress | None = None,
    ) -> "PretrainedTrunk":
        """The trunk, fetched if need be. Models that read the same one share it."""
        with _LOADING:
            named = folder or os.environ.get(FOLDER_VARIABLE)
            key = self, named and Path(named).resolve(), torch.device(device)
            if key not in _LOADED:
                source = Path(named or self.fetch(progress=progress))
                self.check(source)
                _LOADED[key] = PretrainedTrunk(source, self.layers).to(device)
            return _LOADED[key]


def _cause_of(error: BaseException) -> str:
    """The server's status, which the client may have wrapped in an error of its own."""
    for link in (error, error.__cause__):
        if (response := getattr(link, "response", None)) is not None:
            return f"it answered with the status {response.status_code}"
    return f"no connection: {type(error).__name__}"


def _reporting_to(progress: Progress) -> Any:
    """A silent progress bar's class, which is how Hugging Face's client reports a download."""

    class Reporter(tqdm):
        def __init__(self, **settings: Any) -> None:
            super().__init__(**settings | {"disable": True})

        def update(self, n: float | None = 1) -> None:
            self.n += n or 0
            progress(int(self.n), int(max(self.total or 0, self.n)))

        def update_transfer(self, n: int) -> None:
            """With this, the client makes no second bar for the compressed bytes."""

        def set_transfer_postfix_str(self, *arguments: Any, **settings: Any) -> None: ...

    return Reporter


class PretrainedTrunk(nn.Module):
    """Maps (B, 3, 14 h, 14 w) pictures in 0..1 to the (B, channels, h, w) features of some layers."""

    def __init__(self, folder: Path, layers: tuple[int, ...]) -> None:
        super().__init__()
        from transformers import Dinov2Model  # takes seconds, and the gallery's samples do without it

        self.layers = layers
        try:
            self.transformer = Dinov2Model.from_pretrained(folder, use_safetensors=True)
        except (OSError, ValueError, RuntimeError) as error:
            raise LrdError(f"{folder}: does not hold a DINOv2 network ({error})") from None
        self.eval().requires_grad_(False)

    @torch.no_grad()
    def forward(self, pictures: Tensor) -> Tensor:
        mean, sd = (pictures.new_tensor(values)[:, None, None] for values in (_IMAGENET_MEAN, _IMAGENET_SD))
        standardised = ((pictures - mean) / sd).to(next(self.parameters()))
        states = self.transformer(standardised, output_hidden_states=True).hidden_states
        # Each layer is normalised alone, since their scales differ a hundredfold. Token 0 is not a patch.
        tokens = [
            nn.functional.layer_norm(states[i][:, 1:].float(), states[i].shape[-1:]) for i in self.layers
        ]
        return torch.cat(tokens, -1).mT.unflatten(-1, (pictures.shape[-2] // PATCH, -1)).to(pictures.device)
