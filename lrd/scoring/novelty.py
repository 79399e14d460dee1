"""Novelty detection: how far a new input is from those that a model was trained on.

An input is described by a few named values. A number is unusual when it is large, and a vector when it is far
from the training inputs' by the Mahalanobis distance. Each is put in standard deviations of held-out inputs,
and the score is a soft maximum of those: any one of them can raise it, and none can hide another.
"""

from collections.abc import Mapping
from dataclasses import dataclass

import torch
from propcache import cached_property
from torch import Tensor
from torch.nn import functional

from lrd.distributions.gaussian import LowRankGaussian
from lrd.errors import LrdError

NoveltyFeatures = Mapping[str, Tensor]
"""For N inputs: (N,) numbers and (N, D) vectors, by name."""

FEWEST_INPUTS = 8
_MOST_COLUMNS, _INPUTS_PER_COLUMN = 128, 4
_RIDGE = 0.01  # of the mean variance
_TINY = 1e-6
_SHARPNESS = 2.0


@dataclass(frozen=True)
class NoveltyDetector:
    """Made by `fit`. `tensors` is its whole state, as it is stored."""

    tensors: Mapping[str, Tensor]

    @classmethod
    def fit(cls, training: NoveltyFeatures, held_out: NoveltyFeatures) -> "NoveltyDetector":
        if min(len(values) for values in (*training.values(), *held_out.values())) < FEWEST_INPUTS:
            raise LrdError(f"novelty needs at least {FEWEST_INPUTS} training inputs, and as many held out")
        tensors: dict[str, Tensor] = {}
        for name, values in training.items():
            if values.ndim == 2:
                tensors |= {
                    f"{name}/{part}": tensor for part, tensor in _principal_components(values).items()
                }
        for name, values in cls(tensors)._statistics(held_out).items():
            tensors[f"{name}/usual"] = torch.stack([values.mean(), values.std().clamp_min(_TINY)])
        return cls(tensors | {"held_out": cls(tensors).scores(held_out).sort().values})

    @classmethod
    def fit_holding_out(cls, features: NoveltyFeatures) -> "NoveltyDetector":
        """As `fit`, with every fourth input held out."""
        is_held = torch.arange(len(next(iter(features.values())))) % 4 == 0
        training, held_out = ({name: v[rows] for name, v in features.items()} for rows in (~is_held, is_held))
        return cls.fit(training, held_out)

    @cached_property
    def _gaussians(self) -> dict[str, LowRankGaussian]:
        gaussians = {}
        for name in (key.removesuffix("/loc") for key in self.tensors if key.endswith("/loc")):
            loc, vectors, stddevs = (
                self.tensors[f"{name}/{p}"].float() for p in ("loc", "vectors", "stddevs")
            )
            rest = stddevs[-1].square()  # every direction has this much from the diagonal already
            lengths = (stddevs[:-1].square() - rest).clamp_min(0).sqrt()
            gaussians[name] = LowRankGaussian(loc, vectors * lengths, rest.expand_as(loc))
        return gaussians

    def _statistics(self, features: NoveltyFeatures) -> dict[str, Tensor]:
        return {
            name: values if values.ndim == 1 else (self._gaussians[name].mahalanobis(values) + _TINY).log()
            for name, values in features.items()
        }

    def standardised(self, features: NoveltyFeatures) -> dict[str, Tensor]:
        """For each name, by how many standard deviations the inputs are more unusual than held-out ones."""
        usual = {key.removesuffix("/usual"): t for key, t in self.tensors.items() if key.endswith("/usual")}
        if usual.keys() != features.keys():
            raise LrdError("this model's novelty was fitted to another kind of network; fit it again")
        return {name: (v - usual[name][0]) / usual[name][1] for name, v in self._statistics(features).items()}

    def scores(self, features: NoveltyFeatures) -> Tensor:
        """(N,): larger is less familiar."""
        deviations = torch.stack(list(self.standardised(features).values()))
        return functional.softplus(deviations, _SHARPNESS).mean(0)

    def share_below(self, score: float) -> float:
        """The share of held-out familiar inputs that score lower."""
        return float((self.tensors["held_out"] < score).double().mean())


def _principal_components(values: Tensor) -> dict[str, Tensor]:
    """The mean, the leading directions with their standard deviations, and then one for all the others."""
    count, size = values.shape
    rank = min(_MOST_COLUMNS, count // _INPUTS_PER_COLUMN, size - 1)
    centred = (values - values.mean(0)).double()
    variances, vectors = (t.flip(-1) for t in torch.linalg.eigh(centred.T @ centred / count))
    variances = variances[: rank + 1].clamp_min(0)
    variances[-1] = max(float(variances[-1]), _RIDGE * float(centred.square().mean()), _TINY**2)
    return {"loc": values.mean(0), "vectors": vectors[:, :rank].half(), "stddevs": variances.sqrt().float()}
