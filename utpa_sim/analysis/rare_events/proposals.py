"""The proposals of importance sampling: mixtures of Gaussians in standard normal space."""

import math
from collections.abc import Callable, Sequence
from dataclasses import dataclass

import numpy as np
from scipy import special

from utpa_sim.analysis.rare_events.limit_state import Sample
from utpa_sim.distributions.quantiles import normal_mass
from utpa_sim.support import Floats

_MOST_CLUSTERS = 64
_NARROWEST = 1e-9


@dataclass(frozen=True)
class ProposalPart:
    """Its standard deviations are `sds` along the orthonormal columns of `axes`, and `rest` across them."""

    mean: Floats
    axes: Floats
    sds: Floats
    rest: float

    @classmethod
    def unit(cls, mean: Floats) -> "ProposalPart":
        return cls(mean, np.empty((len(mean), 0)), np.empty(0), 1.0)

    def widened(self, factor: float) -> "ProposalPart":
        """Narrow directions grow by the factor, but not much past the unit that bounds the weights."""

        def grown(sd: Floats) -> Floats:
            return np.maximum(np.minimum(factor * sd, 1.0), sd * factor ** (1 / len(self.mean) ** 0.5 / 3))

        return ProposalPart(self.mean, self.axes, grown(self.sds), float(grown(np.array(self.rest))))

    def coloured(self, normals: Floats) -> Floats:
        along = (self.sds - self.rest)[:, None] * (self.axes.T @ normals)
        return self.mean[:, None] + self.rest * normals + self.axes @ along

    def whitened(self, offsets: Floats) -> Floats:
        along = (1 / self.sds - 1 / self.rest)[:, None] * (self.axes.T @ offsets)
        return offsets / self.rest + self.axes @ along

    @property
    def log_volume(self) -> float:
        return float(np.log(self.sds).sum()) + (len(self.mean) - len(self.sds)) * math.log(self.rest)

    def log_density(self, scores: Floats, from_mean: Floats) -> Floats:
        """Up to the constant that the standard normal has too. `from_mean` are the squared distances."""
        if self.rest < 1e-3:  # the quick form below would cancel
            return -0.5 * np.square(self.whitened(scores - self.mean[:, None])).sum(0) - self.log_volume
        logs = from_mean * (-0.5 / self.rest**2) - self.log_volume
        if len(self.sds):
            along = self.axes.T @ scores - (self.mean @ self.axes)[:, None]
            logs -= 0.5 * (self.sds**-2 - self.rest**-2) @ (along * along)
        return logs

    def log_mass_along(self, starts: Floats, directions: Floats, length: float) -> Floats:
        """The integral of that density over a segment from each start, divided by √2π."""
        origins, steps = self.whitened(starts - self.mean[:, None]), self.whitened(directions)
        speeds = np.linalg.norm(steps, axis=0)
        first = (origins * steps).sum(0) / speeds
        across = np.square(origins - steps * (first / speeds)).sum(0)
        with np.errstate(divide="ignore"):
            return np.log(normal_mass(first, first + length * speeds) / speeds) - across / 2 - self.log_volume


@dataclass(frozen=True)
class Proposal:
    parts: Sequence[ProposalPart]
    shares: Floats

    @classmethod
    def blend(cls, mixtures: Sequence["Proposal"], shares: Floats) -> "Proposal":
        """One proposal that draws from each of these with the given share."""
        scaled = [share * mixture.shares for share, mixture in zip(shares, mixtures, strict=True)]
        return cls([part for mixture in mixtures for part in mixture.parts], np.concatenate(scaled))

    def widened(self, factor: float) -> "Proposal":
        return Proposal([part.widened(factor) for part in self.parts], self.shares)

    def points(self, choices: Floats, normals: Floats) -> Floats:
        """A point for each column of standard normals, from the part that a level from 0 to 1 picks."""
        picked = np.searchsorted(np.cumsum(self.shares)[:-1], choices)
        rows = normals.T.copy()  # whole rows are far quicker to pick than columns
        for k in np.unique(picked):
            own = np.flatnonzero(picked == k)
            rows[own] = self.parts[k].coloured(rows[own].T).T
        return np.ascontiguousarray(rows.T)

    def log_density(self, scores: Floats) -> Floats:
        means = np.array([part.mean for part in self.parts])
        squares = (
            -2 * means @ scores + np.einsum("ij,ij->j", scores, scores) + np.square(means).sum(1)[:, None]
        )
        return self._total(
            [part.log_density(scores, row) for part, row in zip(self.parts, squares, strict=True)]
        )

    def log_mass_along(self, starts: Floats, directions: Floats, length: float) -> Floats:
        return self._total([part.log_mass_along(starts, directions, length) for part in self.parts])

    def _total(self, logs: list[Floats]) -> Floats:
        stacked = np.array(logs)
        largest = stacked.max(0)
        # Single precision is ample for terms of at most 1, and halves the time.
        terms = np.exp(np.maximum(stacked - largest, -80).astype(np.float32))
        return largest + np.log(self.shares.astype(np.float32) @ terms)


