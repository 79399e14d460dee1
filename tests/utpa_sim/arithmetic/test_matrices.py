"""Uncertain matrices and complex values, against NumPy at the same draws and against closed forms."""

import numpy as np
import pytest
from pytest import approx
from scipy import stats

import utpa_sim as ut

HERTZ = np.array([50.0, 400.0, 3000.0])


def spring_chain(v, array):
    return array([[v[0] + v[1], -v[1]], [-v[1], v[1] + v[2]]])


REAL = {
    "inv": lambda v, array: np.linalg.inv(spring_chain(v, array)),
    "solve": lambda v, array: np.linalg.solve(spring_chain(v, array), [1, 2]),
    "solve both": lambda v, array: np.linalg.solve(spring_chain(v, array), np.outer(v[:2], v)),
    "det": lambda v, array: np.linalg.det(np.diag(v) + 0.1),
    "eigvalsh": lambda v, array: np.linalg.eigvalsh(spring_chain(v, array)),
    "norm": lambda v, array: np.linalg.norm(spring_chain(v, array), 2),
    "trapezoid": lambda v, array: np.trapezoid(v**2, np.cumsum(v)),
    "convolve": lambda v, array: np.convolve([1, 2], v, "same") + np.convolve(v, v)[:3],
    "polyfit": lambda v, array: np.polyfit([0, 1, 3], v, 1),
    "a table": lambda v, array: np.interp(v[0], [0, 1, 3], v),
}
COMPLEX = {
    "series": lambda v, array: v[0] + 1j * HERTZ * v[1] + 1 / (1j * HERTZ * v[2]),
    "parallel": lambda v, array: 1 / (1 / v[0] + 2j * v[1]) - (3 - 1j) / v[2],
    "phasor": lambda v, array: np.sum(v * np.exp(1j * v[::-1])).conjugate(),
    "powers": lambda v, array: (v[0] - 1j) ** -2 + (1j * v[1]) ** v[2] + np.sqrt(-v[0] + 1j) + 2j ** v[0],
    "line": lambda v, array: np.tanh(v[0] + 1j * v[1]) + np.cos(1j + v[2]) * np.log(v[0] * 1j),
    "mesh": lambda v, array: np.linalg.solve(array([[v[0] + 1j, -v[1]], [-v[1], 2j * v[2]]]), [1, 0]),
    "product": lambda v, array: np.array([[1j, 2, 0]]) @ v + np.linalg.solve([[2j]], v[:1]),
}


def assert_as_numpy(function):
    v = ut.uniform(1, 2, size=3)
    result = function(v, ut.array)
    rows = ut.sample(np.concatenate([v, np.ravel(result)]), 4)
    expected = np.array([function(draw, np.array) for draw in rows[:3].T])
    assert result.shape == expected.shape[1:]
    assert approx(expected.reshape(4, -1)) == rows[3:].T


@pytest.mark.parametrize("name", REAL)
def test_a_function_of_matrices_is_numpys(name):
    assert_as_numpy(REAL[name])


@pytest.mark.parametrize("name", COMPLEX)
@pytest.mark.parametrize("part", [np.real, np.imag, abs, np.angle])
def test_complex_arithmetic_is_numpys(name, part):
    assert_as_numpy(lambda v, array: part(COMPLEX[name](v, array)))


def test_closed_forms():
    matrix = ut.normal([[3, 1], [1, 2]], 0.1)
    assert ut.evaluate(np.linalg.det(matrix), 64).std() == approx(np.sqrt(0.15 + 2e-4), rel=0.003)
    area = ut.evaluate(np.trapezoid(ut.normal(np.ones(11), 0.1), dx=0.1), 128)
    assert (area.mean(), area.std()) == approx((1, 0.01 * np.sqrt(9.5)), rel=1e-4)
    size = ut.evaluate(abs(ut.normal(2, 1) + 1j * ut.normal()), 128)
    assert size.interval() == approx(stats.rice(2).interval(0.95), abs=0.005)


def test_a_matrix_that_may_be_singular():
    inverse = ut.evaluate(np.linalg.inv(ut.array([[ut.normal(3, 1), 1], [1, 1]]))[0, 0], 128)
    assert np.isnan(inverse.mean()) and np.isinf(inverse.std())
    exact = ut.evaluate(np.linalg.inv(ut.array([[ut.discrete([1, 3]), 1], [1, 1]]))[0, 0], warn=False)
    assert (exact.undefined, exact.mean()) == approx((0.5, 0.5))


@pytest.mark.parametrize(
    ("misuse", "message"),
    [
        (lambda v: np.linalg.inv(v), "two-dimensional"),
        (lambda v: np.convolve(v[0] * np.ones(2000), np.ones(2000)), "limit"),
        (lambda v: ut.evaluate(v[0] * 1j), "abs or np.angle"),
        (lambda v: v[0] * 1j > 0, "real and .imag"),
    ],
)
def test_misuse(misuse, message):
    with pytest.raises(ut.UncertaintyError, match=message):
        misuse(ut.normal(size=3))
