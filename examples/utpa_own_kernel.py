"""A kernel of one's own. It names itself in formulas and bounds its settings; the rest comes with it."""

from dataclasses import dataclass

import numpy as np

import utpa_sim as ut
from utpa_sim import gp
from utpa_sim.studies import Observations, Study, format_kernel


@dataclass(frozen=True)
class Ringing(gp.Kernel):
    """An oscillation that forgets its phase: variance · exp(−|d| / decay) · cos(2π d / period)."""

    variance: float = 1.0
    decay: float = 5.0
    period: float = 2.0

    formula_name = "ringing"
    bounds = {"variance": (0.01, 100.0), "decay": (0.5, 50.0), "period": (0.5, 10.0)}  # noqa: RUF012

    def between(self, a, b):
        distance = np.abs(a - b.T)
        return self.variance * np.exp(-distance / self.decay) * np.cos(2 * np.pi * distance / self.period)


rng = np.random.default_rng(0)
time = np.sort(rng.uniform(0, 20, 60))
signal = np.sin(2 * np.pi * time / 2.5) + 0.1 * time + rng.normal(0, 0.05, 60)

# It joins other kernels in a formula, and is fitted within its bounds.
data = Observations(["time", "signal"], np.column_stack([time, signal]))
study = Study.suited_to(data, "ringing(period=3) + linear").optimized()
print(format_kernel(study.kernel))

# A model that uses it is saved, loaded and propagated like any other.
model = gp.GaussianProcess.from_json(study.model.to_json())
print(gp.propagate(model, ut.normal(10, 0.4), r=128))
