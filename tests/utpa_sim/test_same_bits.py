"""Every loop against the NumPy function that defines it, on the arguments that real evaluations give it."""

import sys

import numpy as np
import pytest
from scipy import stats

import utpa_sim as ut

STEPS = [
    (module, name, step)
    for module in list(sys.modules.values())
    if module.__name__.startswith("utpa_sim.")
    for name, step in vars(module).items()
    if callable(step) and hasattr(step, "loop")
]


def assert_same(first, second):
    if isinstance(first, tuple):
        for pair in zip(first, second, strict=True):
            assert_same(*pair)
    else:
        np.testing.assert_array_equal(first, second, strict=True)


@pytest.fixture
def compared(monkeypatch):
    """The names of the steps that have been run both ways."""
    names = set()

    def both_ways(name, step):
        def call(*args):
            result = step.loop(*args)
            assert_same(step.__wrapped__(*args), result)
            names.add(name)
            return result

        return call

    for module, name, step in STEPS:
        monkeypatch.setattr(module, name, both_ways(name, step))
    return names


def test_warming_up_runs_every_step(compared):
    ut.warm_up()
    assert compared == {name for _, name, _ in STEPS}


CASES = {
    "a sum": lambda x, y, z: x + y + z + ut.uniform(),
    "a curved line": lambda x, y, z: np.exp(3 * x),
    "a peak": lambda x, y, z: x * x,
    "an offset": lambda x, y, z: (1e12 + x) + y,
    "a ratio": lambda x, y, z: x / y,
    "point masses": lambda x, y, z: np.clip(x + y, -1, 1) * ut.discrete([1, 2]) + np.maximum(z, 0),
    "a gap": lambda x, y, z: ut.mixture([ut.uniform(), ut.uniform(5, 6), 3.0]) * x.given(x > 1),
    "undefined values": lambda x, y, z: np.log(x + 1) * y + np.sqrt(z + 2),
    "infinite values": lambda x, y, z: np.exp(200 * x) * y,
    "pages": lambda x, y, z: (lambda n: n * x + x * y + n)(ut.from_scipy(stats.binom(3, 0.4))),
    "many samples": lambda x, y, z: ut.from_samples(np.random.default_rng(0).normal(size=3000)) * x,
    "entangled": lambda x, y, z: x * y + y * z + z * np.exp(x + ut.student_t(3) / 9),
    "a jump": lambda x, y, z: np.where(x > y, z, x * y),
}


@pytest.mark.parametrize("r", [4, 64, 256])
@pytest.mark.parametrize("name", CASES)
def test_the_loops_give_the_bits_of_their_definitions(compared, name, r):
    d = ut.evaluate(CASES[name](*ut.normal(size=3)), r, warn=False)
    assert ut.wasserstein(d, ut.Distribution.from_samples(d.positions, d.masses)) > 0
    assert compared
