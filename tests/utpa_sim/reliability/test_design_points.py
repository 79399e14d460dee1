import math

import numpy as np
from pytest import approx
from reliability_problems import four_branches
from scipy import stats

import utpa_sim as ut


def test_strength_against_load():
    strength, load, idle = ut.normal(10, 0.6), ut.normal(5, 0.8), ut.uniform(2, 4)
    [way] = ut.design_points(strength < load, {"strength": strength, "load": load, "idle": idle, "fixed": 2})
    assert way.distance == approx(5, abs=1e-3)
    assert way.values == approx({"strength": 8.2, "load": 8.2, "idle": 3}, abs=1e-3)
    assert way.scores == approx({"strength": -3, "load": 4, "idle": 0}, abs=1e-3)


def test_correlated_inputs_through_a_black_box():
    a, b = ut.correlate([ut.lognormal(0, 1), ut.lognormal(0, 1)], 0.6)
    [way] = ut.design_points(ut.apply(math.log, a, vectorized=False) > 4, {"a": a, "b": b}, max_calls=500)
    assert way.scores == approx({"a": 4, "b": 2.4}, abs=0.01)
    assert way.values["b"] == approx(math.exp(2.4), rel=0.01)


def test_every_way_that_is_nearly_as_likely_is_given():
    x = ut.normal(size=2)
    ways = ut.design_points(four_branches(*x) < 0, {"x": x})
    assert [way.distance for way in ways] == approx([3, 3, 3.5, 3.5], abs=0.01)
    assert sorted(way.values["x[0]"] for way in ways[:2]) == approx([-3 / 2**0.5, 3 / 2**0.5], abs=0.02)
    assert len(ut.design_points((x[0] > 3) | (x[1] > 4), {"x": x})) == 1


def test_discrete_and_derived_inputs():
    count, a, b = ut.from_scipy(stats.poisson(2)), ut.uniform(), ut.uniform()
    assert ut.design_points(count > 7, {"count": count})[0].values == {"count": 8}
    [way] = ut.design_points(a + b > 1.9, {"sum": a + b})
    assert way.scores["sum"] == approx(stats.norm.isf(0.005), abs=0.02)


def test_the_sure_and_the_impossible():
    x = ut.normal(3, 1)
    assert [(way.values, way.distance) for way in ut.design_points(x > 0, {"x": x})] == [({"x": 3}, 0)]
    assert ut.design_points(np.exp(x) < 0, {"x": x}) == []
