"""Novelty detection: how far a new input is from those that a model was trained on.

An input is described by a few named values. A number is unusual when it is large, and a vector when it is far
from the training inputs' by the Mahalanobis distance. Each is put in standard deviations of held-out inputs,
and the score is a soft maximum of those: any one of them can raise it, and none can hide another.
"""

import warnings
from collections.abc import Mapping
from dataclasses import dataclass, replace

import torch
from propcache import cached_property
from torch import Tensor
from torch.nn import functional

from lrd.distributions.gaussian import LowRankGaussian
from lrd.errors import LrdError
from lrd.nn.resizing import resize

NoveltyFeatures = Mapping[str, Tensor]
"""For N inputs: (N,) numbers and (N, D) vectors, by name."""

FEWEST_INPUTS = 8
LEAST_AUC = 0.95
WHOLE = "whole:"
"""What the names of `NoveltyDetector.whole`'s tensors start with."""
_FLAGGED_ABOVE = 0.95
_MOST_COLUMNS, _INPUTS_PER_COLUMN = 48, 4
_MOST_CLUSTERS, _ROWS_PER_CLUSTER, _SMALLEST_CLUSTER = 12, 128, 32
_LARGEST_SHARE = 1 / 3  # of the variance along a stored direction, that one input may account for
_RIDGE = 0.01  # of the mean variance
_TINY = 1e-6
_SHARPNESS = 2.0


class NoVerdict(LrdError):
    """This model cannot say whether an input is unfamiliar."""


def auc(familiar: Tensor, unfamiliar: Tensor) -> float:
    """The chance that an unfamiliar input scores above a familiar one."""
    return float((unfamiliar[:, None] - familiar).nan_to_num().sign().mean() + 1) / 2


def at_length(values: Tensor, like: Tensor) -> Tensor:
    """(N, D) vectors stretched to the length of others, as an input of another size needs."""
    return values if values.ndim == 1 else resize(values, like.shape[-1:], antialias=False)


