"""Sweeps and plain designs, against closed forms and against SciPy's own Sobol points."""

import math
import runpy
import threading
from pathlib import Path

import numpy as np
import pytest
from pytest import approx
from scipy import special, stats
from scipy.stats import qmc

import utpa_sim as ut
from utpa_sim.engine import program, sobol

PROBLEMS = runpy.run_path(str(Path(__file__).parents[3] / "benchmarks" / "utpa_problems.py"))


def entangled(value, sources):
    """The same value, in an expression that no plan can cut."""
    return value + 0 * math.prod(sources)


class Samples:
    def __init__(self, n):
        self.rows = iter(qmc.Sobol(12, rng=7).random(n).T + 2.0**-31)

    def uniform(self, low, high):
        return low + (high - low) * next(self.rows)

    def normal(self, mean, sd):
        return mean + sd * special.ndtri(next(self.rows))

    def lognormal(self, mu, sigma):
        return np.exp(self.normal(mu, sigma))


@pytest.mark.parametrize(
    "name", ["ring of six", "borehole", "wing weight", "OTL circuit", "piston", "Ishigami", "H.2 resistance"]
)
def test_the_classic_functions_converge_to_what_sampling_gives(name):
    model = PROBLEMS["ALL_MODELS"][name]
    truth = ut.Distribution.from_samples(model(Samples(2**18)))
    for r, most in [(8, 0.01), (32, 0.004), (128, 0.002)]:
        assert ut.wasserstein(ut.evaluate(model(ut), r), truth) < most * truth.std()


@pytest.mark.parametrize("count", [3, 8, 20])
def test_many_normals_are_swept_together(count):
    rng = np.random.default_rng(count)
    sds, weights = rng.uniform(0.5, 2, count), rng.choice([-1, 1], count) * rng.uniform(0.5, 1, count)
    x = [*ut.normal(1, sds)]
    d = ut.evaluate(
        entangled(np.exp(0.1 * sum(w * each for w, each in zip(weights, x, strict=True))), x), 128
    )
    truth = stats.lognorm(0.1 * np.linalg.norm(sds * weights), scale=np.exp(0.1 * weights.sum()))
    assert "lines" in d.method
    assert ut.wasserstein(d, truth) < 5e-4 * truth.std()


def test_correlated_inputs_of_any_shape_are_swept_too():
    a, b, c = ut.correlate([ut.lognormal(0, 0.2) for _ in range(3)], 0.5 + 0.5 * np.eye(3))
    d, truth = ut.evaluate(a * b * c, 128), stats.lognorm(0.2 * math.sqrt(6))
    assert "lines" in d.method
    assert ut.wasserstein(d, truth) < 5e-4 * truth.std()


@pytest.mark.parametrize("r", [4, 64])
def test_a_source_multiplied_by_itself_is_not_taken_for_linear(r):
    u, v, w = ut.uniform(size=3)
    d = ut.evaluate(entangled(u * (u + 0 * v), [u, v, w]), r)
    assert ut.wasserstein(d, stats.beta(0.5, 1)) < 0.02 / r


@pytest.mark.parametrize("r", [8, 32, 256])
@pytest.mark.parametrize("turns", [3, 16, 1000.5])
def test_an_oscillation_along_the_lines_is_not_aliased(r, turns):
    u, v, w = ut.uniform(size=3)
    d = ut.evaluate(entangled(np.cos(2 * np.pi * turns * u), [u, v, w]), r)
    assert ut.wasserstein(d, stats.arcsine(-1, 2)) < 0.1 / r**0.75


def test_a_flat_stretch_keeps_its_mass_and_symmetry_makes_none():
    x = [*ut.normal(size=4)]
    assert ut.evaluate(entangled(np.maximum(x[0] + x[1], 1), x), 64).pmf(1) == approx(
        stats.norm.cdf(2**-0.5), abs=1e-3
    )
    ring = ut.evaluate(PROBLEMS["ring"](ut), 16)
    assert "lines" in ring.method and ring.pmf(0) == 0


def test_a_gap_among_scattered_values_stays_empty():
    u, v, w = ut.uniform(size=3)
    d = ut.evaluate(np.where(u > v, 5 + u * w, v * w), 32)
    assert d.cdf(1.0) == d.cdf(4.99) == approx(0.5, abs=5e-3)


def test_any_block_of_a_design_is_that_of_the_sequence():
    n = 4 * sobol.LONGEST_BLOCK
    expected = (qmc.Sobol(5, rng=3).random(n).T * n).astype(int)
    design = sobol.design(5, n, 3)
    np.testing.assert_array_equal(np.hstack([design.ranks(k, 4096) for k in range(0, n, 4096)]), expected)


@pytest.mark.parametrize(
    "compute",
    [
        lambda: ut.evaluate(PROBLEMS["borehole"](ut), 1024),
        lambda: ut.evaluate((lambda x, y, z: np.where(x > y, z, x * y))(*ut.normal(size=3)), 256),
        lambda: ut.monte_carlo(PROBLEMS["piston"](ut), 150_000),
        lambda: ut.sobol(PROBLEMS["piston"](ut), 2**17),
    ],
)
def test_the_number_of_threads_changes_no_bit(compute, monkeypatch):
    results, pools, on_threads = set(), [], program._on_threads
    monkeypatch.setattr(program, "_on_threads", lambda *args: pools.append(args[-1]) or on_threads(*args))
    for count in "123":
        monkeypatch.setenv("UTPA_SIM_THREADS", count)
        d = compute()
        results.add((d.mean(), d.std(), d.positions.tobytes(), d.masses.tobytes()))
    assert len(results) == 1
    assert set(pools) == {2, 3}


def test_a_users_function_stays_on_the_calling_thread(monkeypatch):
    monkeypatch.setenv("UTPA_SIM_THREADS", "2")
    seen = set()
    y = ut.apply(lambda a, b, c: seen.add(threading.get_ident()) or a * b + c, *ut.normal(size=3))
    assert ut.evaluate(y, 512).std() == approx(math.sqrt(2), rel=1e-3)
    assert seen == {threading.get_ident()}


def test_a_bad_number_of_threads_is_named(monkeypatch):
    monkeypatch.setenv("UTPA_SIM_THREADS", "many")
    with pytest.raises(ut.UncertaintyError, match="UTPA_SIM_THREADS"):
        ut.monte_carlo(ut.normal() + ut.normal(), 2**18)
