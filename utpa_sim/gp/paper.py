"""The experiment of Petangoda, Samarakoon and Stanley-Marbell (2024)."""

import math
from dataclasses import dataclass

import numpy as np

from utpa_sim.arithmetic.sources import normal
from utpa_sim.arithmetic.uncertain import Uncertain
from utpa_sim.errors import UncertaintyError
from utpa_sim.gp.kernels.base import Kernel
from utpa_sim.gp.kernels.families import SquaredExponential
from utpa_sim.gp.model import GaussianProcess
from utpa_sim.support import Floats


def _paper_function(x: Floats) -> Floats:
    """Eq. 7, without its noise."""
    return np.sin(2 * x) * np.cos(x) * (np.exp(-x / 5) + np.exp(x / 5))


@dataclass(frozen=True, eq=False)
class PaperProblem:
    """Made by `paper_problem`. The paper's `model`, and the `input_mean` and `input_sd` of its input.

    The model has this `kernel` and `noise_variance`, and is fitted to these `inputs` and `targets`.
    """

    inputs: Floats
    targets: Floats
    kernel: Kernel
    noise_variance: float
    model: GaussianProcess
    input_mean: float = 0.0
    input_sd: float = 2.0

    def input(self) -> Uncertain:
        """The uncertain input, as a new normal value."""
        return normal(self.input_mean, self.input_sd)


def paper_problem(preset: str = "program") -> PaperProblem:
    """The experiment of Petangoda, Samarakoon and Stanley-Marbell (2024).

    `preset` is "program" for the settings that made their results, or "text" for those that the paper states.
    The text gives no noise variance for the kernel matrix, so here it is that of its targets, 0.01.
    """
    if preset == "program":
        inputs = np.linspace(-3 * math.pi, 3 * math.pi, 10)
        scatter, lengthscale, noise_variance = 0.1, 1.7, 1e-4
    elif preset == "text":
        inputs = -3 * math.pi + 0.6 * math.pi * np.arange(10)
        scatter, lengthscale, noise_variance = 0.01, math.sqrt(1.7 / 2), 0.01
    else:
        raise UncertaintyError(f"preset must be 'program' or 'text', not {preset!r}")
    targets = _paper_function(inputs) + math.sqrt(scatter) * np.random.RandomState(42).randn(10)
    kernel = SquaredExponential(1.0, lengthscale)
    model = GaussianProcess(kernel, noise_variance).fit(inputs, targets)
    return PaperProblem(inputs, targets, kernel, noise_variance, model)
