"""UTPA against Monte Carlo and scrambled Sobol on the paper's problem, at equal W1 from the truth.

    OMP_NUM_THREADS=1 OPENBLAS_NUM_THREADS=1 python benchmarks/utpa_speed.py

The engine is timed from building the input to a Distribution with its atoms. The baselines are plain NumPy
with the factorisation done beforehand, in cache-sized blocks, and stop at unsorted samples.
"""

import math
from functools import partial
from typing import Any

import numpy as np
from scipy import special
from scipy.stats import qmc
from utpa_problems import race

import utpa_sim as ut
from utpa_sim import gp

TARGETS = (0.003, 0.0004)
BLOCK = 4096

problem = gp.paper_problem()
truth = gp.propagate(problem.model, problem.input(), "quadrature", n=32768)
gram = problem.kernel(problem.inputs) + problem.noise_variance * np.eye(10)
# One product gives the whitened kernel vector and, in its last row, the mean.
projection = np.vstack((np.linalg.inv(np.linalg.cholesky(gram)), np.linalg.solve(gram, problem.targets)))
unit = 1 / (math.sqrt(2) * 1.7)
centres = unit * problem.inputs[:, None]


def outputs(z: Any, noise: Any) -> Any:
    k = centres - z * (unit * problem.input_sd)
    k *= k
    np.exp(np.negative(k, out=k), out=k)
    rows = projection @ k
    variance = 1 - np.einsum("ij,ij->j", rows[:-1], rows[:-1])
    return rows[-1] + np.sqrt(np.maximum(variance, 0)) * noise


def monte_carlo(n: int, seed: int = 0) -> Any:
    rng, result = np.random.default_rng(seed), np.empty(n)
    for start in range(0, n, BLOCK):
        result[start : start + BLOCK] = outputs(*rng.standard_normal((2, min(BLOCK, n - start))))
    return result


def sobol(n: int, seed: int = 0) -> Any:
    scores = special.ndtri(qmc.Sobol(2, rng=seed).random(n).T + 2.0**-31)
    return np.concatenate([outputs(*scores[:, start : start + BLOCK]) for start in range(0, n, BLOCK)])


def utpa(r: int) -> Any:
    result = gp.propagate(problem.model, ut.normal(0, 2), method="utpa", r=r)
    return result, result.positions


def mean_error(sampler: Any, n: int, seeds: int) -> float:
    return float(np.mean([ut.wasserstein(sampler(n, seed), truth) for seed in range(seeds)]))


def main() -> None:
    ut.warm_up()
    errors = {r: ut.wasserstein(utpa(r)[0], truth) for r in (16, 32, 64, 128, 256, 512, 1024, 2048)}
    # Monte Carlo's mean W1 falls exactly as 1/√n, so one well-averaged size fixes the constant.
    constant = mean_error(monte_carlo, 20_000, 300) * math.sqrt(20_000)
    sobol_errors = {2**k: mean_error(sobol, 2**k, 16) for k in range(9, 18)}
    contestants: dict[Any, Any] = {("utpa", r): partial(utpa, r) for r in errors}
    contestants |= {("sobol", n): partial(sobol, n) for n in sobol_errors}
    counts = {target: round((constant / target) ** 2) for target in TARGETS}
    contestants |= {("monte_carlo", n): partial(monte_carlo, n) for n in counts.values()}
    seconds = race(contestants)

    print("| r | W1 | time (ms) |\n| --- | --- | --- |")
    for r, error in errors.items():
        print(f"| {r} | {error:.2g} | {1e3 * seconds['utpa', r]:.3g} |")
    print(
        "\n| W1 | UTPA | Monte Carlo | Sobol | against Monte Carlo | against Sobol |\n" + "| --- " * 6 + "|"
    )
    for target, n in counts.items():
        r = min(r for r, error in errors.items() if error <= target)
        ours, theirs = seconds["utpa", r], seconds["monte_carlo", n]
        # Sobol is credited with sizes between the powers of two, although they are less even.
        curve = np.log([(error, size, seconds["sobol", size]) for size, error in sobol_errors.items()])[
            ::-1
        ].T
        size, quasi = (math.exp(np.interp(math.log(target), curve[0], row)) for row in curve[1:])
        print(
            f"| {target} | {1e3 * ours:.3f} ms (r = {r}) | {1e3 * theirs:.3g} ms (n = {n:,}) "
            f"| {1e3 * quasi:.3g} ms (n ≈ {size:,.0f}) | {theirs / ours:,.0f}× | {quasi / ours:.1f}× |"
        )


if __name__ == "__main__":
    main()
