"""A far tail is right to within 5 %, from the law or from the solver. A density is right up to a bound."""

import copy
import math
import runpy
import warnings
from pathlib import Path

import numpy as np
import pytest
from pytest import approx
from scipy import stats

import utpa_sim as ut
from utpa_sim.arithmetic.uncertain import term_of
from utpa_sim.distributions import laws
from utpa_sim.distributions.quantiles import truncated
from utpa_sim.engine.bounds import bounds_of
from utpa_sim.engine.graph import Source

pytestmark = pytest.mark.filterwarnings("error")

x, y, z, w = ut.normal(size=4)
u, v = ut.uniform(size=2)

KNOWN = {
    "a line": (np.exp(z), stats.lognorm(1)),
    "a fold": (z * z, stats.chi2(1)),
    "a sum": (x + y + z, stats.norm(0, math.sqrt(3))),
    "a pole": (x / y, stats.cauchy()),
    "a corner": (u + v, stats.triang(0.5, 0, 2)),
    "a sweep": (x + y + z + 0 * x * y * z, stats.norm(0, math.sqrt(3))),
    "a design": (x * y + z * w + 0 * x * z, stats.laplace()),
    "a source": (ut.from_scipy(stats.exponnorm(1.5)), stats.exponnorm(1.5)),
}


@pytest.mark.slow
@pytest.mark.parametrize("name", ["a line", "a fold", "a pole", "a corner"])
def test_a_far_tail_holds(name):
    value, truth = KNOWN[name]
    d, levels = ut.evaluate(value, 256), np.array([5e-4, 1e-6, 1e-11])
    assert d.sf(truth.isf(levels)) == approx(levels, rel=0.05, abs=0)
    assert d.cdf(truth.ppf(1e-8)) == approx(1e-8, rel=0.05, abs=0)
    assert truth.sf(d.isf(1e-9)) == approx(1e-9, rel=0.05, abs=0)


@pytest.mark.parametrize("r", [32, 256])
@pytest.mark.parametrize("name", KNOWN)
def test_the_law_holds_as_far_as_it_claims(name, r):
    value, truth = KNOWN[name]
    d = ut.evaluate(value, r)
    lower, upper = (np.geomspace(1e-3, max(limit, 1e-12), 12)[1:] for limit in d.resolved_tails)
    if lower[-1] < 9e-4:
        assert d.cdf(truth.ppf(lower), warn=False) == approx(lower, rel=0.05, abs=0)
    if upper[-1] < 9e-4:
        assert d.sf(truth.isf(upper), warn=False) == approx(upper, rel=0.05, abs=0)
        assert truth.sf(d.isf(upper, warn=False)) == approx(upper, rel=0.05, abs=0)


@pytest.mark.parametrize("name", ["a line", "a sum"])
def test_by_default_a_simple_tail_holds_to_one_in_a_billion(name):
    value, truth = KNOWN[name]
    d = ut.evaluate(value)
    assert d.sf(truth.isf(1.1e-9)) == approx(1.1e-9, rel=0.05, abs=0)
    assert d.ppf(1e-9) == approx(truth.ppf(1e-9), rel=2e-3)


@pytest.mark.parametrize("compute", [lambda value: ut.evaluate(value, 64), ut.monte_carlo, ut.sobol])
def test_every_method_solves_for_what_it_cannot_resolve(compute):
    d, truth, curve = compute(x + y), stats.norm(0, math.sqrt(2)), np.linspace(0, 80, 200)
    assert d.sf(curve[:100]) == approx(truth.sf(curve[:100]), rel=0.05, abs=0)
    assert (d.sf(curve)[-1], d.cdf(-40)) == approx((0, truth.cdf(-40)), rel=1e-6, abs=0)
    assert (d.ppf(1e-30), d.isf(1e-30)) == approx((truth.ppf(1e-30), truth.isf(1e-30)))
    assert d.interval(1 - 1e-12) == approx(truth.interval(1 - 1e-12), rel=2e-3)


def test_far_quantiles_at_bounds_point_masses_and_under_conditions():
    assert ut.sobol(u**2).ppf(1e-20) == approx(1e-40, rel=1e-3, abs=0)
    assert ut.sobol(np.maximum(x, 0)).ppf(1e-20) == 0
    assert ut.sobol(ut.from_scipy(stats.poisson(3))).isf(1e-12) == stats.poisson(3).isf(1e-12)
    assert ut.sobol(x.given(x > 1)).sf(7) == approx(stats.norm.sf(7) / stats.norm.sf(1), rel=1e-3, abs=0)