def about(points: Sequence[Floats]) -> Proposal:
    """A unit Gaussian at each design point, with the share that first-order theory gives it."""
    shares = special.softmax([special.log_ndtr(-np.linalg.norm(point)) for point in points])
    return Proposal([ProposalPart.unit(point) for point in points], 0.8 * shares + 0.2 / len(points))


def fit_gaussian(sample: Sample) -> ProposalPart:
    """The sample's mean, and those of its principal axes that stand out from sampling noise."""
    shares = sample.weights / sample.weights.sum()
    mean, dimension, size = sample.scores @ shares, len(sample.scores), sample.effective_size
    if size < 4:
        return ProposalPart.unit(mean)
    offsets = (sample.scores - mean[:, None]) * np.sqrt(shares * size / (size - 1))
    axes, spreads, _ = np.linalg.svd(offsets, full_matrices=False) if dimension > 200 else _axes(offsets)
    variances = np.maximum(spreads**2, _NARROWEST**2)
    # With equal true variances, the sample's lie between the edges of the Marchenko–Pastur law.
    noise = 1.3 * math.sqrt(dimension / size)
    typical = float(np.median(variances) if noise < 0.7 else variances.sum() / dimension)
    apart = (variances > typical * (1 + noise) ** 2) | (variances < typical * max(1 - noise, 0) ** 2)
    others = dimension - int(apart.sum())
    rest = math.sqrt(variances[~apart].sum() / others) if others else 1.0
    return ProposalPart(
        mean, axes[:, apart], np.sqrt(variances[apart] * (1 + noise / 2)), rest * (1 + 1 / size)
    )


def fit_round(sample: Sample) -> ProposalPart:
    """Only a mean, a spread along it and one across it, which a small sample can give in many dimensions."""
    shares = sample.weights / sample.weights.sum()
    mean, dimension = sample.scores @ shares, len(sample.scores)
    if sample.effective_size < 4 or dimension < 2 or not mean.any():
        return ProposalPart.unit(mean)
    # A coordinate within sampling noise of 0 is taken to be 0, and its offset goes into the spread.
    noise = np.sqrt(np.square(sample.scores - mean[:, None]) @ shares / sample.effective_size)
    axis = mean / np.linalg.norm(mean)
    mean = np.where(np.abs(mean) > 3 * noise, mean, 0.0)
    offsets = sample.scores - mean[:, None]
    along = float(np.square(axis @ offsets) @ shares)
    across = (float(np.square(offsets).sum(0) @ shares) - along) / (dimension - 1)
    sds = np.sqrt(np.maximum([along, across], _NARROWEST**2))
    return ProposalPart(mean, axis[:, None], sds[:1], float(sds[1]))


def _axes(offsets: Floats) -> tuple[Floats, Floats, None]:
    """As the SVD, and quicker. Projecting again keeps the digits of a narrow direction."""
    axes = np.linalg.eigh(offsets @ offsets.T)[1]
    return axes, np.linalg.norm(axes.T @ offsets, axis=1), None


def clusters(sample: Sample) -> list[Sample]:
    """The sample, split by direction from the origin into the regions that it lies in, heaviest first."""
    scores, weights = sample.scores, sample.weights
    directions = scores / np.maximum(np.linalg.norm(scores, axis=0), 1e-12)
    centres: list[Floats] = []
    waiting = np.ones(len(weights), bool)
    while weights[waiting].sum() > 1e-4 * weights.sum() and len(centres) < _MOST_CLUSTERS:
        seed = np.flatnonzero(waiting)[weights[waiting].argmax()]
        members = waiting & (directions[:, seed] @ directions > (0.5 if len(scores) > 4 else 0.85))
        members[seed] = True
        for _ in range(3):  # the mean sheds the seed's noise across the region's direction
            centre = np.average(scores[:, members], axis=1, weights=weights[members])
            members = waiting & (centre @ scores > 0.75 * (centre @ centre))
            members[seed] = True
        centres.append(centre)
        waiting &= ~members
    for _ in range(4):  # k-means
        stacked = np.array(centres)
        nearest = (stacked @ scores - 0.5 * np.square(stacked).sum(1)[:, None]).argmax(0)
        parts = [Sample(scores[:, nearest == k], weights[nearest == k]) for k in np.unique(nearest)]
        centres = [part.scores @ part.weights / part.weights.sum() for part in parts]
    return sorted(parts, key=lambda part: -part.weights.sum())


def fit_mixture(parts: Sequence[Sample], fit: Callable[[Sample], ProposalPart] = fit_gaussian) -> Proposal:
    masses = np.array([part.weights.sum() for part in parts])
    return Proposal([fit(part) for part in parts], 0.9 * masses / masses.sum() + 0.1 / len(parts))
