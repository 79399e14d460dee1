import math
import runpy
from pathlib import Path

import numpy as np
import pytest
from pytest import approx
from scipy import stats

import utpa_sim as ut

MODELS = runpy.run_path(str(Path(__file__).parents[3] / "benchmarks" / "utpa_problems.py"))["MODELS"]


@pytest.mark.parametrize("name", MODELS)
def test_the_measurement_models_match_their_references(name):
    model, mean, sd, interval, coverage, shortest = MODELS[name]
    d = ut.evaluate(model(ut))
    assert d.mean() == approx(mean, abs=0.002 * sd)
    assert d.std() == approx(sd, rel=0.003)
    assert (d.shortest_interval if shortest else d.interval)(coverage) == approx(interval, abs=0.02 * sd)


def test_a_sum_of_a_thousand_uniforms_keeps_its_spread_and_shape():
    d = ut.evaluate(sum(ut.uniform(0, 1) for _ in range(1000)))
    truth = stats.norm(500, math.sqrt(1000 / 12))
    assert d.std() == approx(truth.std(), rel=1e-6)
    assert d.interval(0.999) == approx(truth.interval(0.999), abs=0.01 * truth.std())


def test_a_markov_chain_reaches_its_stationary_law():
    state = ut.constant(0)
    for _ in range(200):
        state = 0.8 * state + ut.normal(0, 0.6)
    assert ut.wasserstein(ut.evaluate(state, 128), stats.norm()) < 5e-4


def test_a_deep_expression_needs_no_recursion():
    x = y = ut.normal()
    for _ in range(20_000):
        y = y + x
    assert ut.evaluate(ut.independent_copy(y), 32).std() == approx(20_001, rel=1e-3)


x, y, z = ut.normal(size=3)
u, v = ut.uniform(size=2)


@pytest.mark.slow
@pytest.mark.parametrize(
    ("value", "truth"),
    [
        (np.exp(2 * x), stats.lognorm(2)),
        (ut.lognormal() * ut.lognormal(), stats.lognorm(math.sqrt(2))),
        (u**-0.3, stats.pareto(1 / 0.3)),
        (-np.log(u * v), stats.gamma(2)),
        (np.sqrt(x * x + y * y + z * z), stats.chi(3)),
        (np.sqrt(-2 * np.log(u)) * np.cos(2 * np.pi * v), stats.norm()),
        (np.arctan2(x, y), stats.uniform(-np.pi, 2 * np.pi)),
        (np.maximum(x, y), stats.skewnorm(1)),
        (np.where(x > 0.3, y, -y) + 0 * x, stats.norm()),
        (np.sin(1000 * x) + 1e-9 * x * y, stats.arcsine(-1, 2)),
        ((x + y * z) / np.sqrt(1 + z * z) + 0 * x * y, stats.norm()),
        (np.exp(0.5 * (x + y + z) + 0 * x * y * z), stats.lognorm(math.sqrt(0.75))),
        (np.sum(ut.normal(size=40) ** 2), stats.chi2(40)),
    ],
    ids=lambda case: getattr(getattr(case, "dist", None), "name", ""),
)
def test_known_transformations(value, truth):
    d, sd = ut.evaluate(value), truth.std()
    assert d.mean() == approx(truth.mean(), abs=2e-4 * sd)
    assert d.std() == approx(sd, rel=5e-4)
    assert d.interval(0.99) == approx(truth.interval(0.99), abs=0.01 * sd)
    assert ut.wasserstein(d, truth) < 5e-4 * sd


@pytest.mark.parametrize("r", [32, 128, 512])
@pytest.mark.parametrize(
    ("value", "truth"),
    [
        (x + y, stats.norm(0, math.sqrt(2))),
        (np.exp(x), stats.lognorm(1)),
        (x + 0 * (x * y + y * z), stats.norm()),
    ],
)
def test_the_error_estimate_is_not_far_below_the_error(value, truth, r):
    d = ut.evaluate(value, r)
    assert ut.wasserstein(d, truth) / 4 < d.error < 0.05


def test_monte_carlo_estimates_its_own_error():
    results = [ut.monte_carlo(x + y, 2000, seed) for seed in range(30)]
    errors = [ut.wasserstein(d, stats.norm(0, math.sqrt(2))) for d in results]
    assert results[0].error == approx(np.mean(errors), rel=0.25)
    assert ut.wasserstein(ut.sobol(x + y, 2000), stats.norm(0, math.sqrt(2))) < np.mean(errors) / 2


UNARY = [
    np.sin,
    np.tanh,
    np.abs,
    lambda a: a * a / 2,
    lambda a: np.maximum(a, 0.2),
    lambda a: np.floor(2 * a + 0.1),
]
BINARY = [
    np.add,
    np.subtract,
    np.multiply,
    np.minimum,
    lambda a, b: a / (1 + b * b),
    lambda a, b: np.where(a > 0.3, b, -a),
]
SOURCES = [
    (lambda: ut.normal(0.3, 0.8), lambda rng, n: rng.normal(0.3, 0.8, n)),
    (lambda: ut.uniform(-1, 2), lambda rng, n: rng.uniform(-1, 2, n)),
    (lambda: ut.exponential(0.5), lambda rng, n: rng.exponential(0.5, n)),
    (lambda: ut.discrete([-1, 0, 2], [1, 2, 1]), lambda rng, n: rng.choice([-1.0, 0, 0, 2], n)),
]


def random_formula(seed, values):
    """Each step reads any earlier value, so inputs and intermediate results are shared."""
    rng = np.random.default_rng(seed)
    total = values[0]
    for _ in range(rng.integers(3, 9)):
        other = values[rng.integers(len(values))]
        other = UNARY[rng.integers(len(UNARY))](other) if rng.random() < 0.5 else other
        total = BINARY[rng.integers(len(BINARY))](*[total, other][:: rng.choice([1, -1])])
        values = [*values, total] if rng.random() < 0.4 else values
    return total


@pytest.mark.slow
@pytest.mark.parametrize("seed", range(40))
def test_random_expressions_agree_with_plain_monte_carlo(seed):
    rng, n = np.random.default_rng(seed), 300_000
    chosen = [SOURCES[k] for k in rng.integers(len(SOURCES), size=1 + seed % 5)]
    d = ut.evaluate(random_formula(seed, [make() for make, _ in chosen]), 256)
    samples = random_formula(seed, [draw(rng, n) for _, draw in chosen])
    sampled = ut.Distribution.from_samples(samples)
    assert ut.wasserstein(d, sampled) <= 0.012 * samples.std() + 1e-12
    assert d.mean() == approx(samples.mean(), abs=5 * samples.std() / math.sqrt(n) + 1e-12)
    assert d.masses.sum() == approx(1)
    assert (np.diff(d.positions) > 0).all()
    assert d.pmf(0) == approx(sampled.pmf(0), abs=0.01)


@pytest.mark.parametrize("r", [32, 128, None])
def test_a_kernel_with_a_period_far_shorter_than_the_inputs_spread_is_not_aliased(r):
    problem = ut.gp.paper_problem()
    model = ut.gp.GaussianProcess(ut.gp.Periodic(period=0.05), 1e-4).fit(problem.inputs, problem.targets)
    assert ut.gp.propagate(model, problem.input(), r=r).std() == approx(1.180, abs=1e-3)