def test_a_zero_that_is_certain_and_a_plotted_curve_need_no_solver():
    assert ut.evaluate(u + v, 64).sf([2, 3]).tolist() == [0, 0]
    assert ut.monte_carlo(np.sqrt(x * x + y**2), 100).cdf(-1) == 0
    assert ut.evaluate(ut.discrete([1, 2]) * ut.discrete([1, 3], [1, 1e-9])).sf([3, 6]) == approx([5e-10, 0])
    assert ut.Distribution.from_samples([1, 2]).sf(5) == 0
    d = ut.evaluate(x * y, 64)
    assert d.cdf(np.linspace(-40, 40, 99))[0] == d.sf(40, warn=False) == 0
    assert d.support()[0] < d.interval(0.999)[0]


def test_a_region_that_every_atom_misses_is_not_called_impossible():
    d = ut.evaluate(np.exp(-((1e9 * (u - 0.3)) ** 2)) > 0.5)
    assert d.sf(0.5) == approx(2e-9 * math.sqrt(math.log(2)), rel=1e-3, abs=0)


def test_a_far_tail_makes_no_call_past_max_calls():
    calls = []
    value = ut.apply(lambda a: calls.append(1) or np.exp(a), z)
    assert ut.evaluate(value, 64).isf(1e-9) == approx(stats.lognorm(1).isf(1e-9), rel=1e-4)
    d, before = ut.evaluate(value, max_calls=500), len(calls)
    with pytest.raises(ut.UncertaintyError, match="resolves its upper tail only"):
        d.isf(1e-6)
    assert len(calls) == before


def test_what_is_resolved_travels_to_another_process():
    d = ut.evaluate(abs(x) + u, 64)
    sent = copy.deepcopy(d)  # by way of its state, without the expression
    assert (sent.resolved_tails, sent.cdf(-1), sent.pdf(0.5)) == (d.resolved_tails, 0, d.pdf(0.5))
    with pytest.raises(ut.UncertaintyError, match="no expression"):
        sent.sf(40)


def scores_within(*intervals):
    return ut.Uncertain(Source(truncated(laws.normal(), intervals)))


@pytest.mark.parametrize(
    ("value", "densities", "outside"),
    [
        (scores_within((-1, 2)), {-1: 0.29559, 2: 0.06596}, 2.0001),
        (0.1 + 0.3 * scores_within((-1, 2)), {-0.2: 0.29559 / 0.3, 0.7: 0.06596 / 0.3}, -0.2001),
        (scores_within((-40, -1), (1, 40)), {-1: 0.76257, 1: 0.76257}, -0.999),
        (ut.uniform(0.1, 0.7), {0.1: 1 / 0.6, 0.7: 1 / 0.6}, 0.7000001),
        (ut.exponential(2), {0: 0.5}, -1e-9),
        (abs(z), {0: 0.79788}, -1e-9),
        (np.exp(u), {1: 1, math.e: 1 / math.e}, 2.7183),
        (u - u * u, {0: 2}, -1e-4),
        (np.maximum(u, v), {1: 2}, 1.0001),
        (x * x + y * y, {0: 0.5}, -1e-9),
        (abs(u - v), {0: 2}, -1e-9),
    ],
)
def test_a_density_is_right_at_a_bound_and_zero_past_it(value, densities, outside):
    d = ut.evaluate(value)
    assert d.pdf([*densities]) == approx([*densities.values()], rel=3e-3)
    assert d.pdf(outside) == 0


FORMULAS = runpy.run_path(str(Path(__file__).with_name("test_accuracy.py")))
FUNCTIONS = [np.exp, np.cos, np.sqrt, np.log, np.arcsin, lambda a: 1 / a, lambda a: a**-2, lambda a: a**3]
FUNCTIONS += [lambda a: a**0.5, lambda a: a**-0.5, lambda a: 2**a, lambda a: a % -0.7, np.negative]


@pytest.mark.parametrize("seed", range(8))
def test_no_draw_passes_the_bounds(seed):
    rng, finite = np.random.default_rng(seed), 0
    for turn in range(25):
        sources = [ut.uniform(*np.sort(rng.integers(-2, 3, 2)) + np.array([0, 1])) for _ in range(3)]
        sources = [FUNCTIONS[rng.integers(len(FUNCTIONS))](each) for each in sources]
        value = FORMULAS["random_formula"](25 * seed + turn, sources) if turn % 2 else sources[0] / sources[1]
        low, high = bounds_of(term_of(value))
        with warnings.catch_warnings(action="ignore"):
            draws = ut.sample(value, 500)
        assert not ((draws < low - 1e-12) | (draws > high + 1e-12)).any()
        finite += math.isfinite(low) or math.isfinite(high)
    assert finite > 5
