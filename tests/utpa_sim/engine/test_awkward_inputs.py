import math
import subprocess
import sys
import tracemalloc
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest
from pytest import approx
from scipy import stats

import utpa_sim as ut

pytestmark = pytest.mark.filterwarnings("error")


@pytest.mark.parametrize("r", [None, 2, 16])
def test_a_value_less_itself_is_exactly_zero(r):
    x, y, z = ut.normal(size=3)
    for value in (x, np.sin(x) * y, x * y + y * z + z * x):
        d = ut.evaluate(value - value, r)
        assert (d.positions.tolist(), d.masses.tolist(), d.std(), d.interval()) == ([0], [1], 0, (0, 0))


@pytest.mark.parametrize("r", [None, 64])
def test_a_square_is_never_negative(r):
    x = ut.normal(0, 1)
    d = ut.evaluate(x * x, r)
    assert d.support()[0] >= 0
    assert (d.mean(), d.std()) == approx((1, math.sqrt(2)), rel=1e-3)
    assert ut.evaluate(np.sqrt(x * x + ut.normal() ** 2), r).undefined == 0


@pytest.mark.parametrize(("offset", "sd"), [(400, 1), (1e9, 1), (-1e12, 1), (1e-30, 1e-36), (1e100, 1e95)])
def test_an_offset_costs_no_spread(offset, sd):
    d = ut.evaluate(ut.normal(offset, sd) + ut.normal(offset, sd))
    assert d.std() == approx(math.sqrt(2) * sd, rel=1e-4, abs=0)
    assert d.mean() == approx(2 * offset, abs=1e-3 * sd)
    assert d.pdf(2 * offset) * sd == approx(0.5 / math.sqrt(math.pi), rel=0.02)


@pytest.mark.parametrize("value", [ut.normal(7, 0), ut.uniform(7, 7), ut.constant(7), 7, 7 + 0 * ut.normal()])
def test_no_spread_is_a_constant(value):
    d = ut.evaluate(value)
    assert (d.mean(), d.std(), d.ppf(0.3), d.pmf(7), d.error) == (7, 0, 7, 1, 0)
    assert d.modes().tolist() == [7]
    assert d.shortest_interval() == (7, 7)


def test_discrete_mass_stays_on_the_integers():
    d = ut.evaluate(ut.from_scipy(stats.poisson(5)) + 1)
    assert d.mean() == approx(6, abs=1e-12)
    assert d.masses == approx(stats.poisson(5).pmf(d.positions - 1), abs=1e-15)
    heads = ut.evaluate(sum(ut.uniform() < 0.3 for _ in range(50)))
    assert heads.pmf(np.arange(51)) == approx(stats.binom(50, 0.3).pmf(np.arange(51)), abs=1e-14)
    assert heads.ppf([0.1, 0.5]).tolist() == stats.binom(50, 0.3).ppf([0.1, 0.5]).tolist()


def test_a_point_mass_survives_beside_a_density():
    x, y = ut.normal(size=2)
    assert ut.evaluate(np.maximum(x, 0) * y).pmf(0) == approx(0.5, abs=1e-4)
    assert ut.evaluate(np.clip(x + y, -1, 1)).pmf(1) == approx(stats.norm.sf(2**-0.5), abs=1e-4)
    assert ut.evaluate(ut.uniform() - ut.uniform()).pmf(0) == 0


def test_equal_floors_have_a_probability_and_no_truth_value():
    event = np.floor(ut.uniform(0, 1)) == np.floor(ut.uniform(0, 2))
    assert ut.probability(event) == ut.evaluate(event).mean() == approx(0.5)
    with pytest.raises(TypeError, match="probability"):
        bool(event)


def test_a_negligible_tail_outside_the_domain_does_no_harm():
    d = ut.evaluate(np.log(ut.normal(5, 1)))
    assert d.undefined == approx(stats.norm.cdf(-5), rel=0.05)
    assert d.mean() == approx(stats.norm(5, 1).expect(np.log, lb=0), abs=1e-5)