@dataclass(frozen=True)
class NoveltyDetector:
    """Made by its `fit`. `tensors` is its whole state, as it is stored."""

    tensors: Mapping[str, Tensor]
    sees_hidden_box: bool = False

    @classmethod
    def fit(
        cls,
        training: NoveltyFeatures,
        held_out: NoveltyFeatures,
        background: NoveltyFeatures | None = None,
        clustered: bool = False,
    ) -> "NoveltyDetector":
        """If `clustered`, a vector's distance is that to the nearest of several Gaussians.

        With a `background`, it is divided by the distance to that, which cancels what is unusual about any
        picture, such as its contrast or its clutter (after Ren et al., 2019).
        """
        groups = {f"{name}/background": values for name, values in (background or {}).items()}
        for name, values in training.items():
            if values.ndim == 2:
                groups |= {f"{name}/{n}": rows for n, rows in enumerate(_clusters(values, clustered))}
        tensors = {
            f"{group}/{part}": tensor
            for group, rows in groups.items()
            for part, tensor in _principal_components(rows).items()
        }
        for name, values in held_out.items():
            statistic = cls(tensors)._statistic(name, values)
            tensors[f"{name}/usual"] = torch.stack([statistic.mean(), statistic.std().clamp_min(_TINY)])
        return cls(tensors | {"held_out": cls(tensors).scores(held_out).sort().values})

    @cached_property
    def names(self) -> list[str]:
        """Those of the features that it judges by."""
        own = (key for key in self.tensors if not key.startswith(WHOLE))
        return [key.removesuffix("/usual") for key in own if key.endswith("/usual")]

    @cached_property
    def whole(self) -> "NoveltyDetector":
        """The detector for pictures whose hidden box is known too, or else this one."""
        tensors = {key.removeprefix(WHOLE): t for key, t in self.tensors.items() if key.startswith(WHOLE)}
        return NoveltyDetector(tensors, sees_hidden_box=True) if tensors else self

    # Scores.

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

    def _statistic(self, name: str, values: Tensor) -> Tensor:
        if values.ndim == 1:
            return values
        own = {key: gaussian for key, gaussian in self._gaussians.items() if key.split("/")[0] == name}
        logs = {key: (g.mahalanobis(at_length(values, g.loc)) + _TINY).log() for key, g in own.items()}
        background = logs.pop(f"{name}/background", 0)
        return torch.stack(list(logs.values())).amin(0) - background

    def standardised(self, features: NoveltyFeatures) -> dict[str, Tensor]:
        """For each name, by how many standard deviations the inputs are more unusual than held-out ones."""
        if not features.keys() >= set(self.names):
            raise LrdError("this model's novelty was fitted to another kind of network; fit it again")
        usual = {name: self.tensors[f"{name}/usual"] for name in self.names}
        return {
            name: (self._statistic(name, features[name]) - mean) / sd for name, (mean, sd) in usual.items()
        }

    def scores(self, features: NoveltyFeatures) -> Tensor:
        """(N,): larger is less familiar."""
        deviations = torch.stack(list(self.standardised(features).values()))
        return functional.softplus(deviations, _SHARPNESS).mean(0)

    def share_below(self, score: float) -> float:
        """The share of held-out familiar inputs that score lower."""
        return float((self.tensors["held_out"] < score).double().mean())

    # Verdicts.

    def flags(self, score: float) -> bool:
        return self.share_below(score) >= _FLAGGED_ABOVE

    def checked_against(self, unfamiliar: Mapping[str, NoveltyFeatures]) -> "NoveltyDetector":
        """The same scores, with a record of how well they tell each kind of unfamiliar input."""
        found = {kind: auc(self.tensors["held_out"], self.scores(own)) for kind, own in unfamiliar.items()}
        return replace(
            self, tensors={**self.tensors, **{f"auc/{k}": torch.tensor(v) for k, v in found.items()}}
        )

    @property
    def checks(self) -> dict[str, float]:
        """Its AUC against each kind of unfamiliar input that it was checked with."""
        return {
            key.removeprefix("auc/"): float(t) for key, t in self.tensors.items() if key.startswith("auc/")
        }

    @property
    def weakness(self) -> str | None:
        """Why its verdicts would mislead, if they would."""
        if not self.checks:
            return "its score has not been checked against unfamiliar inputs; `with_novelty` does that"
        missed = [f"{kind} (AUC {value:.2f})" for kind, value in self.checks.items() if value < LEAST_AUC]
        return f"its score does not tell {' or '.join(missed)} from its own inputs" if missed else None


def _clusters(values: Tensor, clustered: bool) -> list[Tensor]:
    """The rows by k-means, in as many groups as there are rows to fit Gaussians to."""
    count = min(_MOST_CLUSTERS, len(values) // max(_ROWS_PER_CLUSTER, 2 * values.shape[1]))
    if not clustered or count < 2:
        return [values]
    from scipy.cluster.vq import kmeans2  # slow to import, and scoring does not need it

    with warnings.catch_warnings(action="ignore"):  # of an empty cluster, which is left out
        labels = torch.from_numpy(kmeans2(values.numpy(), count, minit="points", rng=0)[1])
    groups = (values[labels == label] for label in range(count))
    return [rows for rows in groups if len(rows) >= _SMALLEST_CLUSTER]


def _principal_components(values: Tensor) -> dict[str, Tensor]:
    """The mean, the leading directions with their standard deviations, and then one for all the others.

    An input that stands out would be stored as a direction of its own, for anyone to read. It is left out,
    or where inputs are few, its direction is.
    """
    count, size = values.shape
    rank = min(_MOST_COLUMNS, count // _INPUTS_PER_COLUMN, size - 1)
    centred = (values - values.mean(0)).double()
    variances, vectors = (t.flip(-1) for t in torch.linalg.eigh(centred.T @ centred / count))
    rest = max(float(variances[rank]), _RIDGE * float(centred.square().mean()), _TINY**2)
    variances, vectors = variances[:rank].clamp_min(rest), vectors[:, :rank]
    dominates = (centred @ vectors).square() > _LARGEST_SHARE * count * variances
    if FEWEST_INPUTS <= len(others := values[~dominates.any(1)]) < count:
        return _principal_components(others)
    shared = ~dominates.any(0)
    stddevs = functional.pad(variances[shared], (0, 1), value=rest).sqrt()
    return {"loc": values.mean(0), "vectors": vectors[:, shared].half(), "stddevs": stddevs.float()}
