"""How often a fitted Gaussian process's 95 % intervals hold the truth, in seeded simulations.

python benchmarks/utpa_gp_coverage.py [forecasts] [fits] [noise] [--tables 100] [--seed 1]
"""

import argparse
from collections.abc import Callable, Iterator

import numpy as np

import utpa_sim as ut
from utpa_sim import gp

Curve = Callable[[np.ndarray], np.ndarray]
QUESTIONS = 4  # for each table


def line(rng: np.random.Generator) -> Curve:
    return np.polynomial.Polynomial([rng.normal(0, 2), rng.uniform(0.3, 1)])


def saturating(rng: np.random.Generator) -> Curve:
    height, half = rng.uniform(3, 6), rng.uniform(2, 8)
    return lambda x: height * x / (half + x)


def wave(rng: np.random.Generator) -> Curve:
    rate, phase = rng.uniform(0.4, 1), rng.uniform(0, 2 * np.pi)
    return lambda x: np.sin(rate * x + phase)


CURVES = {
    line: gp.Linear() + gp.Constant(),
    saturating: gp.SquaredExponential(),
    wave: gp.SquaredExponential(),
}


def fitted(kernel: gp.Kernel, x: np.ndarray, y: np.ndarray, normalize: bool = True) -> gp.GaussianProcess:
    return gp.GaussianProcess(kernel, 0.1, normalize=normalize).fit(x, y).optimize()


def holds(distribution: ut.Distribution, truth: float) -> bool:
    low, high = distribution.interval(0.95)
    return bool(low <= truth <= high)


def fit_hits(family: Callable, rows: int, rng: np.random.Generator, normalize: bool) -> Iterator[list[bool]]:
    """For a new observation, the curve, and the input of a reading. A refused reading is a miss."""
    curve, sd = family(rng), rng.uniform(0.05, 0.3)
    x = np.linspace(0, 10, rows) if rng.random() < 0.5 else rng.uniform(0, 10, rows)
    model = fitted(CURVES[family], x, curve(x) + rng.normal(0, sd, rows), normalize)
    for at in rng.uniform(x.min(), x.max(), QUESTIONS):
        reading = curve(at) + rng.normal(0, sd)
        try:
            backwards = holds(gp.invert(model, reading, warn=False), at)
        except ut.UncertaintyError:
            backwards = False
        yield [
            holds(gp.propagate(model, at, noisy=True), reading),
            holds(gp.propagate(model, at), curve(at)),
            backwards,
        ]


def fits(tables: int, rng: np.random.Generator) -> None:
    print("curve, rows: a new observation, the curve, backwards")
    for family in CURVES:
        for rows in (5, 10, 30):
            hits = [hit for k in range(tables) for hit in fit_hits(family, rows, rng, normalize=k % 2 == 0)]
            report(f"{family.__name__}, {rows}", hits)


SYSTEMS = {
    "0.9x, 30 rows": (lambda x: 0.9 * x, gp.Linear() + gp.Constant(), 30, 0.1),
    "0.98x, 15 rows": (lambda x: 0.98 * x, gp.Linear(), 15, 0.02),
    "0.5x + sin(x), 40 rows": (lambda x: 0.5 * x + np.sin(x), gp.SquaredExponential(), 40, 0.3),
}


def forecasts(tables: int, rng: np.random.Generator) -> None:
    print("system: 1, 10 and 30 steps")
    for name, (step, kernel, rows, sd) in SYSTEMS.items():
        hits = []
        for _ in range(tables):
            series = [np.ones(1)]
            for k in range(rows + 30):  # One past, and then many futures.
                series.append(step(series[-1]) + rng.normal(0, sd, 1 if k < rows else 50))
            past = np.concatenate(series[: rows + 1])
            steps = gp.forecast(fitted(kernel, *gp.lagged(past, 1), normalize=False), past, 30, r=32)
            hits.append(
                [np.mean([holds(steps[k - 1], each) for each in series[rows + k]]) for k in (1, 10, 30)]
            )
        report(name, hits)


def noise(tables: int, rng: np.random.Generator) -> None:
    x, at = np.linspace(0, 10, 80), np.array([0.5, 5, 9.5])
    for name, sd in {"0.05 + 0.05x": lambda x: 0.05 + 0.05 * x, "0.3": lambda x: 0.3 + 0 * x}.items():
        models = [fitted(gp.SquaredExponential(), x, rng.normal(np.sin(x), sd(x))) for _ in range(tables)]
        sds = np.median([np.sqrt(model.predict(at, noisy=True)[1]) for model in models], axis=0)
        found = np.mean([bool(model.noise_profile) for model in models])
        print(f"noise sd {name}: a trend in {found:.0%} of the tables; median sd at {at}: {sds.round(3)}")
        hits = []
        for model in models:
            low, high = np.array([gp.propagate(model, each, noisy=True).interval(0.95) for each in at]).T
            new = rng.normal(np.sin(at), sd(at), (200, 3))
            hits.append(np.mean((low <= new) & (new <= high), axis=0))
        report("  held there", hits)


def report(name: str, hits: list) -> None:
    print(f"{name:26}", *(f"{100 * share:5.1f}" for share in np.mean(hits, axis=0)), flush=True)


if __name__ == "__main__":
    parts = {part.__name__: part for part in (forecasts, fits, noise)}
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("parts", nargs="*", default=list(parts))
    parser.add_argument("--tables", type=int, default=100)
    parser.add_argument("--seed", type=int, default=1)
    args = parser.parse_args()
    for name in args.parts:
        parts[name](args.tables, np.random.default_rng(args.seed))
