"""First-order propagation, and how much of a result's variance each input causes."""

from typing import NamedTuple

import numpy as np

import utpa_sim as ut
from utpa_sim.formula.calculation import Calculation

_STEP = 1e-3  # Of a central difference, in units of the input's sd.


class FirstOrder(NamedTuple):
    """The formula at the inputs' means, the linearised sd, and each group's share of that variance."""

    mean: float
    sd: float
    shares: dict[tuple[str, ...], float]

    def drawable(self, true_sd: float) -> dict[str, ut.Distribution]:
        """The normal distribution that this stands for, by method name; empty if it is a mere spike."""
        if not max(1e-6 * true_sd, 1e-12 * abs(self.mean)) < self.sd < np.inf:
            return {}
        return {"first_order": ut.evaluate(ut.normal(self.mean, self.sd), r=1024)}


def first_order(calculation: Calculation) -> FirstOrder:
    """The GUM's law of propagation, sd² = cᵀ Σ c with c the gradient. NaN where there is no gradient."""
    inputs, labels = calculation.inputs(), calculation.labels
    spreads = {name: ut.evaluate(inputs[name], r=512, warn=False) for name in labels}
    # Rounding leaves a symmetric input's mean a hair off zero, where 1/x would have a huge, false slope.
    means = inputs | {name: d.mean() * (abs(d.mean()) > 1e-9 * d.std()) for name, d in spreads.items()}
    centre = float(calculation.formula(means))
    effects = np.zeros(len(labels))
    with np.errstate(all="ignore"):
        for index, name in enumerate(labels):
            sd = spreads[name].std()
            step = max(_STEP * sd, 1e-13 * abs(means[name]))
            low, high = means[name] - step, means[name] + step
            below, above = (calculation.formula(means | {name: value}) for value in (low, high))
            effects[index] = (above - below) / (high - low) * sd if sd else 0.0
        parts = {}
        for group in calculation.groups():
            own = np.where([name in group for name in labels], effects, 0.0)
            parts[group] = float(np.maximum(own @ calculation.correlation @ own, 0))
    variance = sum(parts.values()) if np.isfinite(centre) else np.nan
    shares = {group: part / variance if variance else 0.0 for group, part in parts.items()}
    return FirstOrder(centre, float(np.sqrt(variance)), shares)


def variance_shares(calculation: Calculation, n: int = 2**14) -> dict[tuple[str, ...], float]:
    """Sobol's total effects, largest first: the share of the variance that knowing an input would remove.

    Correlated inputs count as one group. Shares add up to more than 1 where inputs act together. This is
    Jansen's estimator on a fixed low-discrepancy design, good to about a per cent for light tails.
    """
    inputs, copies, labels = calculation.inputs(), calculation.inputs(), calculation.labels
    if not labels:
        return {}
    draws = ut.sample([each[name] for each in (inputs, copies) for name in labels], n, method="sobol")
    first, second = (dict(zip(labels, half, strict=True)) for half in np.split(draws, 2))
    base = calculation.formula(inputs | first)
    shares = {}
    with np.errstate(all="ignore"):
        variance = np.var(base[np.isfinite(base)]) if np.isfinite(base).any() else 0.0
        for group in calculation.groups():
            change = calculation.formula(inputs | first | {name: second[name] for name in group}) - base
            change = change[np.isfinite(change)]
            share = np.mean(change**2) / (2 * variance) if variance > 0 and change.size else 0.0
            shares[group] = float(np.clip(np.nan_to_num(share), 0, 1))
    return dict(sorted(shares.items(), key=lambda item: -item[1]))
