import math

import numpy as np
import pytest
from pytest import approx
from reliability_problems import PUBLISHED, RARE, Problem, counts_and_noise, seeded, thin_shell
from scipy import stats

import utpa_sim as ut

pytestmark = pytest.mark.filterwarnings("error")
sf = stats.norm.sf


def covers(found, truth):
    low, high = found.interval
    return low <= truth <= high


def test_the_weakest_of_three_under_one_load():
    assert ut.probability(np.any(ut.normal(7, 1, size=3) < ut.normal())) == approx(1.1112e-6, rel=0.02)


def test_correlated_inputs():
    cov = np.full((4, 4), 0.5) + 0.5 * np.eye(4)
    normals = ut.multivariate_normal(np.zeros(4), cov)
    assert ut.probability(normals.sum() > 5 * math.sqrt(10)) == approx(sf(5))
    factors = ut.correlate([ut.lognormal(0, 0.3) for _ in range(4)], cov)
    assert ut.probability(factors.prod() > math.exp(0.3 * 6 * math.sqrt(10))) == approx(sf(6), rel=0.02)


@pytest.mark.parametrize(
    ("source", "event", "truth"),
    [
        (ut.uniform(0, 1000), lambda x: (x > 100) & (x < 100.01), 1e-5),
        (ut.normal(), lambda z: (z > 1) & (z < 1.0001), sf(1) - sf(1.0001)),
        (ut.normal(), lambda z: abs(z - 20) < 1e-3, sf(19.999) - sf(20.001)),
        (ut.normal(), lambda z: z**3 > 27_000, sf(30)),
        (ut.normal(), lambda z: (z - 2) ** 2 < 1e-12, 2e-6 * stats.norm.pdf(2)),
        (ut.normal(), lambda z: np.exp(-1e8 * (z - 1) ** 2) > 1 / math.e, sf(0.9999) - sf(1.0001)),
        (ut.uniform(0, 100 * math.pi), lambda x: np.sin(x) > math.cos(1e-4), 1e-4 / math.pi),
        (ut.exponential(), lambda x: x > 200, math.exp(-200)),
        (ut.student_t(3), lambda t: t < -1e7, stats.t(3).sf(1e7)),
        (ut.from_scipy(stats.poisson(3)), lambda n: n >= 20, stats.poisson(3).sf(19)),
        (ut.normal(), lambda z: ut.apply(math.erf, z, vectorized=False) > math.erf(4), sf(4)),
    ],
)
def test_one_source_is_exact_however_narrow_or_far(source, event, truth):
    found = ut.estimate_probability(event(source))
    assert found.value == approx(truth, rel=1e-5, abs=0)
    assert abs(found.value - truth) <= found.error + 1e-8 * truth


@pytest.mark.slow
@pytest.mark.parametrize("name", ["RP14", "RP25", "RP28", "RP55", "RP57", "RP77", "RP111", "four branches"])
def test_published_problems(name):
    assert ut.probability(PUBLISHED[name].event()) == approx(PUBLISHED[name].probability, rel=0.02)


@pytest.mark.slow
@pytest.mark.parametrize("name", ["series of 19 under one load", "40 separate regions"])
def test_a_black_box_with_twenty_inputs_and_many_ways_to_fail(name):
    problem = RARE[name]
    found = ut.estimate_probability(ut.apply(problem.limit_state, *problem.sources()) < 0)
    assert found.value == approx(problem.probability, rel=0.05)
    assert covers(found, problem.probability)


def test_a_plain_function_with_branches():
    def margin(a, b, c):
        return 5 - a if a > b else 5.2 - math.hypot(b, 0) + 0 * c

    # Beyond 5 in a, or beyond 5.2 in b where b is the larger.
    found = ut.probability(ut.apply(margin, *ut.normal(size=3), vectorized=False) < 0)
    assert found == approx(sf(5) + sf(5.2), rel=0.03)


@pytest.mark.slow
def test_a_thin_ring():
    x, y = ut.normal(size=2)
    found = ut.estimate_probability(abs(x**2 + y**2 - 9) < 1e-5)
    assert found.value == approx(2e-5 * stats.chi2(2).pdf(9), rel=0.03)


@pytest.mark.slow
def test_a_thin_ring_within_a_band():
    x, y, z = ut.normal(size=3)
    found = ut.estimate_probability((abs(x**2 + y**2 - 4) < 1e-4) & (abs(z + 1e-9 * x - 1) < 0.04))
    assert found.value == approx(2e-4 * stats.chi2(2).pdf(4) * (sf(0.96) - sf(1.04)), rel=0.03)


@pytest.mark.slow
def test_an_event_around_the_origin():
    assert ut.probability(np.std(ut.normal(size=4)) < 0.005) == approx(stats.chi2(3).cdf(1e-4), rel=0.03)


def test_a_common_event_with_many_lobes_is_resolved_in_few_calls():
    problem = PUBLISHED["RP53"]
    found = ut.estimate_probability(ut.apply(problem.limit_state, *problem.sources()) < 0, max_calls=2000)
    assert not found.is_bound and covers(found, problem.probability)


def test_an_order_statistic_is_k_out_of_n():
    values = ut.normal(size=9)
    assert ut.probability(np.median(values) > 2.4) == approx(stats.binom(9, sf(2.4)).sf(4))
    assert ut.probability(np.sort(values)[-3] > 3.5) == approx(stats.binom(9, sf(3.5)).sf(2))
    assert ut.probability(np.sort(values)[1] <= -3) == approx(stats.binom(9, sf(3)).sf(1))


