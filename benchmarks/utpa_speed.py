"""UTPA against Monte Carlo and scrambled Sobol on the paper's problem, at equal W1 from the truth.

    OMP_NUM_THREADS=1 OPENBLAS_NUM_THREADS=1 python benchmarks/utpa_speed.py

The engine is timed from building the input to a Distribution with its atoms. The baselines are those of
`utpa-sim reproduce`.
"""

import math
from functools import partial
from typing import Any

import numpy as np
from utpa_problems import race

import utpa_sim as ut
from utpa_sim import compiling, gp
from utpa_sim.reproduction.experiment import Samplers

TARGETS = (0.003, 0.0004)

problem = gp.paper_problem()
truth = gp.propagate(problem.model, problem.input(), "quadrature", n=32768)
samplers = Samplers(problem)
monte_carlo, sobol = samplers.monte_carlo, samplers.sobol


def utpa(r: int) -> Any:
    result = gp.propagate(problem.model, ut.normal(0, 2), method="utpa", r=r)
    return result, result.positions


def mean_error(sampler: Any, n: int, seeds: int) -> float:
    return float(np.mean([ut.wasserstein(sampler(n, seed), truth) for seed in range(seeds)]))


def main() -> None:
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
    print("Without `warm_up`, as in a program too short to load the compiled loops:\n")
    compiling.COMPILE_AFTER_SECONDS = math.inf
    main()
    print("\nAfter `warm_up`:\n")
    ut.warm_up()
    main()
