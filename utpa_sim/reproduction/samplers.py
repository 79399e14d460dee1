"""Sampling written for the paper's problem alone, to be as fast a rival as NumPy allows.

The factorisation is done beforehand, the work runs in cache-sized blocks, and the samples stay unsorted.
"""

import math

import numpy as np
from scipy import special
from scipy.stats import qmc

from utpa_sim.gp.paper import PaperProblem
from utpa_sim.support import Floats

_BLOCK = 4096


class Samplers:
    def __init__(self, problem: PaperProblem) -> None:
        gram = problem.kernel(problem.inputs) + problem.noise_variance * np.eye(len(problem.inputs))
        # One product gives the whitened kernel vector and, in its last row, the mean.
        self._projection = np.vstack(
            (np.linalg.inv(np.linalg.cholesky(gram)), np.linalg.solve(gram, problem.targets))
        )
        unit = 1 / (math.sqrt(2) * dict(problem.kernel.settings())["lengthscale"])
        self._centres = unit * (problem.inputs[:, None] - problem.input_mean)
        self._input_sd = unit * problem.input_sd

    def _outputs(self, input_scores: Floats, noise: Floats) -> Floats:
        k = self._centres - input_scores * self._input_sd
        k *= k
        np.exp(np.negative(k, out=k), out=k)
        rows = self._projection @ k
        variance = 1 - np.einsum("ij,ij->j", rows[:-1], rows[:-1])
        return rows[-1] + np.sqrt(np.maximum(variance, 0)) * noise

    def monte_carlo(self, n: int, seed: int = 0) -> Floats:
        rng, result = np.random.default_rng(seed), np.empty(n)
        for start in range(0, n, _BLOCK):
            result[start : start + _BLOCK] = self._outputs(*rng.standard_normal((2, min(_BLOCK, n - start))))
        return result

    def sobol(self, n: int, seed: int = 0) -> Floats:
        scores = special.ndtri(qmc.Sobol(2, rng=seed).random(n).T + 2.0**-31)  # a point can be exactly 0
        return np.concatenate([self._outputs(*scores[:, at : at + _BLOCK]) for at in range(0, n, _BLOCK)])
