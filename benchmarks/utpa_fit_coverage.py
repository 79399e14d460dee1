"""How often a fitted curve's 95 % intervals hold the truth, in seeded simulations.

python benchmarks/utpa_fit_coverage.py [MODEL…] [--points 5 10] [--tables 2000] [--seed 1]
"""

import argparse

import numpy as np

import utpa_sim as ut

DRAWS = 1024  # of each value, which place the truth among its quantiles

# A model, its true parameters, the range of x, the noise's sd, and whether x has errors too.
CASES = {
    "line": (lambda x, a, b: a + b * x, (1, 2), (0, 10), 0.5, False),
    "line-with-x-errors": (lambda x, a, b: a + b * x, (1, 2), (0, 10), 0.5, True),
    "decay": (lambda x, a, k: a * np.exp(-k * x), (5, 0.4), (0, 5), 0.1, False),
    "saturation": (lambda x, v, k: v * x / (k + x), (10, 3), (0.5, 10), 0.2, False),
    "power": (lambda x, a, b: a * x**b, (2, 1.5), (1, 10), 2.0, False),
    "logistic": (lambda x, a, m, s: a / (1 + np.exp((m - x) / s)), (10, 5, 1.5), (0, 10), 0.2, False),
    "arrhenius": (lambda x, a, e: a * np.exp(-e / x), (1e7, 5000), (300, 350), 0.15, False),
}


def coverage(case: str, points: int, tables: int, rng: np.random.Generator) -> np.ndarray:
    """For a prediction inside the data and one beyond, an inverse reading, and each parameter."""
    f, truth, (low, high), noise, has_x_errors = CASES[case]
    x, held = np.linspace(low, high, points), []
    sigma = noise * np.linspace(0.5, 1.5, points) if has_x_errors else np.full(points, noise)
    x_sigma = 0.02 * (high - low) * has_x_errors
    bars = {"sigma": sigma, "x_sigma": x_sigma} if has_x_errors else {}
    for _ in range(tables):
        fit = ut.curve_fit(f, rng.normal(x, x_sigma), rng.normal(f(x, *truth), sigma), truth, **bars)
        inside, beyond = low + (high - low) * np.array([rng.uniform(0.2, 0.7), 1.2])
        readings = rng.normal(f(inside, *truth), np.interp(inside, x, sigma), rng.integers(1, 4))
        values = [fit(inside), fit(beyond), fit.invert(readings), *fit.parameters]
        draws = ut.sample(values, DRAWS, rng, method="sobol")
        lower, upper = np.nanquantile(draws, [0.025, 0.975], axis=1, method="hazen")
        true = np.array([f(inside, *truth), f(beyond, *truth), inside, *truth])
        held.append((lower <= true) & (true <= upper))
    return 100 * np.mean(held, axis=0)


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("models", nargs="*", default=list(CASES))
    parser.add_argument("--points", type=int, nargs="+", default=[5, 10])
    parser.add_argument("--tables", type=int, default=2000)
    parser.add_argument("--seed", type=int, default=1)
    args = parser.parse_args()
    print(f"{'model':20} points  inside  beyond  inverse  parameters")
    for case in args.models:
        for points in args.points:
            shares = coverage(case, points, args.tables, np.random.default_rng([args.seed, points]))
            print(f"{case:20} {points:6}", *(f"{share:7.1f}" for share in shares), flush=True)
