"""A trained model, and its predictions."""

import hashlib
from collections.abc import Mapping, Sequence
from typing import Any

import torch
from torch import Tensor

from lrd.combining import Uncertainty, combine
from lrd.errors import LrdError, require_count
from lrd.gaussian import checks
from lrd.gaussian.distribution import LowRankGaussian
from lrd.network import Network, NetworkOutput
from lrd.nn.head import HeadOutput
from lrd.recipes import Recipe

HEADS = ("low-rank", "diagonal")
MAX_SAMPLES = 1024
MAX_FACTOR_ENTRIES = 1 << 30


class Model:
    """Trained networks for one task. Predicting changes nothing, so threads can share a model."""

    def __init__(self, recipe: Recipe, networks: Sequence[Network], card: Mapping[str, Any]) -> None:
        self.task, self.method = recipe.task, recipe.architecture.method
        self.card = card
        self._recipe = recipe
        self._networks = [network.requires_grad_(False) for network in networks]

    def __repr__(self) -> str:
        return f"Model({self.task.kind}, input_shape={self.task.input_shape}, method={self.method!r})"

    @property
    def device(self) -> torch.device:
        return next(self._networks[0].parameters()).device

    def digest(self) -> str:
        """A short hash of the weights, which ties a measurement to the model that it was made on."""
        weights = (w.cpu().numpy().tobytes() for network in self._networks for w in network.parameters())
        return hashlib.sha256(b"".join(weights)).hexdigest()[:16]

    def to(self, device: torch.device | str) -> "Model":
        """Move the networks to a device. Predictions are then made and returned there."""
        for network in self._networks:
            network.to(device)
        return self

    def predict(
        self,
        x: Tensor,
        samples: int = 64,
        rank: int | tuple[int, int] | None = 64,
        seed: int = 0,
        *,
        head: str = "low-rank",
        update_diagonal: bool = True,
        expected_weights: bool = False,
    ) -> Uncertainty:
        """The distribution of the predicted entries, in row-major order, for one (C, H, W) input in 0..1.

        Args:
            x: may also have its channels last, or be uint8 in 0..255.
            samples: T. An ensemble gives at most one for each member, and the method "none" gives one.
            rank, update_diagonal: see `combine`.
            head: "diagonal" is the baseline of Kendall and Gal (2017), which has no correlations at all.
            expected_weights: take the aleatoric part from one pass with the expected weights.
        """
        if head not in HEADS:
            raise LrdError(f"unknown head {head!r}; choose from {', '.join(HEADS)}")
        low_rank, diagonal = self.predict_both(x, samples, seed, expected_weights)
        return diagonal if head == "diagonal" else low_rank.with_rank(rank, update_diagonal)

    def predict_both(
        self, x: Tensor, samples: int = 64, seed: int = 0, expected_weights: bool = False
    ) -> tuple[Uncertainty, Uncertainty]:
        """The LR+D head's prediction with all its columns, and the diagonal head's, from the same passes."""
        expected = self.predict_expected(x) if expected_weights else (None, None)
        drawn = self._draw(self._checked(x), samples, seed)
        return (
            combine(*drawn.low_rank, rank=None, expected=expected[0]),
            combine(*drawn.diagonal, rank=0, expected=expected[1]),
        )

    def predict_expected(self, x: Tensor) -> tuple[LowRankGaussian, LowRankGaussian]:
        """The LR+D head's and the diagonal head's Gaussian from one pass with the expected weights."""
        if self.method == "ensemble":
            raise LrdError(
                "an ensemble has no expected weights: its members sit in different minima, so the average "
                "of their weights is not a working network"
            )
        low_rank, diagonal = self._networks[0](self._checked(x)[None])
        return LowRankGaussian(*(t[0] for t in low_rank)), LowRankGaussian(*(t[0] for t in diagonal))

    def _draw(self, x: Tensor, samples: int, seed: int) -> NetworkOutput:
        """Both heads' outputs for each weight sample."""
        require_count("samples", samples, 1)
        require_count("seed", seed)
        if self.method in ("ensemble", "none"):
            outputs = [network(x[None]) for network in self._networks[:samples]]
        else:
            entries = samples * (self._recipe.architecture.rank + 1) * self.task.size
            if samples > MAX_SAMPLES or entries > MAX_FACTOR_ENTRIES:
                raise LrdError(
                    f"{samples} samples are too many: the limits are {MAX_SAMPLES} samples and "
                    f"{MAX_FACTOR_ENTRIES:,} entries in their factors"
                )
            outputs = self._networks[0].sample(x, samples, torch.Generator().manual_seed(int(seed) % 2**63))
        heads = (
            HeadOutput(*map(torch.cat, zip(*batches, strict=True))) for batches in zip(*outputs, strict=True)
        )
        return NetworkOutput(*heads)

    def _checked(self, x: Tensor) -> Tensor:
        is_bytes = str(getattr(x, "dtype", "")).endswith("uint8")
        x = checks.as_real("x", x).detach().to(self.device, torch.float32) / (255 if is_bytes else 1)
        channels, height, width = self.task.input_shape
        if x.shape != self.task.input_shape and x.shape == (height, width, channels):
            x = x.movedim(-1, 0)
        if x.shape != self.task.input_shape:
            raise LrdError(
                f"x has shape {tuple(x.shape)}; this model takes (C, H, W) = {self.task.input_shape}"
            )
        x = self.task.visible(x)
        checks.require_finite("x", x)
        if self.task.kind != "regression" and not (x.min() >= -1e-3 and x.max() <= 1 + 1e-3):
            span = f"{float(x.min()):g} to {float(x.max()):g}"
            raise LrdError(f"x runs from {span}; wanted pixels in 0..1, or uint8 for 0..255")
        return x
