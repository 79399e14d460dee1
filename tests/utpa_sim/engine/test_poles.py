"""Moments that do not exist are never reported as numbers, and those that do always are."""

import math

import numpy as np
import pytest

import utpa_sim as ut

a, z, w, u = ut.normal(1, 0.1), ut.normal(), ut.normal(), ut.uniform()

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
}
MEAN_ONLY = {
    "root of the divisor": a / np.sqrt(abs(z)),
    "distance in a plane": a / np.hypot(z, w),
    "three readings": ut.from_readings([1, 2, 4]) + z + u,
    "pole five sds away": a / (5 + z),
}
BOTH = {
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


@pytest.mark.parametrize("r", [64, 512])
@pytest.mark.parametrize("name", [*NEITHER, *MEAN_ONLY, *BOTH])
def test_which_moments_exist(name, r):
    result = ut.evaluate((NEITHER | MEAN_ONLY | BOTH)[name], r, warn=False)
    assert (math.isfinite(result.mean()), math.isfinite(result.std())) == (name not in NEITHER, name in BOTH)


def test_quantiles_are_still_given():
    assert ut.evaluate(a / z).ppf([0.25, 0.75]) == pytest.approx([-1.474, 1.474], abs=0.01)