def test_k_out_of_n():
    failures = sum(strength < 0 for strength in ut.normal(3, 1, size=6))
    assert ut.probability(failures >= 3) == approx(stats.binom(6, sf(3)).sf(2))


@pytest.mark.slow
@pytest.mark.parametrize("max_calls", [1000, 20_000])
def test_the_error_covers_the_truth_on_seeded_problems(max_calls):
    covered = []
    for seed in range(5000, 5020):
        problem = seeded(seed, most_inputs=6)[1]
        event = ut.apply(problem.limit_state, *problem.sources()) < 0
        found = ut.estimate_probability(event, max_calls=max_calls)
        assert found.calls <= max_calls
        covered.append(covers(found, problem.probability))
    assert np.mean(covered) >= 0.95


def test_what_cannot_be_resolved_is_a_bound_and_never_zero():
    x, y, z = ut.normal(size=3)
    needle = ut.apply(lambda a, b, c: 1.0 * (abs(a * b - c) < 1e-9), x, y, z) > 0
    found = ut.estimate_probability(needle, max_calls=20_000)
    assert found.is_bound and str(found).startswith("below ") and 1e-9 < found.value < 1e-2
    with pytest.raises(ut.UncertaintyError, match=f"only known to be {found}"):
        ut.probability(needle, max_calls=20_000)
    assert ut.probability(x > 99) == 0  # as a float must be


@pytest.mark.parametrize("family", [thin_shell, counts_and_noise])
def test_a_bound_from_few_calls_holds_where_design_points_mislead(family):
    for seed in range(4):
        problem = Problem(*family(np.random.default_rng(seed), 18, 1e-6), 1e-6)
        found = ut.estimate_probability(ut.apply(problem.limit_state, *problem.sources()) < 0, max_calls=2000)
        assert covers(found, problem.probability)


def test_decimal_atoms_tie_with_a_threshold():
    a, b, c = (ut.discrete([0.1, 0.2, 0.3]) for _ in range(3))
    total = a + b + c
    events = [total > 0.6, total == 0.6, total <= 0.3, total >= 0.9, a + b == c, total / 3 > 0.2]
    assert 27 * ut.probability(events) == approx([10, 7, 1, 1, 3, 10])
    assert ut.evaluate(total.given(total <= 0.3)).mean() == 0.3


@pytest.mark.slow
@pytest.mark.parametrize(
    ("event", "truth"),
    [
        (lambda x, y: 1e3 * x % 1 < 1e-5, 1e-5),
        (lambda x, y: 1e4 * x % 1 < 1e-5, 1e-5),
        (lambda x, y: 1e4 * (x + y) % 1 < 1e-5, 1e-5),
        (lambda x, y: np.sin(1e4 * x) > math.cos(1e-4), 1e-4 / math.pi),
        (lambda x, y: x + 1e-3 * np.sin(1e4 * y) > 6, sf(6)),
        (lambda x, y: x / y > 1e4, stats.cauchy.sf(1e4)),
        (lambda x, y: (1 + x / y) ** 2 > 1e14, 2 * stats.cauchy.sf(1e7)),
        (lambda x, y: ut.apply(np.divide, x, y) > 1e4, stats.cauchy.sf(1e4)),
    ],
)
def test_events_that_oscillate_or_lie_beside_a_pole(event, truth):
    found = ut.estimate_probability(event(*ut.normal(size=2)))
    assert covers(found, truth) and found.error < 0.05 * truth


@pytest.mark.parametrize("max_calls", [16, 40, 100, 2000, 20_000])
def test_an_oscillation_that_the_calls_cannot_follow_is_a_bound(max_calls):
    event = ut.apply(lambda x: x % 1, ut.normal(0, 1e4)) < 1e-5
    assert covers(ut.estimate_probability(event, max_calls=max_calls), 1e-5)


def test_what_is_impossible_or_sure_is_exactly_so():
    x, y, u = ut.normal(), ut.normal(), ut.uniform()
    never = [x > x, (x + y > 1) & (x + y < 0), x**2 + y**2 < 0, u + np.sin(x) > 2, x * y == 3, x + y > y + x]
    for event in never:
        assert (ut.probability(event), ut.probability(~event)) == (0, 1)


def test_an_event_that_is_nearly_sure_keeps_its_complement():
    x, y = ut.normal(size=2)
    assert 1 - ut.probability(x**2 + y**2 + 0 * x * y < 30) == approx(math.exp(-15), rel=0.03)


def test_a_conditional_probability_of_rare_events():
    x, y, z = ut.normal(size=3)
    assert ut.probability((z > 9).given(z > 8)) == approx(sf(9) / sf(8))
    squares = x**2 + y**2
    assert ut.probability((squares > 42).given(squares > 40)) == approx(1 / math.e, rel=0.03)
    with pytest.raises(ut.UncertaintyError, match="never holds"):
        ut.probability((x > 0).given(y**2 < 0))


def test_a_comparison_with_nan_is_left_out_and_said():
    with pytest.warns(ut.UndefinedWarning, match="0.5"):
        assert ut.probability(np.sqrt(ut.normal()) > 2) == approx(2 * sf(4))


def test_a_number_is_not_an_event():
    with pytest.raises(ut.UncertaintyError, match="expected an event"):
        ut.probability(ut.uniform())


def test_interval_arithmetic_rules_events_out_but_not_by_rounding():
    assert ut.probability(np.hypot(ut.normal(), ut.normal()) < 0) == 0
    assert ut.probability(ut.discrete([3, 4]) / 10 <= 0.3) == pytest.approx(0.5)  # 3 * (1 / 10) > 0.3