@pytest.mark.parametrize(
    "then",
    [
        lambda a: a,
        lambda a: a + ut.normal(),
        lambda a: a > 0,
        lambda a: np.maximum(a, 0),
        lambda a: ut.normal().given(a > 0),
        lambda a: (lambda b, c: a * b + b * c + c * a)(*ut.normal(size=2)),
    ],
)
def test_a_real_share_outside_the_domain_is_reported(then):
    with pytest.warns(ut.UndefinedWarning):
        d = ut.evaluate(then(np.log(ut.normal(1, 1))), 256)
    assert d.undefined > stats.norm.cdf(-1) - 1e-3
    assert math.isfinite(d.std())
    assert "undefined=" in repr(d)


def test_an_infinity_on_the_way_may_turn_finite_again():
    resistance = 1 / (1 / ut.discrete([0, 1]) + 1 / ut.uniform(1, 2))
    assert ut.evaluate(resistance, 256).pmf(0) == approx(0.5)
    assert ut.probability(np.exp(1000 * ut.normal()) > 1) == approx(0.5, abs=1e-4)


def test_a_guarded_function_loses_nothing():
    x = ut.normal()
    assert ut.evaluate(np.where(x > 0, np.log(x), 0)).undefined == 0
    assert ut.probability((x > 0) & (np.log(x) > 0)) == approx(stats.norm.sf(1), abs=1e-4)
    half = ut.evaluate(np.where(ut.normal() > 0, np.log(x + ut.normal()), 0), 128, warn=False)
    assert half.undefined == approx(0.25, abs=2e-3)


@pytest.mark.parametrize(
    "value", [np.log(ut.uniform(-2, -1)), ut.normal() / 0, ut.normal() + math.nan, math.inf]
)
def test_a_result_that_is_never_defined_is_an_error(value):
    with pytest.raises(ut.UncertaintyError, match="for every value"):
        ut.evaluate(value + ut.constant(0))


def test_threads_and_repeats_give_the_same_bits():
    def compute(_):
        a, b, c = ut.normal(), ut.student_t(7), ut.from_scipy(stats.gamma(2))
        return ut.evaluate(np.sin(a * b + b * c + c * a) + ut.uniform(), 128).to_ux()

    with ThreadPoolExecutor(8) as pool:
        assert len(set(pool.map(compute, range(16)))) == 1


def test_a_new_process_gives_the_same_bits_and_imports_no_numba_until_it_computes():
    code = (
        "import sys, utpa_sim as ut; p = ut.gp.paper_problem(); p.model.predict([0.0]);"
        "print('numba' in sys.modules, ut.gp.propagate(p.model, p.input(), r=128).to_ux())"
    )
    ut.warm_up()
    problem = ut.gp.paper_problem()
    expected = ut.gp.propagate(problem.model, problem.input(), r=128).to_ux()
    assert subprocess.check_output([sys.executable, "-c", code], text=True).split() == ["False", expected]


@pytest.mark.parametrize(
    "call",
    [
        lambda x: ut.evaluate(x, r=2**30),
        lambda x: ut.normal(size=10**9),
        lambda x: ut.monte_carlo(x, 10**10),
        lambda x: (x * np.ones((5000, 1))) * np.ones(5000),
        lambda x: ut.evaluate(np.sin(x * ut.normal() * np.ones(10**5)).sum() * x, r=8192),
    ],
)
def test_a_problem_past_the_limits_is_refused_before_memory_is_taken(call):
    x = ut.normal()
    tracemalloc.start()
    try:
        with pytest.raises(ut.TooLargeError):
            call(x)
        assert tracemalloc.get_traced_memory()[1] < 10**7
    finally:
        tracemalloc.stop()


@pytest.mark.parametrize("r", [0, 1, 100, 2.5, "many"])
def test_r_must_be_a_power_of_two(r):
    with pytest.raises(ut.UncertaintyError, match="r must be"):
        ut.evaluate(ut.normal(), r)


def test_a_wide_array_is_computed_in_blocks():
    x, y = ut.normal(size=2)
    d = ut.evaluate(np.mean(x * np.linspace(0, 2, 1500) + y), 128)
    assert d.std() == approx(math.sqrt(2), rel=1e-4)
