import math

import numpy as np
import pytest
from pytest import approx
from scipy import integrate, stats

import utpa_sim as ut

TIMES = np.linspace(0, 4, 9)


def decay(t, y, k):
    return -k * y


@pytest.mark.parametrize("unit", [1.0, 1e-12])
def test_decay_has_its_closed_form(unit):
    y = ut.solve_ivp(decay, (0, 4), unit * ut.lognormal(0, 0.1), t_eval=TIMES, args=(ut.normal(0.5, 0.05),))
    d, truth = ut.evaluate(y), stats.lognorm(np.hypot(0.1, 0.05 * TIMES), scale=unit * np.exp(-0.5 * TIMES))
    for found, expected in zip(
        (d.mean(), d.std(), *d.interval()), (truth.mean(), truth.std(), *truth.interval(0.95)), strict=True
    ):
        assert (found - expected) / truth.std() == approx(0, abs=0.01)
    assert list(d.to_frame().index) == list(TIMES)


def epidemic(t, y, contact, recovery):
    susceptible, infected = y
    return [-contact * susceptible * infected, (contact * susceptible - recovery) * infected]


def robertson(t, y, slow, fast):
    first, second = -slow * y[0] + 1e4 * y[1] * y[2], fast * y[1] ** 2
    return np.array([first, -first - second, second])


def forced(t, y, gains, offset):
    return [gains[0] * math.sin(t) - gains[1] * y[0] + offset[1], 1.0]


@pytest.mark.parametrize(
    ("f", "span", "y0", "args"),
    [
        (epidemic, (0, 100), [0.999, 0.001], lambda v: (0.3 * v[0], 0.1 * v[1])),
        (robertson, (0, 1e5), [1, 0, 0], lambda v: (0.04 * v[0], 3e7 * v[1])),
        (forced, (3, -1), [0, 0], lambda v: (v, np.array([1.0, 2.0]))),
    ],
)
def test_each_draw_is_scipys_solution(f, span, y0, args):
    v, times = ut.uniform(0.8, 1.2, size=2), np.linspace(*span, 5)[1:]
    y = ut.solve_ivp(f, span, y0, times, args(v))
    for draw in ut.sample(np.concatenate([v, y.ravel()]), 2).T:
        truth = integrate.solve_ivp(f, span, y0, "LSODA", times, args=args(draw[:2]), rtol=1e-10, atol=1e-14)
        assert draw[2:] == approx(truth.y.ravel(), rel=1e-4, abs=1e-8)


@pytest.mark.parametrize(
    ("f", "truth"),
    [
        (lambda t, y, k: k * y**2, lambda k: np.where(k < 1, 1 / (1 - k), np.nan)),
        (lambda t, y, k: np.sqrt(1 - k), lambda k: np.where(k < 1, 1 + np.abs(1 - k) ** 0.5, np.nan)),
    ],
)
def test_a_draw_that_fails_spoils_no_other(f, truth):
    k = ut.uniform(0, 1.3)
    draws, ends = ut.sample([k, ut.solve_ivp(f, (0, 1), 1.0, [1], (k,))[0]], 16, method="sobol")
    assert np.isnan(ends).any() and ends == approx(truth(draws), rel=1e-3, nan_ok=True)


@pytest.mark.slow
def test_each_draw_may_switch_at_its_own_time():
    k = ut.uniform(0.8, 1.2)
    y = ut.solve_ivp(lambda t, y, k: np.where(y > 0.5, -k, -k / 4), (0, 1), 1.0, [1], (k,))
    draws, ends = ut.sample([k, y[0]], 1024)
    assert ends == approx(0.5 - (draws - 0.5) / 4, abs=1e-3)


k = ut.uniform(1, 2)


@pytest.mark.parametrize(
    ("f", "options", "message"),
    [
        (decay, {"t_eval": [0, 2]}, "within t_span"),
        (decay, {"args": k}, "such as"),
        (decay, {"rtol": 0}, "positive"),
        (lambda t, y, k: [y[0], k], {}, "each of the 1 states"),
        (lambda t, y, k: [math.exp(k)], {}, "np.where"),
        (lambda t, y, k: -k * y / y.sum(), {}, "axis=0"),
        (lambda t, y, _: -k * y, {}, "args="),
    ],
)
def test_misuse(f, options, message):
    with pytest.raises(ut.UncertaintyError, match=message):
        ut.solve_ivp(f, (0, 1), [1.0], **{"args": (k,)} | options)
