"""Moments that do not exist are never reported as numbers, and those that do always are."""

import math

import numpy as np
import pytest

import utpa_sim as ut

a, z, w, u = ut.normal(1, 0.1), ut.normal(), ut.normal(), ut.uniform()
four, five = ut.from_readings([10.1, 10.3, 10.2, 10.4]), ut.from_readings([10.1, 10.3, 10.2, 10.4, 10.2])
close = ut.from_readings([100.01, 100.03, 100.02, 100.04])

NEITHER = {
    "centred divisor": a / z,
    "divisor three sds from zero": a / (3 + z),
    "one source": 1 / (2 + z),
    "large offset": 1e6 + a * z**-1.0,
    "double zero": a / z**2,
    "kink": a / abs(z),
    "zero at the divisor's end": a / u,
    "zero inside a uniform": a / (4 * u - 1),
    "tangent": a * np.tan(1 + z / 2),
    "entangled": (z + a * u) / (z * (1 + u) + a - w),
    "four readings cubed": four**3,
    "four readings in an exponent": np.exp(four / 10),
}
MEAN_ONLY = {
    "root of the divisor": a / np.sqrt(abs(z)),
    "distance in a plane": a / np.hypot(z, w),
    "three readings": ut.from_readings([1, 2, 4]) + z + u,
    "pole five sds away": a / (5 + z),
    "four readings squared": math.pi * four**2 / 4,
    "five readings squared": a * five * five,
    "close readings squared": close**2,
    "squared readings among many sources": four**2 + ut.normal(size=80).sum(),
    "four readings in a divisor": a / four,
    "four readings squared in a divisor": a / (math.pi * four**2 / 4),
    "four readings under an array": np.sum(np.array([1.0, 2.0]) / four),
    "four readings in a user's divisor": ut.apply(lambda d: 1 / d, four),
    "five readings in a divisor": a / five,
    "close readings in a divisor": a / close,
}
BOTH = {
    "divisor that stops short of zero": a / ut.uniform(1e-7, 1),
    "a product of readings": four * five,
    "six readings squared": ut.from_readings([10.1, 10.3, 10.2, 10.4, 10.2, 10.3]) ** 2,
    "squared readings, bounded afterwards": np.sin(four**2),
    "many readings in an exponent": np.exp(ut.student_t(30, 1, 0.1)),
    "distant pole": a / (10 + z),
    "bounded afterwards": np.arctan(a / z),
    "removable": a * np.sin(z) / z,
    "removable, with rounding noise": a * (1 - np.cos(z)) / z**2,
    "divisor with a floor": a / (z**2 + 1e-2),
    "excluded by a condition": (a / z).given(abs(z) > 0.1),
    "excluded by a choice": np.where(abs(z) > 0.1, a / z, 0),
    "log-normal divisor": a / ut.lognormal(0, 1.5),
    "distance in space": a / np.sqrt(z**2 + w**2 + ut.normal() ** 2),
}


@pytest.mark.slow
@pytest.mark.parametrize("r", [64, 512])
@pytest.mark.parametrize("name", [*NEITHER, *MEAN_ONLY, *BOTH])
def test_which_moments_exist(name, r):
    result = ut.evaluate((NEITHER | MEAN_ONLY | BOTH)[name], r, warn=False)
    assert (math.isfinite(result.mean()), math.isfinite(result.std())) == (name not in NEITHER, name in BOTH)


def test_quantiles_are_still_given():
    assert ut.evaluate(a / z).ppf([0.25, 0.75]) == pytest.approx([-1.474, 1.474], abs=0.01)


def test_a_pole_that_is_too_distant_to_count_leaves_the_variance_alone():
    volts, amperes = [5.007, 4.994, 5.005, 4.990, 4.999], [19.663, 19.639, 19.640, 19.685, 19.678]
    phases = [1.0456, 1.0438, 1.0468, 1.0428, 1.0433]
    v, i, phase = ut.from_readings(np.transpose([volts, amperes, phases]))
    # JCGM 100, H.2, gives 0.0711, and Student's t with four degrees of freedom is √2 times as wide.
    assert ut.evaluate(1000 * v / i * np.cos(phase), 512).std() == pytest.approx(0.1005, rel=0.005)
